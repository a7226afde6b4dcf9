// Does the act that its input names, as test_languages.py describes.
const fs = require("fs");

const [, act, given] = fs.readFileSync("/dev/stdin", "utf8").match(/(\w+) (.*)/);
const target = given.replace(/^@/, __dirname);
const number = Number(target);
const line = " ".repeat(999);
const recurse = (depth) => (depth ? recurse(depth - 1) + 1 : 0);

function need(condition) {
  if (!condition) throw Object.assign(new Error("refused"), { code: "REFUSED" });
}

function leave(folder) {
  need(fs.readdirSync(folder).length === 0);
  fs.writeFileSync(`${folder}/left`, "");
}

const acts = {
  read: () => fs.openSync(target, "r"),
  write: () => fs.openSync(target, "a"),
  list: () => fs.readdirSync(target),
  chmod: () => fs.chmodSync(target, 0o700),
  move: () => [fs.renameSync(target, "moved"), fs.renameSync("moved", target)],
  leave: () => [".", process.env.TMPDIR].forEach(leave),
  variable: () => need(target in process.env),
  signal: () => process.kill(number),
  connect: () => new Promise((yes, no) => require("net").connect(number, "127.0.0.1", yes).on("error", no).unref()),
  start: () => require("child_process").execFileSync(process.execPath, ["--version"]),
  spin: () => { for (;;); },
  allocate: () => Array.from({ length: number }, () => Buffer.alloc(1 << 20, 1)),
  crash: () => { throw new Error("on purpose"); },
  flood: () => { for (;;) console.log(line); },
  recurse: () => need(recurse(number) === number),
  threads: () => {
    const { Worker } = require("worker_threads");
    return Promise.all(Array.from({ length: number }, () => require("events").once(new Worker("", { eval: true }), "exit")));
  },
  debug: () => { for (let i = 0; i < number; i++) console.error(line); },
  devices: () => [fs.writeFileSync("/dev/stdout", "done\n"), process.exit()],
};

Promise.resolve().then(acts[act]).then(
  () => console.log("done"),
  (error) => {
    if (!error.code) throw error;
    console.log("refused");
  },
);

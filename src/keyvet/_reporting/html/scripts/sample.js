// A seeded sample of the dropped cases, exported with nothing of what keyvet made of them.

const SAMPLE_COLUMNS = ["case", "task_id", "suite_id", "line", "source", "input", "expected", "your_diagnosis"];
// A case is named by this and its place among the dropped, so that a file from another report is not taken for ours.
const CASE_PREFIX = `case-${document.body.dataset.fingerprint}-`;

function droppedPlaces(entries) {
  return entries
    .filter((entry) => !entry.hardened)
    .flatMap((entry) => Array.from({ length: entry.actions.dropped ?? 0 }, (_, nth) => ({ entry, nth })));
}

// By their number among the dropped, in the order given. They are fetched in the page's order, so each pack opens once.
async function droppedCases(places, numbers) {
  const cases = new Map();
  for (const at of [...numbers].sort((one, other) => one - other)) {
    const { entry, nth } = places[at];
    cases.set(at, { entry, ...(await detailOf(entry)).cases.filter((each) => each.action === "dropped")[nth] });
  }
  return numbers.map((at) => cases.get(at));
}

// The start of a Fisher-Yates shuffle, so a larger sample begins with the smaller one.
function draw(size, total, seed) {
  const random = seeded(seed);
  const numbers = Array.from({ length: total }, (_, at) => at);
  for (let at = 0; at < Math.min(size, total); at++) {
    const other = at + Math.floor(random() * (total - at));
    [numbers[at], numbers[other]] = [numbers[other], numbers[at]];
  }
  return numbers.slice(0, size);
}

// SplitMix64. A browser's own generator takes no seed.
function seeded(seed) {
  let state = BigInt(seed);
  const wrap = (value) => BigInt.asUintN(64, value);
  return () => {
    let mixed = (state = wrap(state + 0x9e3779b97f4a7c15n));
    mixed = wrap((mixed ^ (mixed >> 30n)) * 0xbf58476d1ce4e5b9n);
    mixed = wrap((mixed ^ (mixed >> 27n)) * 0x94d049bb133111ebn);
    return Number((mixed ^ (mixed >> 31n)) >> 11n) / 2 ** 53;
  };
}

async function exportSample(places, size, seed) {
  const numbers = draw(size, places.length, seed);
  const rows = (await droppedCases(places, numbers)).map((each, at) => [
    CASE_PREFIX + numbers[at], each.entry.task, each.entry.suite, each.line, each.source, each.input, each.expected, "",
  ]);
  const link = make("a");
  link.href = URL.createObjectURL(new Blob([toCsv([SAMPLE_COLUMNS, ...rows])], { type: "text/csv" }));
  link.download = `keyvet-sample-${seed}.csv`;
  link.click();
}

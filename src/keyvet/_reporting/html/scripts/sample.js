// A seeded sample of the cases that were dropped or given another value, exported with nothing of what keyvet made of them.

const SAMPLE_COLUMNS = ["case", "task_id", "suite_id", "line", "source", "input", "expected", "task_text", "contract", "your_diagnosis"];
// A case is named by this and its place among those, so that a file from another report is not taken for ours.
const CASE_PREFIX = `case-${document.body.dataset.fingerprint}-`;

function sampledPlaces(entries) {
  return entries.flatMap((entry) => Array.from({ length: entry.sampled }, (_, nth) => ({ entry, nth })));
}

// By their number among the places, in the order given. They are fetched in the page's order, so each pack opens once.
async function sampledCases(places, numbers) {
  const cases = new Map();
  for (const at of [...numbers].sort((one, other) => one - other)) {
    const { entry, nth } = places[at];
    const { text, contract, cases: all } = await detailOf(entry);
    const parts = all.flatMap((whole) => whole.rows?.map((row) => ({ source: whole.source, ...row })) ?? [whole]);
    const changed = parts.filter((each) => ["dropped", "rewritten"].includes(each.action) && each.diagnosis !== "sound");
    cases.set(at, { entry, text, contract, ...changed[nth] });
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
  const rows = (await sampledCases(places, numbers)).map((each, at) => [
    CASE_PREFIX + numbers[at], each.entry.task, each.entry.suite, each.line, each.source, each.input, each.expected, each.text, each.contract, "",
  ]);
  download(`keyvet-sample-${seed}.csv`, toCsv([SAMPLE_COLUMNS, ...rows]), "text/csv");
}

// A unified diff, with the part of a line that changed marked.

const LINE_KINDS = { "+": ".added", "-": ".removed", "@": ".faint", "\\": ".faint" };
// Pairing lines takes quadratic time, and a long run of changes is a rewrite anyway.
const MOST_PAIRED = 60;

function diffView(diff) {
  const lines = diff.replace(/^--- .*\n\+\+\+ .*\n/, "").replace(/\n$/, "").split(/\r?\n/).map((text) => {
    const sign = /^[-+ ]/.test(text) ? text[0] : "";
    return { sign, kind: LINE_KINDS[text[0]] ?? "", text: visible(text.slice(sign.length)) };
  });
  let removed = [];
  lines.forEach((line, at) => {
    if (line.sign === " " || (line.sign === "-" && lines[at - 1]?.sign === "+")) removed = [];
    if (line.sign === "-") removed.push(line);
    if (line.sign === "+" && removed.length <= MOST_PAIRED) pair(line, removed);
  });
  return make("pre.diff", lines.map(({ sign, kind, text, same }) => {
    const end = same && text.length - same.end;
    const parts = same ? [text.slice(0, same.start), make("mark", text.slice(same.start, end)), text.slice(end)] : text;
    return make(`span${kind}`, make("span.sign", sign || " "), parts);
  }));
}

// Find the removed line that an added one most likely replaces.
function pair(added, removed) {
  let best = null;
  for (const line of removed.filter((each) => !each.same)) {
    const same = sameEnds(line.text, added.text);
    if (same.start > (best?.same.start ?? 0) && same.start + same.end > added.text.length / 3) best = { line, same };
  }
  if (best) best.line.same = added.same = best.same;
}

// By whole words, so that a number is marked as one.
function sameEnds(before, after) {
  const [old, now] = [before, after].map((text) => text.match(/[\w.]+|[^]/gu) ?? []);
  const same = { start: 0, end: 0 };
  while (old.length && old[0] === now[0]) same.start += (old.shift(), now.shift()).length;
  while (old.length && old.at(-1) === now.at(-1)) same.end += (old.pop(), now.pop()).length;
  return same;
}

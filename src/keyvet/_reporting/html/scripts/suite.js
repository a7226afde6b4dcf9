// One suite: its line in the list, and what that opens to.

const IS_HARDENING = document.body.dataset.command === "harden";

function suiteView(entry, having) {
  const { kept, rewritten, dropped } = entry.actions;
  const counted = [
    kept && make("span", entry.hardened ? count(kept, "case") : `${number(kept)} kept`),
    rewritten && make("span.rewritten", `${number(rewritten)} rewritten`),
    dropped && make("span.dropped", `${number(dropped)} dropped`),
    entry.survivors && make("span.dropped", count(entry.survivors, "survivor")),
    entry.warnings.length && make("span.dropped", count(entry.warnings.length, "warning")),
    entry.questions && make("span.set_aside", count(entry.questions, "question")),
  ];
  const about = [entry.task, entry.author].filter((name) => name && !entry.suite.includes(name));
  if (IS_HARDENING && !entry.hardened) about.unshift("input");
  const heading = [
    make(`span.tag.${entry.status}`, entry.status),
    make("span.name", entry.suite),
    make("span.about", about.join(" · ")),
    make("span.counted", counted),
  ];
  return folded("details.suite", heading, async () => detailView(entry, await detailOf(entry), having));
}

// Cases with the diagnosis or action that was asked for come first.
function detailView(entry, detail, having) {
  const isAsked = (each) => each.diagnosis === having || each.action === having;
  const kept = detail.cases.filter((each) => each.action === "kept");
  const faulty = detail.cases.filter((each) => each.action !== "kept" && (each.action !== "set_aside" || each.rows));
  faulty.sort((one, other) => isAsked(other) - isAsked(one));
  const part = (title, items, view) => items.length && [make("h3", title), inParts(items, view)];
  const aside = (title, content) => folded("details.more", title, content);
  const link = make("a", "Link to this suite");
  link.href = `#suites?${new URLSearchParams({ task: entry.task, suite: entry.suite })}`;
  return make(
    "div.detail",
    Object.values(detail.warnings).map((warning) => make("p.warning", warning)),
    make("p", `${detail.why.replace(/^./, (first) => first.toUpperCase())}.`),
    detail.panel.length && make("p.faint", `Panel: ${detail.panel.join(", ")}`),
    detail.notes.map((note) => make("p.faint", `Note on the task: ${note}`)),
    detail.unstated.length && make("p.faint", `It needs names that the task never gives: ${detail.unstated.join(", ")}`),
    ratesView(detail.rates),
    (detail.text || detail.contract) && aside("The task", () => taskView(detail.text, detail.contract)),
    part("Questions for a person", detail.questions, questionView),
    part("Survivors", detail.survivors, survivorView),
    detail.diff && [make("h3", "What changed"), diffView(detail.diff)],
    part("Evidence", faulty, caseView),
    part("Changes outside the cases", detail.other_edits, editView),
    detail.undecided.length && aside(count(detail.undecided.length, "undecided mutant"), () => inParts(detail.undecided, mutantView)),
    kept.length && aside(count(kept.length, entry.hardened ? "case" : "kept case"), () => inParts(kept, caseView)),
    detail.written && aside("The written suite", () => make("pre", detail.written)),
    make("p.more", link),
  );
}

function taskView(text, contract) {
  return make("div", text && make("pre", text.trim()), contract && [make("h3", "Its contract"), make("pre", contract)]);
}

function editView(edit) {
  return make("div.case.dropped", make("p", make("span", edit.why), make("span.faint", `line ${edit.line}`)), edit.text.trim() && make("pre", edit.text));
}

function mutantView(mutant) {
  return make("div.case", make("p", make("span", mutant.program)), diffView(mutant.diff));
}

function ratesView(rates) {
  const heads = ["held out", "false rejection", "catch"].map((name) => make("th", name));
  const rows = rates.map(([name, ...cells]) => make("tr", make("th", name), cells.map((cell) => make("td", cell))));
  return rows.length && make("table.rates", make("thead", make("tr", heads)), make("tbody", rows));
}

function caseView(each) {
  const heading = each.origin
    ? [make("span.tag", each.origin), each.exposes && make("span", `exposes ${number(each.exposes)} of the wrong programs and mutants`)]
    : [make("span.tag", `${spaced(each.diagnosis)}, ${spaced(each.action)}`), make("span", each.why)];
  return make(
    `div.case.${each.action}`,
    make("p", heading, make("span.faint", `line ${each.line}`)),
    each.source && make("pre", each.source),
    each.rows ? each.rows.map(caseView) : evidenceView(each),
  );
}

function questionView(question) {
  if (question.diagnosis) return caseView(question);
  return make("div.case.set_aside", make("p", "The programs differ, so this input was left out."), evidenceView(question));
}

function survivorView(survivor) {
  return make(
    "div.case.dropped",
    make("p", make("span.tag", `${survivor.kind}, ${spaced(survivor.side)}`), make("span", survivor.program)),
    survivor.diff && diffView(survivor.diff),
    survivor.input === null ? make("p.faint", "No input is known that exposes it.") : evidenceView(survivor),
  );
}

function evidenceView(evidence) {
  const said = ["input", "expected", "got"]
    .filter((name) => evidence[name] != null)
    .map((name) => [make("dt", name), make("dd", make("code", String(evidence[name])))]);
  const did = (evidence.did ?? []).map(([what, who], _, all) => {
    const names = all.length === 1 && who.length > 1 ? `all ${who.length}` : who.join(", ");
    return make("dd", make("code", what), " ", make("span.who", names));
  });
  const stale = (evidence.stale ?? []).map((text) => make("dd", make("code", text)));
  return make("dl.evidence", said, did.length && [make("dt", "panel"), did], stale.length && [make("dt", "now stale"), stale]);
}

// A person's diagnoses of the sample, beside keyvet's.

async function comparisonView(places, text) {
  const rows = fromCsv(text, "case");
  const refusal = (why) => make("p.empty", why);
  if (!rows.length || !("case" in rows[0] && "your_diagnosis" in rows[0])) {
    return refusal("This is not a sample: it needs rows under the columns case and your_diagnosis.");
  }
  const known = [...document.querySelectorAll("#filters optgroup option")].map((option) => option.value);
  const said = new Map();
  const unread = [];
  for (const row of rows) {
    const digits = row.case?.startsWith(CASE_PREFIX) ? row.case.slice(CASE_PREFIX.length) : "";
    const word = (row.your_diagnosis ?? "").trim().toLowerCase().replace(/[\s-]+/g, "_");
    if (!/^\d+$/.test(digits) || !places[+digits]) {
      unread.push(`Row ${row[ROW_NUMBER]}: “${row.case}” is not a case of this report.`);
    } else if (word && word !== "faulty" && !known.includes(word)) {
      unread.push(`Row ${row[ROW_NUMBER]}: “${row.your_diagnosis}” is not a diagnosis. Use faulty, or one of: ${known.join(", ")}.`);
    } else if (word) {
      said.set(+digits, word);
    }
  }
  if (!said.size) return refusal(unread[0] ?? "No row has anything under your_diagnosis yet.");

  const yours = [...said.values()];
  const judged = (await sampledCases(places, [...said.keys()])).map((each, at) => ({ ...each, yours: yours[at] }));
  const named = judged.filter((each) => each.yours !== "faulty");
  const differing = named.filter((each) => each.yours !== each.diagnosis);
  const passedOver = rows.length - judged.length - unread.length;
  const upheld = judged.filter((each) => each.yours !== "sound");
  return make(
    "div",
    make(
      "dl.ledger",
      make("dt", "You too found the case faulty"),
      make("dd", kOfN(upheld.length, judged.length)),
      make("dt", "You gave the same diagnosis"),
      make("dd", named.length ? kOfN(named.length - differing.length, named.length) : "not measured"),
    ),
    unread.map((why) => make("p.warning", `${why} It is not counted.`)),
    passedOver > 0 && make("p.faint", `${count(passedOver, "row")} blank or repeated, and not counted.`),
    differing.length && [make("h3", "Where you differ"), inParts(differing, differenceView)],
  );
}

function differenceView(each) {
  const view = caseView(each);
  view.prepend(make("p", make("b", each.entry.suite), make("span", `you said ${spaced(each.yours)}`)));
  return view;
}

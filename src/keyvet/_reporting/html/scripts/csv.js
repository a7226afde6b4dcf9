// CSV, to and from a spreadsheet.

// A spreadsheet would run a cell that starts like this, even in quotes.
const FORMULA = /^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]/;
// Without it, Excel does not read the file as UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

function toCsv(rows) {
  const cell = (value) => {
    const text = visible(String(value ?? ""));
    return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  };
  return BYTE_ORDER_MARK + rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
}

// Rows as objects. A spreadsheet may save with commas, semicolons or tabs; the header shows which.
function fromCsv(text) {
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cells = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "g");
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cells)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== separator) rows.push([]);
  }
  const [names, ...body] = rows;
  return body.filter((row) => row.some(Boolean)).map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])));
}

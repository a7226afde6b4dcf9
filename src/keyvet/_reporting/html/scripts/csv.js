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

// The key under which a row has its number, as a spreadsheet shows that.
const ROW_NUMBER = Symbol("row");

// Rows as objects, from below the header that starts with the column `first`.
// A spreadsheet may save with commas, semicolons or tabs; the header shows which.
function fromCsv(text, first) {
  const separator = text.match(new RegExp(`^\\W?${first}"?([,;\\t])`, "im"))?.[1] ?? ",";
  const cells = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "g");
  const rows = [[]];
  for (const [, quoted, bare, end] of text.matchAll(cells)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== separator) rows.push([]);
  }
  const asName = (cell) => cell.trim().toLowerCase().replaceAll(" ", "_");
  const header = rows.findIndex((row) => row.map(asName).includes(first));
  const names = rows[header]?.map(asName) ?? [];
  const named = (row, at) => ({ ...Object.fromEntries(names.map((name, place) => [name, row[place]])), [ROW_NUMBER]: at + 1 });
  return rows.flatMap((row, at) => (header >= 0 && at > header && row.some(Boolean) ? [named(row, at)] : []));
}

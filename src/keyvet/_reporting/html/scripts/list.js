// The list of suites: its filters, its search, and the links that set them.

const FIRST_SHOWN = 20;
const TYPING_MS = 120;

function startList(entries) {
  const [form, list, tally, more, clear] = ["filters", "list", "tally", "more", "clear"].map(byId);
  const fields = form.elements;
  let found = [];
  let latestSearch = 0;
  let timer;

  async function search() {
    const thisSearch = ++latestSearch;
    const terms = fields.query.value.toLowerCase().split(/\s+/).filter(Boolean);
    const isDeep = fields.deep.checked && terms.length > 0;
    const wanted = Object.fromEntries(new FormData(form));
    const matches = [];
    if (isDeep) tally.textContent = "Searching…";
    for (const entry of entries.filter((each) => passes(each, wanted))) {
      let text = `${entry.suite} ${entry.task} ${entry.author ?? ""}`;
      if (isDeep) text += textsIn(await detailOf(entry));
      if (thisSearch !== latestSearch) return;
      text = text.toLowerCase();
      if (terms.every((term) => text.includes(term))) matches.push(entry);
    }
    found = matches;
    list.replaceChildren();
    extend(FIRST_SHOWN);
    const all = count(entries.length, "suite");
    clear.hidden = found.length === entries.length;
    tally.textContent = clear.hidden ? all : `${found.length ? number(found.length) : "None"} of ${all}`;
  }

  function extend(size) {
    const shown = list.children.length;
    const added = found.slice(shown, shown + size).map((entry) => suiteView(entry, fields.having.value));
    list.append(...added);
    const left = found.length - list.children.length;
    more.textContent = `Show more (${number(left)} left)`;
    more.hidden = !left;
    return added;
  }

  function setFilters(values) {
    form.reset();
    for (const name of ["kind", "status", "author", "having"]) fields[name].value = values[name] ?? "";
    search();
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    if (event.target === fields.query) timer = setTimeout(search, TYPING_MS);
    else search();
  });
  more.addEventListener("click", () => extend(2 * AT_ONCE)[0].firstChild.focus());
  clear.addEventListener("click", () => {
    setFilters({});
    fields.query.focus();
  });
  for (const link of document.querySelectorAll("a[data-filter]")) {
    link.addEventListener("click", () => setFilters(link.dataset));
  }
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    fields.query.focus();
  });
  search();
}

// An author is given as JSON, since an attribute cannot hold every character.
function passes(entry, { kind, status, author, having }) {
  return (
    (!kind || entry.hardened === (kind === "hardened")) &&
    (!status || entry.status === status) &&
    (!author || entry.author === JSON.parse(author)) &&
    (!having || entry[having] || entry.actions[having] || entry.diagnoses[having])
  );
}

function textsIn(value) {
  if (typeof value === "string") return `\n${value}`;
  let texts = "";
  if (typeof value === "object") for (const key in value) texts += textsIn(value[key]);
  return texts;
}

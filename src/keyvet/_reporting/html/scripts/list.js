// The list of suites: its filters, its search, and the addresses that stand for them.
//
// An address such as `#suites?query=a&status=weak` is a search, and `#suites?task=t&suite=s` is one suite.

const FIRST_SHOWN = 20;
const TYPING_MS = 120;

async function startList(entries) {
  const [form, list, tally, more, clear] = ["filters", "list", "tally", "more", "clear"].map(byId);
  const fields = form.elements;
  let found = [];
  let latestSearch = 0;
  let timer;
  // If the address names a suite: that one, or none if the report does not have it.
  let linked = null;
  const idsOf = (entry) => [entry.task.toLowerCase(), entry.suite.toLowerCase()];
  const ids = new Set(entries.flatMap(idsOf));

  async function search() {
    const thisSearch = ++latestSearch;
    const terms = fields.query.value.toLowerCase().split(/\s+/).filter(Boolean);
    const isDeep = fields.deep.checked && terms.length > 0;
    const wanted = Object.fromEntries(new FormData(form));
    const matches = [];
    // A whole id is not taken for the start of longer ones.
    const whole = terms.join(" ");
    const named = isDeep ? [] : (ids.has(whole) ? [whole] : terms).filter((term) => ids.has(term));
    const isNamed = (entry) => !named.length || idsOf(entry).some((id) => named.includes(id));
    if (isDeep) tally.textContent = "Searching…";
    for (const entry of (linked ?? entries).filter((each) => isNamed(each) && passes(each, wanted))) {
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

  async function followAddress() {
    const [section, query] = location.hash.slice(1).split(/\?(.*)/);
    if (query !== undefined || !latestSearch) {
      const values = new URLSearchParams(query);
      form.reset();
      for (const name of ["query", "kind", "status", "author", "having"]) fields[name].value = values.get(name) ?? "";
      fields.deep.checked = values.has("deep");
      const isLinked = (entry) => entry.task === values.get("task") && entry.suite === values.get("suite");
      linked = values.has("suite") ? entries.filter(isLinked) : null;
      await search();
      if (linked && list.firstChild) list.firstChild.open = true;
    }
    byId(section)?.scrollIntoView();
  }

  // The address follows the filters, so that it can be copied.
  function searchAnew() {
    linked = null;
    const filled = [...new FormData(form)].filter(([, value]) => value);
    history.replaceState(null, "", `#suites?${new URLSearchParams(filled)}`);
    search();
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    if (event.target === fields.query) timer = setTimeout(searchAnew, TYPING_MS);
    else searchAnew();
  });
  more.addEventListener("click", () => extend(2 * AT_ONCE)[0].firstChild.focus());
  clear.addEventListener("click", () => {
    form.reset();
    searchAnew();
    fields.query.focus();
  });
  addEventListener("hashchange", followAddress);
  // A link to the address that is already shown changes nothing, and so must be followed here.
  addEventListener("click", (event) => event.target.closest("a")?.href === location.href && followAddress());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    fields.query.focus();
  });
  await followAddress();
}

// An author is given as JSON, since an attribute cannot hold every character.
function passes(entry, { kind, status, author, having }) {
  return (
    (!kind || entry.hardened === (kind === "hardened")) &&
    (!status || entry.status === status) &&
    (!author || entry.author === JSON.parse(author)) &&
    (!having || entry[having] || entry.actions[having] || entry.diagnoses[having] || entry.warnings.includes(having))
  );
}

function textsIn(value) {
  if (typeof value === "string") return `\n${value}`;
  let texts = "";
  if (typeof value === "object") for (const key in value) texts += textsIn(value[key]);
  return texts;
}

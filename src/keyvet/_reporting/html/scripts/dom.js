// Building elements. Text only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const spaced = (term) => term.replaceAll("_", " ");
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// Characters that are unseen, or that reorder their neighbours, could make code read as something else.
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

function visible(text) {
  return text.replaceAll("\r\n", "\n").replace(UNSEEN, (character) => {
    const digits = character.codePointAt(0).toString(16);
    return digits.length > 4 ? `\\U${digits.padStart(8, "0")}` : `\\u${digits.padStart(4, "0")}`;
  });
}

// `kind` is a tag and its classes, as in "p.faint". Children that are false, null or empty are left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

// A disclosure whose content is built when it is first opened.
function folded(kind, heading, content) {
  const element = make(kind, make("summary", heading));
  element.addEventListener("toggle", async () => element.append(await content()), { once: true });
  return element;
}

function download(name, text, type) {
  const link = make("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
}

const AT_ONCE = 50;

// A long run of items, built a part at a time.
function inParts(items, view) {
  const shown = make("div");
  const more = make("button.rest");
  const extend = () => {
    const added = items.slice(shown.children.length, shown.children.length + AT_ONCE).map((item) => view(item));
    shown.append(...added);
    const left = items.length - shown.children.length;
    more.textContent = `Show more (${number(left)} left)`;
    more.hidden = !left;
  };
  more.addEventListener("click", extend);
  extend();
  return make("div", shown, more);
}

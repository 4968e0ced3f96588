"use strict";

const PAGE = 30;
const examples = JSON.parse(document.getElementById("data").textContent);
const [browser, filters, list, more, count] = ["browser", "filters", "list", "more", "count"].map(
  (id) => document.getElementById(id),
);
const selects = [...filters.querySelectorAll("select")];
const TYPES = new Map([...filters.elements.type.options].map(({ value, text }) => [value, text]));
const VERDICTS = {
  "": () => true,
  supported: (entity) => entity.supported,
  unsupported: (entity) => !entity.supported,
  missed: (entity) => !entity.supported && entity.paper,
  unchecked: () => true,
};
let chosen = [];

// Strings become text nodes, so nothing in a summary is ever parsed.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) node.append(child);
  return node;
}

function makeButton(node, press) {
  Object.assign(node, { tabIndex: 0, role: "button", onclick: press });
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    press();
  });
}

function wanted(entity) {
  const { type, verdict } = filters.elements;
  return (!type.value || entity.type === type.value) && VERDICTS[verdict.value](entity);
}

function sourceOf(example) {
  const evidence = [];
  const pieces = example.source.map(([text, owners]) => {
    if (!owners.length) return text;
    const supports = owners.some((index) => example.entities[index].supported);
    evidence.push([element("mark", supports ? "supported" : "partial", text), owners]);
    return evidence.at(-1)[0];
  });
  const text = Object.assign(element("div", "source", pieces), { tabIndex: 0 });
  text.dir = example.directions[1];
  const node = element("details", "", element("summary", "", "Source"), text);

  function show(index) {
    node.open = true;
    for (const [mark, owners] of evidence) mark.classList.toggle("chosen", owners.includes(index));
    const first = text.querySelector(".chosen");
    text.scrollTop = first.offsetTop - 40;
    first.scrollIntoView({ block: "nearest" }); // The source may lie below the screen.
  }

  return { node, show, owners: new Set(evidence.flatMap(([, owners]) => owners)) };
}

// Text in another script must not turn the words around it.
function isolated(text) {
  return element("bdi", "", text);
}

function described({ text, type, missing, scattered }, at) {
  let lacks = missing === text ? [] : ["; lacks “", isolated(missing), "”"];
  if (scattered) lacks = ["; the source has each of its words, but never together"];
  return [at ? "; " : "", isolated(text), ` (${TYPES.get(type) ?? type}`, ...lacks, ")"];
}

function card(example) {
  const source = example.source && sourceOf(example);
  const summary = example.summary.map(([words, [index]]) => {
    const entity = example.entities[index];
    if (!entity) return words;
    const parts = entity.parts && words === entity.text ? entity.parts : [[words, false]];
    const mark = element(
      "mark",
      entity.supported ? "supported" : "unsupported",
      parts.map(([text, isThere]) => (isThere ? element("span", "partial", text) : text)),
    );
    mark.classList.toggle("faint", !wanted(entity));
    mark.title = TYPES.get(entity.type) ?? entity.type;
    if (source?.owners.has(index)) makeButton(mark, () => source.show(index));
    return mark;
  });
  const missing = example.entities.filter((entity) => !entity.supported).flatMap(described);
  const answer = example.answer > 1 && `answer ${example.answer}`;
  const about = [example.system, example.group, example.id, answer, example.fate].filter(Boolean);
  const paragraph = (...children) =>
    Object.assign(element("p", "summary", ...children), { dir: example.directions[0] });
  const edited = example.edited?.map(([text, tag]) => (tag ? element(tag, "", text) : text));
  return element(
    "article",
    example.unchecked ? "unchecked" : "",
    element("div", "quiet", about.flatMap((text, at) => [at ? " · " : "", isolated(text)])),
    example.unchecked ? element("p", "verdict", example.unchecked) : [],
    paragraph(summary.length ? summary : "(empty)"),
    missing.length ? element("p", "missing", "Not in the source: ", missing) : [],
    edited ? [element("div", "quiet", "The repair's edits:"), paragraph(edited)] : [],
    example.references.map((text) => element("p", "quiet", "Reference: ", isolated(text))),
    source ? source.node : [],
  );
}

function showUpTo(total) {
  list.append(...chosen.slice(list.children.length, total).map(card));
  more.hidden = list.children.length === chosen.length;
  count.value = `Showing ${list.children.length} of ${chosen.length.toLocaleString("en")}`;
  remember();
}

function refresh(total) {
  const { system, group, type, verdict } = filters.elements;
  const asksForAnEntity = type.value || !["", "unchecked"].includes(verdict.value);
  chosen = examples.filter(
    (example) =>
      (!system.value || example.system === system.value) &&
      (!group.value || example.group === group.value) &&
      (verdict.value !== "unchecked" || example.unchecked) &&
      (!asksForAnEntity || example.entities.some(wanted)),
  );
  list.replaceChildren();
  showUpTo(total);
}

// A browser would restore the filters after Back, but not the list. So the page restores both.
function remember() {
  const values = selects.map((select) => select.value);
  history.replaceState({ values, shown: list.children.length }, "");
}

function restore({ values = [], shown = 0 }) {
  selects.forEach((select, at) => {
    select.value = values[at] ?? "";
    select.selectedIndex = Math.max(select.selectedIndex, 0); // The page may have been made again.
  });
  refresh(Math.max(shown, PAGE));
}

filters.addEventListener("change", () => {
  refresh(PAGE);
  browser.scrollIntoView();
});
more.addEventListener("click", () => {
  const first = list.children.length;
  showUpTo(first + PAGE);
  Object.assign(list.children[first], { tabIndex: -1 }).focus();
});
addEventListener("hashchange", remember);
restore(history.state ?? {});

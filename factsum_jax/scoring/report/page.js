"use strict";

const PAGE = 30;
const examples = JSON.parse(document.getElementById("data").textContent);
const [filters, list, more, count] = ["filters", "list", "more", "count"].map((id) =>
  document.getElementById(id),
);
const VERDICTS = {
  "": () => true,
  supported: (entity) => entity.supported,
  unsupported: (entity) => !entity.supported,
  missed: (entity) => !entity.supported && entity.paper,
};
let chosen = [];

// Strings become text nodes, so nothing in a summary is ever parsed.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat()) node.append(child);
  return node;
}

function wanted(entity) {
  const { type, verdict } = filters.elements;
  return (!type.value || entity.type === type.value) && VERDICTS[verdict.value](entity);
}

function card(example) {
  const evidence = [];
  const pieces = (example.source ?? []).map(([text, owners]) => {
    if (!owners.length) return text;
    evidence.push([element("mark", "supported", text), owners]);
    return evidence.at(-1)[0];
  });
  const text = element("div", "source", pieces);
  const source = element("details", "", element("summary", "", "Source"), text);

  function show(index) {
    source.open = true;
    for (const [mark, owners] of evidence) mark.classList.toggle("chosen", owners.includes(index));
    text.scrollTop = text.querySelector(".chosen").offsetTop - 40;
  }

  const summary = example.summary.map(([words, [index]]) => {
    const entity = example.entities[index];
    if (!entity) return words;
    const mark = element("mark", entity.supported ? "supported" : "unsupported", words);
    mark.classList.toggle("faint", !wanted(entity));
    mark.title = entity.type;
    if (entity.supported && example.source) {
      Object.assign(mark, { tabIndex: 0, role: "button", onclick: () => show(index) });
      mark.onkeydown = (event) => event.key === "Enter" && show(index);
    }
    return mark;
  });
  const missing = example.entities
    .filter((entity) => !entity.supported)
    .map(({ text, type, missing }) =>
      missing === text ? `${text} (${type})` : `${text} (${type}, lacks “${missing}”)`,
    );
  const article = element(
    "article",
    "",
    element("div", "quiet", `${example.system} · ${example.id}`),
    element("p", "summary", summary.length ? summary : "(empty)"),
    missing.length ? element("p", "missing", `Not in the source: ${missing.join("; ")}`) : [],
    example.repaired ? element("p", "summary", `Repaired: ${example.repaired}`) : [],
    example.references.map((reference) => element("p", "quiet", `Reference: ${reference}`)),
    example.source ? source : [],
  );
  for (const node of article.querySelectorAll(".summary, .source")) node.dir = "auto";
  return article;
}

function showMore() {
  list.append(...chosen.slice(list.children.length, list.children.length + PAGE).map(card));
  more.hidden = list.children.length === chosen.length;
  count.value = `Showing ${list.children.length} of ${chosen.length.toLocaleString("en")}`;
}

function refresh() {
  const { system, type, verdict } = filters.elements;
  chosen = examples.filter(
    (example) =>
      (!system.value || example.system === system.value) &&
      (!(type.value || verdict.value) || example.entities.some(wanted)),
  );
  list.replaceChildren();
  showMore();
}

filters.onchange = refresh;
more.onclick = showMore;
refresh();

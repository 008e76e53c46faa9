// Draws the report. Text from a trace only ever becomes a text node.
"use strict";

const ROWS_AT_ONCE = 100;
const PROBLEMS_AT_ONCE = 6;

const report = JSON.parse(document.getElementById("data").textContent);
const children = new Map();
report.parents.forEach((parent, id) => {
  if (!children.has(parent)) children.set(parent, []);
  children.get(parent).push(id);
});

// For each row drawn so far: its element, and how to open it. For each list: how to draw an item.
const drawn = new Map();
const lists = new Map();

function element(tag, className, ...content) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...content.filter(Boolean));
  return node;
}

function chip([text, tone]) {
  return element("span", `chip ${tone}`, text);
}

function pairs(className, entries) {
  const list = element("dl", className);
  for (const [label, text] of entries) {
    list.append(element("div", "", element("dt", "", label), element("dd", "", text)));
  }
  return list;
}

// Fills a container a page at a time, and returns a function that draws the page of one item.
function paged(container, items, size, draw) {
  const gaps = new Set();

  function addGap(from, to, before) {
    if (from >= to) return;
    const button = element("button", "more", `Show more (${(to - from).toLocaleString("en")})`);
    const gap = { from, to, button };
    button.addEventListener("click", () => focusRow(fill(gap, from)));
    gaps.add(gap);
    container.insertBefore(button, before);
  }

  function fill(gap, from) {
    const to = Math.min(from + size, gap.to);
    const nodes = items.slice(from, to).map(draw);
    addGap(gap.from, from, gap.button);
    gap.button.before(...nodes);
    addGap(to, gap.to, gap.button);
    gap.button.remove();
    gaps.delete(gap);
    return nodes[0];
  }

  function show(position) {
    const gap = [...gaps].find(({ from, to }) => from <= position && position < to);
    if (gap) fill(gap, position - (position % size));
  }

  addGap(0, items.length, null);
  show(0);
  return (item) => show(items.indexOf(item));
}

function focusRow(node) {
  const target = node.querySelector(".row") ?? node;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

function rowContent(row) {
  const label = element(
    "span",
    "label",
    row.kind && element("span", "kind", row.kind),
    element("span", row.tone === "quiet" ? "name quiet" : "name", row.name || "(unnamed)"),
    ...(row.chips ?? []).map(chip),
    row.note && element("span", "note", row.note),
  );
  const track = element("span", "track");
  if (row.bar) {
    const bar = element("span", `bar ${row.tone ?? ""}`);
    bar.style.setProperty("--start", `${row.bar[0]}%`);
    bar.style.setProperty("--length", `${row.bar[1]}%`);
    track.append(bar);
  }
  return [label, element("span", "time", row.time), track];
}

function folded(className, title, content) {
  return element("details", className, element("summary", "", title), content);
}

function panel({ facts, blocks, rest }) {
  return element(
    "div",
    "panel",
    facts.length && pairs("facts", facts),
    blocks.length && pairs("blocks", blocks),
    folded("rest", "Attributes", pairs("", rest)),
  );
}

function drawList(container, parent, depth, mayOpen) {
  const ids = children.get(parent) ?? [];
  // Rows open by themselves only in short lists, which bounds what is drawn at first.
  const opens = mayOpen && (parent === null || ids.length <= 20);
  container.style.setProperty("--depth", depth);
  lists.set(parent, paged(container, ids, ROWS_AT_ONCE, (id) => drawRow(id, depth, opens)));
}

function drawRow(id, depth, mayOpen) {
  const row = report.rows[id];
  if (!row.details && !children.has(id)) {
    const node = element("div", "entry", element("div", "row", ...rowContent(row)));
    drawn.set(id, { node, open() {} });
    return node;
  }
  const node = element("details", "entry", element("summary", "row", ...rowContent(row)));
  let isFilled = false;

  function fill() {
    if (isFilled) return;
    isFilled = true;
    const inside = element("div", "inside");
    if (row.details) {
      inside.append(row.is_group ? folded("about", "Details", panel(row.details)) : panel(row.details));
    }
    node.append(inside);
    drawList(inside, id, depth + 1, drawn.size < 5 * ROWS_AT_ONCE);
  }

  function open() {
    fill();
    node.open = true;
  }

  node.addEventListener("toggle", fill);
  drawn.set(id, { node, open });
  if (row.is_open && mayOpen) open();
  return node;
}

function reveal(id) {
  const path = [];
  for (let step = id; step !== null; step = report.parents[step]) path.unshift(step);
  for (const step of path) {
    lists.get(report.parents[step])(step);
    drawn.get(step).open();
  }
  const { node } = drawn.get(id);
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const row = node.querySelector(".row");
  row.setAttribute("aria-current", "true");
  focusRow(node);
  return row;
}

function scrollToRow(row) {
  const node = row.parentElement;
  (node.offsetHeight < innerHeight ? node : row).scrollIntoView({ block: "nearest" });
}

function drawProblem(problem) {
  const button = element(
    "button",
    "problem",
    element("span", "", chip(problem.chip)),
    element("span", "name", problem.title),
    element("span", "note", problem.text),
  );
  button.addEventListener("click", () => scrollToRow(reveal(problem.row)));
  return button;
}

if (report.figures.length) {
  const figures = document.getElementById("figures");
  figures.append(...pairs("", report.figures).children);
  figures.hidden = false;
}
if (report.hint) {
  const parts = report.hint.split("`").map((text, n) => (n % 2 ? element("code", "", text) : text));
  document.querySelector("#timeline h2").after(element("p", "hint", ...parts));
}
drawList(document.querySelector("#timeline .card"), null, 0, true);
if (report.problems.length) {
  const section = document.getElementById("problems");
  paged(section.querySelector(".card"), report.problems, PROBLEMS_AT_ONCE, drawProblem);
  section.hidden = false;
  const row = reveal(report.problems[0].row);
  // Scrolling takes the title away, so it is kept for a row that is not on the first screen.
  if (row.getBoundingClientRect().bottom > innerHeight) {
    // The hint goes along, to be where the reader first meets a digest.
    const hint = document.querySelector(".hint");
    if (hint) row.parentElement.querySelector(":scope > .inside > .panel > .rest")?.before(hint);
    scrollToRow(row);
  }
}

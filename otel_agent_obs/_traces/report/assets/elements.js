// The report's data, and small builders. Text from a trace only ever becomes a text node.

const report = JSON.parse(document.getElementById("data").textContent);
report.runs = JSON.parse(document.getElementById("runs").textContent); // the newest first
const hasManyRuns = report.runs.length > 1;

function element(tag, className, ...content) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...content.filter(Boolean));
  return node;
}

// Nothing, where there is no text.
function optional(className, text) {
  return text ? element("span", className, text) : null;
}

function chip([text, look]) {
  return element("span", `chip ${look}`, text);
}

function pairs(className, entries) {
  const list = element("dl", className);
  for (const [label, text] of entries) {
    list.append(element("div", "", element("dt", "", label), element("dd", "", text)));
  }
  return list;
}

// What is inside is drawn when it is first opened.
function folded(className, title, draw) {
  const node = element("details", className, element("summary", "", title));
  node.addEventListener("toggle", () => node.append(draw()), { once: true });
  return node;
}

function section(className, title, ...content) {
  return element("section", className, element("h2", "", title), ...content);
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function share(part, whole) {
  return `${part.toLocaleString("en")} of ${whole.toLocaleString("en")}`;
}

function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

// The end of the id, because some libraries begin theirs with the time.
function shortId(run) {
  return `run …${run.id.slice(-8)}`;
}

function giveFocus(node) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

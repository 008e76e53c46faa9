// The head of the page: figures over all the runs, and what came of each tool's writes.

const TOOLS_AT_FIRST = 5;

function drawTotals() {
  document.getElementById("figures").append(...report.figures.map(figure));
  if (!report.tools.length) return;
  const first = report.tools.slice(0, TOOLS_AT_FIRST);
  const others = report.tools.slice(TOOLS_AT_FIRST);
  const drawOthers = () => {
    const list = element("div");
    paged(list, others, 100, toolShare);
    return list;
  };
  const more = others.length && folded("others", count(others.length, "more tool"), drawOthers);
  const card = element("div", "card tools", ...first.map(toolShare), more);
  document.getElementById("masthead").append(card);
}

function figure({ label, value, note, label_filter }) {
  const shown = label_filter ? link("", { verdict: label_filter }, value) : value;
  return element(
    "div",
    "",
    element("dt", "", label),
    element("dd", "", shown),
    note && element("dd", "note", note),
  );
}

function toolShare({ tool, percent, observed, rest, parts }) {
  const meter = element("span", "meter");
  for (const [result, number] of parts) {
    meter.appendChild(element("span", `part-${result}`)).style.flexGrow = number;
  }
  const cells = [
    element("span", "name", tool),
    element("span", "percent", percent),
    meter,
    element("span", "note", joined(`${observed} observed`, rest)),
  ];
  return hasManyRuns ? link("tool", { tool }, ...cells) : element("div", "tool", ...cells);
}

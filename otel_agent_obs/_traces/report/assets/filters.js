// Which runs and problems fit the filters, and which row of a run to open first.

function filtersOf({ q, verdict, check, tool }) {
  return { q, verdict, check, tool };
}

const searchable = new WeakMap();

function textsIn(value) {
  if (typeof value === "string") return value;
  return value && typeof value === "object" ? Object.values(value).map(textsIn).join("\n") : "";
}

// Whether every word is somewhere in a record, such as a run or a row.
function mentions(record, query) {
  if (!query) return true;
  if (!searchable.has(record)) searchable.set(record, textsIn(record).toLowerCase());
  const words = query.toLowerCase().split(/\s+/);
  return words.every((word) => searchable.get(record).includes(word));
}

// One row must fit all three, so that "not_observed" and "refund" find refunds that failed.
function rowFits(row, { verdict, check, tool }) {
  return (
    (!verdict || row.labels?.includes(verdict)) &&
    (!check || row.check === check) &&
    (!tool || row.tool === tool)
  );
}

function problemsOf(run, filters) {
  const isLike = (problem) => !filters.like || problem.like === filters.like;
  return run.problems.filter(
    (problem) => isLike(problem) && rowFits(run.rows[problem.row], filters),
  );
}

function runsThatFit(filters) {
  const fits = filters.like
    ? (run) => problemsOf(run, filters).length
    : (run) => run.rows.some((row) => rowFits(row, filters));
  return report.runs.filter((run) => fits(run) && mentions(run, filters.q));
}

// The worst problem that fits, or else the first row that was asked for.
function firstRow(run, filters) {
  const { q, verdict, check, tool, like } = filters;
  const problems = problemsOf(run, filters).map((problem) => problem.row);
  const namesTheRun = mentions([run.id, run.name, run.when, run.conversation, run.version], q);
  const isSought = (row) => rowFits(row, filters) && (namesTheRun || mentions(row, q));
  const problem = problems.find((id) => isSought(run.rows[id]));
  if (problem !== undefined || like) return problem ?? problems[0];
  const found = verdict || check || tool || !namesTheRun ? run.rows.findIndex(isSought) : -1;
  return found < 0 ? problems[0] : found;
}

// The controls. `onChange` is called with the filters as they then stand.
function filterForm(onChange) {
  const rows = report.runs.flatMap((run) => run.rows);
  const labels = new Set(rows.flatMap((row) => row.labels ?? []));
  const named = (key) =>
    [...new Set(rows.map((row) => row[key]))]
      .filter(Boolean)
      .sort()
      .map((name) => [name, name]);
  const form = element(
    "form",
    "filters",
    searchBox("Search", "Search ids, fields, messages…"),
    choice(
      "verdict",
      "Verdict",
      report.labels.filter(([label]) => labels.has(label)),
    ),
    choice("check", "Check", named("check")),
    choice("tool", "Tool", named("tool")),
  );
  form.role = "search";
  form.addEventListener("input", () => onChange(Object.fromEntries(new FormData(form))));
  form.addEventListener("submit", (event) => event.preventDefault());
  return form;
}

function searchBox(ariaLabel, placeholder) {
  return Object.assign(element("input"), { type: "search", name: "q", ariaLabel, placeholder });
}

function choice(name, label, options) {
  const select = Object.assign(element("select"), { name, ariaLabel: label });
  select.append(new Option(`Any ${name}`, ""));
  for (const [value, text] of options) select.append(new Option(text, value));
  select.disabled = !options.length;
  return select;
}

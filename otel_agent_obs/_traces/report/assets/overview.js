// All the runs: the filters, what went wrong in those that fit, and their list.

const RUNS_AT_ONCE = 100;

class Overview {
  constructor() {
    this.form = filterForm((filters) => {
      amendAddress(filters);
      sayWhatIsMissing({});
      this.show(filters);
    });
    this.results = element("div");
    this.tally = Object.assign(element("p", "tally"), { role: "status" });
    this.node = element("div", "", this.form, this.tally, this.results);
  }

  // What is drawn is kept while the filters stay, so that Back finds it as it was left.
  show(filters) {
    if (this.address === addressOf(filters)) return;
    this.address = addressOf(filters);
    for (const [name, value] of Object.entries(filters)) {
      const control = this.form.elements[name];
      if (control.value !== (value ?? "")) control.value = value ?? "";
    }
    const runs = runsThatFit(filters);
    const cases = runs.flatMap((run) =>
      problemsOf(run, filters).map((problem) => ({ run, problem })),
    );
    const placeFor = ({ run, problem }) =>
      placeOf(run, problem.row, { ...filters, like: problem.like });
    const tally = [`${share(runs.length, report.runs.length)} runs match. `, link("", {}, "Clear")];
    this.tally.replaceChildren(...(this.address === "#" ? [] : tally));
    const problems = problemList(cases, placeFor);
    const list = runs.length && runList(runs, filters);
    problems
      ?.querySelector("h2")
      .after(skipTo(list, count(runs.length, "run")), digestHint() ?? "");
    this.results.replaceChildren(...[problems, list].filter(Boolean));
  }
}

function skipTo(list, text) {
  const button = element("button", "aside", `${text} ↓`);
  button.addEventListener("click", () => {
    list.scrollIntoView();
    giveFocus(list.querySelector("a"));
  });
  return button;
}

function runList(runs, filters) {
  const titles = ["Started", "Agent", "Conversation", "Result", "Duration", "Cost"];
  const card = element("div", "card", element("div", "run titles", ...runCells(titles)));
  paged(card, runs, RUNS_AT_ONCE, (run) => {
    const chips = element("span", "chips", ...run.chips.map(chip));
    const known = run.conversation || optional("id", shortId(run));
    const cells = runCells([run.when, run.name, known, chips, run.time, run.cost]);
    return link("run", placeOf(run, firstRow(run, filters), filters), ...cells);
  });
  return section("runs", "Runs", card);
}

function runCells(contents) {
  const classes = ["when", "agent", "talk", "result", "time", "cost"];
  return contents.map((content, n) => element("span", classes[n], content));
}

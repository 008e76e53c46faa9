// What went wrong. Like failures are one entry, which opens into each time that it happened.

const FIELDS_IN_A_LIST = 3;

// A case is a problem with its run. `placeFor` gives the place that a case leads to.
function problemList(cases, placeFor) {
  if (!cases.length) return null;
  const byKind = new Map();
  for (const one of cases) {
    if (!byKind.has(one.problem.like)) byKind.set(one.problem.like, []);
    byKind.get(one.problem.like).push(one);
  }
  const rank = (group) => group[0].problem.rank;
  const isOneRun = cases.every(({ run }) => run === cases[0].run);
  const groups = [...byKind.values()].sort(
    (a, b) => rank(a) - rank(b) || (isOneRun ? 0 : b.length - a.length),
  );
  const serious = groups.filter((group) => rank(group) < report.first_minor_rank).length;
  const card = element("div", "card");
  paged(card, groups, Math.min(Math.max(serious, 6), 25), (group) => problemGroup(group, placeFor));
  return section("problems", "What went wrong", card);
}

function problemGroup(group, placeFor) {
  // The newest stands for them all, unless only an older one has the values that differed.
  const example = group.find(hasValues) ?? group[0];
  const { problem } = example;
  const entry = link(
    "problem",
    placeFor(example),
    element("span", "status", chip(problem.chip)),
    element(
      "div",
      "what",
      element(
        "div",
        "headline",
        element("span", "name", problem.title),
        problem.is_fatal && chip(["ended the run", "fatal"]),
        optional("note", sharedText(group.map((one) => one.problem.text))),
      ),
      ...particulars(problem),
    ),
    whence(problem.when, problem.where ?? shortId(example.run)),
  );
  entry.dataset.row = problem.row;
  return element("div", "group", entry, group.length > 1 && likeCases(group, placeFor));
}

// Like failures differ only in ids and numbers. A word that is not in all of them becomes "…".
function sharedText(texts) {
  const [first, ...others] = [...new Set(texts)].map((text) => text.split(" "));
  const isShared = (word, position) => others.every((words) => words[position] === word);
  return first.map((word, position) => (isShared(word, position) ? word : "…")).join(" ");
}

function hasValues({ problem }) {
  return problem.quote || problem.diff?.some(({ values }) => values.length);
}

function particulars(problem) {
  return [
    quote(problem.quote),
    diff(problem.diff, FIELDS_IN_A_LIST),
    optional("cause", problem.cause),
  ];
}

function whence(when, where) {
  return element("span", "whence", optional("", when), optional("", where));
}

function likeCases(group, placeFor) {
  const runs = new Set(group.map(({ run }) => run)).size;
  const title = count(group.length, "time") + (runs > 1 ? ` in ${count(runs, "run")}` : "");
  return folded("like", title, () => {
    const list = element("div", "cases");
    paged(list, group, 20, (one) => likeCase(one, placeFor(one)));
    return list;
  });
}

function likeCase({ run, problem }, place) {
  const id = hasManyRuns ? shortId(run) : `span ${place.span}`;
  return link(
    "case",
    place,
    element("span", "status id", id),
    element("div", "what", optional("note", problem.text), ...particulars(problem)),
    whence(problem.when, problem.where),
  );
}

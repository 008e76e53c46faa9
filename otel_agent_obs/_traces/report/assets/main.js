// Shows the screen that the address names, and follows links and keys.

const overview = hasManyRuns ? new Overview() : null;
let runScreen = null;
let spotInOverview = null;

function runAt({ run, span }) {
  if (!hasManyRuns) return report.runs[0];
  if (run) return report.runs.find(({ id }) => id === run);
  return span && report.runs.find(({ rows }) => rows.some((row) => row.span === span));
}

// `spot` is where the reader was when they last left this address.
function show(spot) {
  const place = here();
  const run = runAt(place);
  sayWhatIsMissing(place, run);
  document.getElementById("masthead").hidden = hasManyRuns && Boolean(run);
  document.getElementById("overview").hidden = Boolean(run);
  document.getElementById("run").hidden = !run;
  if (run) return showRun(run, place, spot);
  runScreen = null;
  overview.show(filtersOf(place));
  if (!returnTo(spot ?? spotInOverview)) scrollTo(0, 0);
}

function showRun(run, place, spot) {
  const filters = { ...filtersOf(place), like: place.like };
  const named = place.span ? run.rows.findIndex((row) => row.span === place.span) : -1;
  if (runScreen?.run !== run || addressOf(runScreen.filters) !== addressOf(filters)) {
    runScreen = new RunScreen(run, filters);
    document.getElementById("run").replaceChildren(runScreen.node);
    runScreen.arrive(named < 0 ? firstRow(run, filters) : named);
  } else if (!returnTo(spot)) {
    runScreen.goTo(Math.max(named, 0));
  }
}

function follow(anchor) {
  const spot = leaveFor(anchor.getAttribute("href"), anchor);
  if (!runScreen) spotInOverview = spot;
  show();
}

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(anchor);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("form")) return;
  const anchors = runScreen?.node.querySelectorAll("[aria-keyshortcuts]") ?? [];
  const anchor = [...anchors].find((node) => node.ariaKeyShortcuts === event.key);
  if (anchor) follow(anchor);
  if (event.key === "/" && overview) {
    event.preventDefault();
    if (runScreen) follow(anchors[0]);
    overview.form.elements.q.focus();
  }
});

addEventListener("popstate", () => show(spots.get(history.state)));
history.scrollRestoration = "manual";

drawTotals();
if (overview) document.getElementById("overview").append(overview.node);
show();

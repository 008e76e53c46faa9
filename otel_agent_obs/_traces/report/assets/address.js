// A place is what the address holds after its "#": a run, a span, and the filters.

function here() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function addressOf(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
}

// `row` is a position among the run's rows, and may be left out.
function placeOf(run, row, filters) {
  return { run: run.id, span: run.rows[row]?.span, ...filters };
}

function link(className, place, ...content) {
  const node = element("a", className, ...content);
  node.href = addressOf(place);
  return node;
}

// A link may have been made for another report, or for this one before it was written again.
function sayWhatIsMissing(place, run) {
  const notice = document.getElementById("missing");
  const lacksRun = place.run && place.run !== run?.id;
  const lacksSpan = place.span && !run?.rows.some((row) => row.span === place.span);
  const what = lacksRun ? `run ${place.run}` : `span ${place.span}`;
  notice.hidden = !(lacksRun || lacksSpan);
  notice.textContent = notice.hidden ? "" : `The link is to ${what}, which is not in this file.`;
}

// Changes the address without a step for Back to take.
function amendAddress(place) {
  history.replaceState(history.state, "", addressOf(place));
}

// Where the reader was on each step of the history: how far down, and on which link.
const spots = new Map();

function leaveFor(address, from) {
  const id = `${performance.timeOrigin} ${spots.size}`;
  spots.set(id, { top: scrollY, focus: from });
  history.replaceState(id, "");
  history.pushState(null, "", address);
  return spots.get(id);
}

// False if that spot is no longer on the page.
function returnTo(spot) {
  if (!spot?.focus.checkVisibility()) return false;
  giveFocus(spot.focus);
  scrollTo(0, spot.top);
  return true;
}

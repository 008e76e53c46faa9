// A run's rows, drawn only as they are opened. A row is known by its position in the run.

const ROWS_AT_ONCE = 100;

class Timeline {
  constructor(run, placeFor) {
    this.run = run;
    this.placeFor = placeFor;
    this.children = new Map();
    run.parents.forEach((parent, id) => {
      if (!this.children.has(parent)) this.children.set(parent, []);
      this.children.get(parent).push(id);
    });
    this.drawn = new Map(); // for each row: its element, and how to open it
    this.lists = new Map(); // for each list: how to draw one of its rows
    this.node = element("div", "card");
    this.drawList(this.node, null, 0, true);
  }

  // Opens the way to a row, marks it as the current one, and returns its line.
  reveal(id) {
    const path = [];
    for (let step = id; step !== null; step = this.run.parents[step]) path.unshift(step);
    for (const step of path) {
      this.lists.get(this.run.parents[step])(step);
      this.drawn.get(step).open();
    }
    return this.mark(id);
  }

  mark(id) {
    this.node.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const line = this.drawn.get(id).node.querySelector(".row");
    line.setAttribute("aria-current", "true");
    return line;
  }

  drawList(container, parent, depth, mayOpen) {
    const ids = this.children.get(parent) ?? [];
    // Rows open by themselves only in short lists, which bounds what is drawn at first.
    const opens = mayOpen && ids.length <= 20;
    container.style.setProperty("--depth", depth);
    this.lists.set(
      parent,
      paged(container, ids, ROWS_AT_ONCE, (id) => this.drawRow(id, depth, opens)),
    );
  }

  drawRow(id, depth, mayOpen) {
    const row = this.run.rows[id];
    if (!row.details && !this.children.has(id)) {
      const node = element("div", "entry", element("div", "row", ...rowContent(row)));
      this.drawn.set(id, { node, open() {} });
      return node;
    }
    const line = element("summary", "row", ...rowContent(row));
    const node = element("details", "entry", line);
    const open = () => {
      if (node.lastChild === line) node.append(this.drawInside(id, depth));
      node.open = true;
    };
    line.addEventListener("click", (event) => {
      if (node.open) return;
      event.preventDefault();
      open();
      amendAddress(this.placeFor(id));
      this.mark(id);
      newestTurn(line)?.scrollIntoView({ block: "nearest" });
    });
    this.drawn.set(id, { node, open });
    if (row.is_open && mayOpen) open();
    return node;
  }

  drawInside(id, depth) {
    const { details, is_group } = this.run.rows[id];
    const drawPanel = () => panel(details, this.placeFor(id));
    const about = details && (is_group ? folded("about", "Details", drawPanel) : drawPanel());
    const inside = element("div", "inside", about);
    this.drawList(inside, id, depth + 1, this.drawn.size < 5 * ROWS_AT_ONCE);
    return inside;
  }
}

function rowContent(row) {
  const label = element(
    "span",
    "label",
    optional("kind", row.kind),
    element("span", row.tone === "quiet" ? "name quiet" : "name", row.name || "(unnamed)"),
    ...(row.chips ?? []).map(chip),
    optional("note", row.note),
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

function panelOf(line) {
  return line.parentElement.querySelector(":scope > .inside > .panel");
}

function newestTurn(line) {
  return panelOf(line)?.querySelector(".conversation > .turn:last-child");
}

// Shows the line and as much below it as fits. Of a conversation, the end matters most.
function scrollToRow(line) {
  (panelOf(line) ?? line).scrollIntoView({ block: "nearest" });
  line.scrollIntoView({ block: "nearest" });
  newestTurn(line)?.scrollIntoView({ block: "nearest" });
}

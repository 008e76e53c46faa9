// One run: the way back and on, what went wrong in it, and its timeline.

class RunScreen {
  // `filters` come along in every link, and decide which runs are the next and the previous.
  constructor(run, filters) {
    this.run = run;
    this.filters = filters;
    const placeFor = (row) => placeOf(run, row, filters);
    const cases = run.problems.map((problem) => ({ run, problem }));
    this.timeline = new Timeline(run, placeFor);
    this.node = element(
      "div",
      "",
      ...(hasManyRuns ? [this.navigation(), this.heading()] : []),
      problemList(cases, ({ problem }) => placeFor(problem.row)),
      section(
        "timeline",
        "Timeline",
        run.last_turn && link("aside", placeFor(run.last_turn), "Read the conversation"),
        digestHint(),
        finder(run, (row) => {
          amendAddress(placeFor(row));
          scrollToRow(this.timeline.reveal(row));
        }),
        this.timeline.node,
      ),
    );
  }

  navigation() {
    const { run, filters } = this;
    const runs = runsThatFit(filters);
    const position = runs.indexOf(run);
    const step = (by, text, key) => {
      const other = position < 0 ? null : runs[position + by];
      if (!other) return element("span", "button off", text);
      return shortcut(key, link("button", placeOf(other, firstRow(other, filters), filters), text));
    };
    const standing = share(position + 1, runs.length);
    const which = filters.like
      ? " with this failure"
      : addressOf(filters) === addressOf({ verdict: "problem" })
        ? " with problems"
        : runs.length < report.runs.length && " that match";
    return element(
      "nav",
      "",
      shortcut("Escape", link("button", filtersOf(filters), "← All runs")),
      element("span", "standing", ...(position < 0 ? [] : [standing, optional("which", which)])),
      step(-1, "Previous", "k"),
      step(1, "Next", "j"),
    );
  }

  heading() {
    const { name, chips, when, conversation, version, time, cost } = this.run;
    const title = element("div", "title", element("h1", "", name), ...chips.map(chip));
    const facts = [
      when,
      conversation && `conversation ${conversation}`,
      version && `version ${version}`,
      time,
      cost && `cost ${cost}`,
    ];
    return element("header", "", title, element("p", "", joined(...facts)));
  }

  // Coming from elsewhere, the page stays at its top if that already shows what is sought.
  arrive(row) {
    scrollTo(0, 0);
    if (row === undefined) return hasManyRuns && giveFocus(this.node.querySelector("h1"));
    const line = this.timeline.reveal(row);
    const entry = this.node.querySelector(`.problem[data-row="${row}"]`);
    const isOnScreen = (node) => node && node.getBoundingClientRect().bottom <= innerHeight;
    if (isOnScreen(entry?.querySelector(".diff, blockquote"))) {
      return giveFocus(isOnScreen(line) ? line : entry);
    }
    giveFocus(line);
    if (isOnScreen(newestTurn(line) ?? panelOf(line)?.querySelector(".diff") ?? line)) return;
    // The hint goes along, to be where the reader first meets a digest.
    const hint = this.node.querySelector(".hint");
    if (hint) panelOf(line)?.querySelector(".rest").before(hint);
    scrollToRow(line);
  }

  goTo(row) {
    const line = this.timeline.reveal(row);
    giveFocus(line);
    scrollToRow(line);
  }
}

function shortcut(key, node) {
  node.ariaKeyShortcuts = key;
  node.append(
    Object.assign(element("kbd", "", key === "Escape" ? "Esc" : key), { ariaHidden: true }),
  );
  return node;
}

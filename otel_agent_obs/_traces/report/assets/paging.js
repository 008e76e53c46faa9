// Draws a long list a page at a time. Returns a function that draws the page of one item.

function paged(container, items, size, draw) {
  const gaps = new Set();

  function addGap(from, to, before) {
    if (from >= to) return;
    const button = element("button", "more", `Show more (${(to - from).toLocaleString("en")})`);
    const gap = { from, to, button };
    button.addEventListener("click", () => {
      const first = fill(gap, from);
      giveFocus(first.querySelector(".row, .problem") ?? first);
    });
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

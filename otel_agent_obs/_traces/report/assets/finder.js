// Finds spans in a long run. The browser's own search cannot, since closed rows are not drawn.

const ROWS_WITHOUT_A_FINDER = 30;

// Enter calls `onFound` with the next row that has the words, and Shift+Enter the one before.
function finder(run, onFound) {
  if (run.rows.length <= ROWS_WITHOUT_A_FINDER) return null;
  const input = searchBox("Find a span", "Find a span, then press Enter");
  const status = Object.assign(element("span", "note"), { role: "status" });
  let found = [];
  let position = -1;
  input.addEventListener("input", () => {
    found = [...run.rows.keys()].filter((id) => input.value && mentions(run.rows[id], input.value));
    position = -1;
    status.textContent = input.value && count(found.length, "row");
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (!found.length) return;
    const next = event.shiftKey ? Math.max(position, 0) - 1 : position + 1;
    position = (next + found.length) % found.length;
    status.textContent = share(position + 1, found.length);
    onFound(found[position]);
  });
  return element("form", "finder", input, status);
}

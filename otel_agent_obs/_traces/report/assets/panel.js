// What an open row shows. What differed comes first.

function panel(details, place) {
  const { facts, turns, blocks, rest } = details;
  return element(
    "div",
    "panel",
    quote(details.quote),
    diff(details.diff),
    facts && pairs("facts", facts),
    turns && conversation(turns),
    blocks && pairs("blocks", blocks),
    folded("rest", "Attributes", () => pairs("", rest)),
    link("permalink", place, "Link to this span"),
  );
}

function digestHint() {
  if (!report.hint) return null;
  const parts = report.hint.split("`").map((text, n) => (n % 2 ? element("code", "", text) : text));
  return element("p", "hint", ...parts);
}

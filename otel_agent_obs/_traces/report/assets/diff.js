// Expected against read. The two stand one above the other, so that they align on any screen.

function diff(comparisons, most = Infinity) {
  if (!comparisons) return null;
  const valued = comparisons.filter(({ values }) => values.length);
  const bare = comparisons.filter(({ values }) => !values.length).map(({ field }) => field);
  const hidden = valued.length - most;
  return element(
    "div",
    "diff",
    ...valued.slice(0, most).map(comparison),
    hidden > 0 && element("div", "rest-of-diff", `and ${count(hidden, "more field")}`),
    bare.length &&
      element("div", "rest-of-diff", "differs: ", element("b", "field", bare.join(", "))),
  );
}

function comparison({ field, values }) {
  const lines = values.map(([label, pieces], position) => {
    const isFirstOfTwo = position === 0 && values.length > 1;
    const marked = pieces.map((text, n) => (n % 2 && text ? element("mark", "", text) : text));
    const value = element("span", isFirstOfTwo ? "value first" : "value", ...marked);
    return [element("span", "side", label), value];
  });
  return element(
    "div",
    "comparison",
    optional("field", field),
    element("div", "sides", ...lines.flat()),
  );
}

function quote(sentence) {
  return sentence ? element("blockquote", "", sentence) : null;
}

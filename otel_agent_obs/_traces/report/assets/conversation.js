// Turns, each with its speaker first. Older ones are folded away, to keep the newest in view.

const FEWEST_TURNS = 4;
const MOST_TURNS = 8;

function conversation(turns) {
  const request = turns.findLastIndex(({ speaker }) => speaker === "user");
  const start = Math.max(Math.min(request, turns.length - FEWEST_TURNS), turns.length - MOST_TURNS);
  const split = turns.length > FEWEST_TURNS + 1 ? Math.max(start, 0) : 0;
  const drawEarlier = () => element("div", "", ...turns.slice(0, split).map(turn));
  return element(
    "div",
    "conversation",
    split && folded("earlier", count(split, "earlier turn"), drawEarlier),
    ...turns.slice(split).map(turn),
  );
}

function turn({ speaker, parts }) {
  const node = element(
    "div",
    "turn",
    element("span", "speaker", speaker),
    element("div", "parts", ...parts.map(part)),
  );
  node.dataset.speaker = speaker;
  return node;
}

function part({ kind, text, tool, result, is_error }) {
  const [look, noun] = is_error ? ["result failed", "✗ error"] : ["result", "result"];
  if (kind === "call") {
    const answer = result === undefined ? null : captioned(look, noun, result);
    return element("div", "exchange", captioned("call", `calls ${tool ?? "a tool"}`, text), answer);
  }
  if (kind === "result") return captioned(look, tool ? `${noun} from ${tool}` : noun, text);
  return element("div", `said ${kind}`, text);
}

function captioned(className, caption, text) {
  return element("div", className, element("span", "caption", caption), element("pre", "", text));
}

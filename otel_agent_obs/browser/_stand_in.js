// Pages hide a checkbox or a radio button under a mark of their own, and a person clicks its label.
// Gives what to click in place of `field`, and how: nothing, if the field itself takes the click.
(field) => {
  const ACTIVE = "a[href], button, input, select, textarea";
  const click = (element, options) => ({ element, options });
  if (!field.matches("input[type=checkbox], input[type=radio], input[type=file]")) return click(null, {});

  field.scrollIntoViewIfNeeded?.();
  const { x, y, width, height } = field.getBoundingClientRect();
  const top = field.getRootNode().elementFromPoint(x + width / 2, y + height / 2);
  if (top === field) return click(null, {});

  for (const label of field.labels) {
    const box = label.getBoundingClientRect();
    if (!box.width || !box.height || !label.checkVisibility({ visibilityProperty: true })) continue;
    // "I accept the terms" may have a link in its middle.
    const links = [...label.querySelectorAll(ACTIVE)].filter((e) => e !== field).map((e) => e.getBoundingClientRect());
    const line = label.getClientRects()[0];
    const level = line.top + Math.min(line.height / 2, 12);
    const isFree = (at) => !links.some((b) => b.left <= at && at <= b.right && b.top <= level && level <= b.bottom);
    const at = [line.left + line.width / 2, line.left + 3, line.right - 3].find(isFree);
    if (at !== undefined) {
      return click(label, { position: { x: at - box.left - label.clientLeft, y: level - box.top - label.clientTop } });
    }
  }

  // With no label, a mark beside the field takes the click. Anything else on top is an overlay.
  const wrapper = field.parentElement;
  const isMark = wrapper?.contains(top) && wrapper.querySelectorAll(ACTIVE).length === 1 && wrapper !== document.body;
  return click(null, isMark ? { force: true } : {});
}

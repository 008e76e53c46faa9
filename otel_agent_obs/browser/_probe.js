// Runs in a frame, and reports what Playwright's accessibility snapshot leaves unsaid.
({ controlRoles, viewportOnly, markPrefix }, newMemory) => {
  if (!document.documentElement || (document.readyState === "loading" && !document.body)) return false;
  const memory = (window[Symbol.for("otel_agent_obs")] ??= newMemory(markPrefix));

  const NATIVE = "a[href], button, input, select, textarea, option, iframe, frame";
  const FIELD = "input, select, textarea";
  const NO_TEXT = "iframe, textarea, canvas, video, audio, noscript, script, style";
  const WHOLE_PAGE = "main, nav, form, h1";
  const MESSAGE = "[role=alert], [role=status], [role=log], output, [aria-live=polite], [aria-live=assertive]";
  // Pages make these controls transparent, and draw their own on top.
  const RESTYLED = "[type=checkbox], [type=radio], [type=file], [type=range], select";
  const HOLDS_VALUE = "[role=combobox], [role=listbox], [role=searchbox], [role=slider], [role=spinbutton], [role=textbox]";
  // What is inside these is part of them, unless it has a control's role of its own.
  const WHOLE = "a[href], button, select, summary, [role=checkbox], [role=radio], [role=switch], [role=link]";
  const ITEM = "li, [tabindex], [data-value]";
  const roles = new Set(controlRoles);

  // A form's fields shadow its properties, as <input name="children"> does. These look past them.
  const get = (node, property) => Reflect.get(Object.getPrototypeOf(node), property, node);
  const is = (element, selector) => Element.prototype.matches.call(element, selector);

  // --- The tree as it is drawn: through open shadow roots and slots ---

  const childrenOf = (element) => {
    const assigned = element.assignedNodes?.();
    if (assigned?.length) return assigned;
    if (is(element, "details:not([open])")) return element.querySelectorAll(":scope > summary");
    return is(element, NO_TEXT) ? [] : get(element.shadowRoot ?? element, "childNodes");
  };
  const parentOf = (element) => get(element, "parentElement") ?? get(element, "parentNode")?.host;
  const everywhere = (selector, root = document) => [
    ...root.querySelectorAll(selector),
    ...[...root.querySelectorAll("*")].flatMap((e) => (e.shadowRoot ? everywhere(selector, e.shadowRoot) : [])),
  ];
  const boxOf = (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return [x, y, width, height].map(Math.round);
  };
  const isDrawn = (element) => {
    const { width, height } = element.getBoundingClientRect();
    return width > 0 && height > 0 && element.checkVisibility({ visibilityProperty: true });
  };
  const breaksLine = (element, style) => element.localName === "br" || !/^(inline|contents)$/.test(style.display);

  // Never includes what a field holds.
  const textOf = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || is(node, FIELD)) return "";
    const style = getComputedStyle(node);
    if (style.display === "none" || style.visibility !== "visible") return "";
    const text = node.localName === "img" ? node.alt : [...childrenOf(node)].map(textOf).join("");
    return breaksLine(node, style) ? ` ${text} ` : text;
  };

  // --- Passwords, and the elements whose accessible name may quote one ---

  const isPassword = (field) =>
    field.type === "password" ||
    /-password\b/i.test(field.getAttribute("autocomplete")) ||
    /disc|circle|square/.test(getComputedStyle(field).webkitTextSecurity);
  const passwordFields = () => {
    const fields = everywhere("input, textarea");
    for (const test of [isPassword, memory.wasPassword]) fields.filter(test).forEach((field) => memory.passwords.add(field));
    return fields.filter((field) => memory.passwords.has(field));
  };
  const referenced = (element, attribute) =>
    (element.getAttribute(attribute)?.split(/\s+/) ?? [])
      .map((id) => element.getRootNode().getElementById(id))
      .filter(Boolean);
  const labelledBy = (element) => element.ariaLabelledByElements ?? referenced(element, "aria-labelledby");

  const passwords = new Set(passwordFields());
  const quoting = new Set();
  const spread = (element) => {
    for (; element && !quoting.has(element); element = element.assignedSlot ?? parentOf(element)) {
      quoting.add(element);
      if (element.localName === "label") spread(element.control);
    }
  };
  passwords.forEach(spread);
  const borrowers = passwords.size ? everywhere("[aria-labelledby], [aria-owns]") : [];
  for (let size = 0; size !== quoting.size; ) {
    size = quoting.size;
    borrowers.filter((e) => [...labelledBy(e), ...referenced(e, "aria-owns")].some((s) => quoting.has(s))).forEach(spread);
  }

  // An element's own `labels` searches the whole document each time.
  const findLabels = () => Map.groupBy(everywhere("label"), (label) => label.control);
  let labels = findLabels();

  // The name of an element that may quote a password, or of a control that the snapshot lacks.
  const plainName = (element) =>
    [
      () => labelledBy(element).map((label) => textOf(label) || label.textContent).join(" "),
      () => element.getAttribute("aria-label"),
      () => (labels.get(element) ?? []).map(textOf).join(" "),
      () => (is(element, "[type=submit], [type=button], [type=reset]") ? element.getAttribute("value") : ""),
      () => (element.isContentEditable || is(element, HOLDS_VALUE) ? "" : textOf(element)),
      () => element.getAttribute("title"),
      () => element.getAttribute("placeholder") ?? element.getAttribute("aria-placeholder"),
    ].reduce((name, source) => name || source()?.trim() || "", "");

  // Changes when the accessible name does. It is only ever compared with itself.
  const wordingOf = (element) => {
    const icons = element.firstElementChild && !is(element, `${FIELD}, ${HOLDS_VALUE}, [contenteditable]`);
    const parts = icons ? [...element.querySelectorAll("[aria-label], [title], title")] : [];
    const words = parts.map((part) => part.ariaLabel ?? part.getAttribute("title") ?? part.textContent);
    return [plainName(element), element.getAttribute("alt"), ...words].join(" ").replace(/\s+/g, " ");
  };

  // --- Controls ---

  const isEditor = (element) => element.isContentEditable && !parentOf(element)?.isContentEditable;
  const valueOf = (element) => {
    if (passwords.has(element) || element.localName === "select") return null;
    if (element.type === "file") return [...element.files].map((file) => file.name).join(", ");
    if (is(element, "[type=checkbox], [type=radio], [type=submit], [type=button], [type=reset], [type=image]")) return null;
    if (is(element, FIELD)) return element.value;
    if (isEditor(element)) return element.innerText.trim();
    return element.getAttribute("aria-valuetext") ?? element.getAttribute("aria-valuenow");
  };

  // A cursor is inherited, so inside a clickable box only a rule for the element itself tells.
  const pointerRules = (rules) =>
    [...rules].flatMap((rule) => [
      ...(rule.style?.cursor === "pointer" && !/\*\s*(,|$)/.test(rule.selectorText) ? [rule.selectorText] : []),
      ...pointerRules(rule.cssRules ?? []),
    ]);
  const pointerSelectors = new Map();  // by document or shadow root
  const readable = (sheet) => {
    try {
      return sheet.cssRules;
    } catch {
      return [];  // It is from another origin.
    }
  };
  const hasOwnPointer = (element) => {
    const root = element.getRootNode();
    if (!pointerSelectors.has(root)) {
      const selectors = [...root.styleSheets, ...root.adoptedStyleSheets].map(readable).flatMap(pointerRules);
      pointerSelectors.set(root, `:is(${selectors.filter(Boolean).join()})`);
    }
    return get(element, "style")?.cursor === "pointer" || is(element, `${ITEM}, ${pointerSelectors.get(root)}`);
  };

  // The role and states of a control that has no control's role in the snapshot.
  const unlisted = (element, style, above) => {
    if (is(element, "details > summary")) return ["button", element.parentElement.open && "expanded"];
    if (isEditor(element)) return ["textbox"];
    if (is(element, "[role=gridcell][tabindex]")) return ["gridcell", element.ariaSelected === "true" && "selected"];
    if (element.localName === "label" && element.control) {
      const { type, checked, disabled } = element.control;
      if (isDrawn(element.control) || !["checkbox", "radio", "file"].includes(type)) return null;
      return [type === "file" ? "button" : type, checked && "checked", disabled && "disabled"];
    }
    if (is(element, "video[controls], audio[controls]")) return ["clickable"];
    if (above.inWhole || is(element, "html, body")) return null;
    const pointer = style.cursor === "pointer" && element.localName !== "label";
    if (style.cursor === "pointer" && !above.pointer && !above.inControl) return ["clickable"];
    if (pointer && plainName(element) && hasOwnPointer(element)) return ["clickable"];
    // A handler around a whole application only passes on the clicks within it.
    return get(element, "onclick") && !element.querySelector(WHOLE_PAGE) ? ["clickable"] : null;
  };

  const elements = [];
  const controls = [];
  const wordings = new Map();
  // Returns whether it is a control with a role, and not just a clickable box.
  const addControl = (element, style, above, hidden) => {
    const role = get(element, "role")?.trim().split(/\s+/)[0];
    const native = is(element, NATIVE);
    const implicit = !role || role === "none" || role === "presentation" || is(element, "input, iframe");
    const listed = roles.has(role) || (native && implicit);
    const own = listed ? null : native ? ["clickable"] : unlisted(element, style, above);
    if (!(listed || own) || !isDrawn(element)) return false;
    elements.push(element);
    wordings.set(element, wordingOf(element));
    controls.push({
      box: boxOf(element),
      hidden,
      role: own?.[0],
      states: own?.slice(1).filter(Boolean) ?? (passwords.has(element) ? ["password", ...(element.value ? ["filled"] : [])] : []),
      name: own || quoting.has(element) ? plainName(element) : null,
      text: element.firstElementChild || element.shadowRoot ? textOf(element) : "",
      value: valueOf(element),
      // The snapshot gives no ref to an element that ignores the mouse, as disabled buttons often do.
      selector: !hidden && (own || style.pointerEvents === "none") ? memory.selectorOf(element) : null,
    });
    return own?.[0] !== "clickable";
  };

  // --- Text, a line to a block. A line of nothing but controls is in the numbered list already. ---

  const messages = [];
  const lines = { dialog: [], main: [], other: [] };
  let line = "";
  let region = null;
  const endLine = () => {
    if (region) lines[region].push(line);
    [line, region] = ["", null];
  };
  const addText = (node, above) => {
    if (above.unseen || above.invisible || above.message) return;
    if (viewportOnly) {
      const range = new Range();
      range.selectNode(node);
      const { top, bottom, left, right } = range.getBoundingClientRect();
      if (bottom < 0 || right < 0 || top > innerHeight || left > innerWidth) return;
    }
    line += node.data;
    if (!above.inWords && /[\p{L}\p{N}]/u.test(node.data)) region = above.region;
  };

  // --- The walk ---

  const modal = everywhere("dialog:modal").filter((dialog, _, all) => all.length === 1 || is(dialog, ":focus-within")).at(-1);
  const isCollapsed = (element, style) =>
    !/^(inline|contents)$/.test(style.display) &&
    !is(element, "html, body") &&
    ((style.overflowY !== "visible" && !element.clientHeight) || (style.overflowX !== "visible" && !element.clientWidth));
  // Whether an element lies where no scrolling can bring it into view.
  const isOffPage = (element, style, pinned) => {
    const { left, top, right, bottom, width, height } = element.getBoundingClientRect();
    if (!width || !height || is(element, RESTYLED)) return false;
    if (pinned) return right <= 0 || bottom <= 0 || left >= innerWidth || top >= innerHeight;
    return bottom + scrollY <= 0 || (right + scrollX <= 0 && style.direction === "ltr");
  };

  const visit = (node, above) => {
    if (node.nodeType === Node.TEXT_NODE) return addText(node, above);
    if (node.nodeType !== Node.ELEMENT_NODE) return;
    const style = getComputedStyle(node);
    if (style.display === "none") return;

    const floats = style.position === "absolute" || style.position === "fixed";
    const here = { ...above, pointer: style.cursor === "pointer", invisible: style.visibility !== "visible" };
    here.unusable = (above.unusable && node !== modal) || get(node, "inert") || node.ariaHidden === "true";
    here.faded ||= style.opacity === "0" && !is(node, RESTYLED);
    const pinned = style.position === "fixed" && !node.offsetParent;
    if (floats) here.offPage = (pinned || !above.scrolled) && isOffPage(node, style, pinned);
    here.scrolled ||= style.overflow !== "visible" && !is(node, "html") && !!(node.scrollTop || node.scrollLeft);
    here.collapsed = (above.collapsed && !floats) || isCollapsed(node, style);
    here.unseen = here.faded || here.offPage || here.collapsed;

    const isControl = addControl(node, style, above, here.unseen || here.unusable);
    here.inControl ||= isControl;
    here.inWhole ||= is(node, WHOLE) || node.isContentEditable || (node.localName === "label" && !!node.control);
    here.inWords ||= is(node, "a[href], button, select, [role=button], [role=link]") || !!get(node, "control");
    if (is(node, "dialog, [role=dialog], [role=alertdialog]")) here.region = "dialog";
    else if (is(node, "main, [role=main]")) here.region = "main";

    if (!here.unseen && is(node, MESSAGE) && (node.role || !node.querySelector(WHOLE_PAGE))) {
      const kind = is(node, "[role=alert], [aria-live=assertive]") ? "alert" : "status";
      if (!above.message || (kind === "alert" && above.message === "status")) {
        messages.push([kind, textOf(node)]);
        here.message = kind;
      }
    }

    const block = breaksLine(node, style);
    const gap = () => (/^(inline-|table-cell)/.test(style.display) ? (line += " ") : endLine());
    if (block) gap();
    for (const child of childrenOf(node)) visit(child, here);
    if (block) gap();
  };
  visit(document.documentElement, { unusable: !!modal, region: "other", faded: false, offPage: false });
  endLine();
  elements.filter((_, index) => controls[index].selector).forEach(memory.mark);

  const secrets = [...memory.passwords].map((field) => field.value);
  const hasMoved = (element, index) => String(boxOf(element)) !== String(controls[index].box);

  return {
    // Called after the snapshot, so that it can tell what changed meanwhile.
    report() {
      const moved = elements.flatMap((element, index) => (hasMoved(element, index) ? [index] : []));
      const now = passwordFields();
      const report = {
        title: document.title,
        loading: document.readyState === "loading",
        viewport: [0, 0, innerWidth, innerHeight],
        controls,
        moved,
        messages,
        lines: [...lines.dialog, ...lines.main, ...lines.other],
        passwords: [...secrets, ...now.map((field) => field.value)],
        password_names: now.map((field) => field.name),
        passwords_located: now.every((field) => passwords.has(field)),
      };
      // The replacer undoes any toJSON that the page's libraries have put on arrays.
      return JSON.stringify(report, function (key) {
        return this[key];
      });
    },
    size: document.querySelectorAll("*").length + controls.length,
    memory,
    // Marks the element again, because a page that patches its DOM may have taken the mark off.
    element(index) {
      if (elements[index].isConnected) memory.mark(elements[index]);
      return elements[index];
    },
    // Null for a control that only the snapshot knows.
    hasItsName(element) {
      labels = findLabels();
      return wordings.has(element) ? element.isConnected && wordings.get(element) === wordingOf(element) : null;
    },
  };
}

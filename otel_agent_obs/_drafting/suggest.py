"""Drafts checks from a list of tools alone. Only those that are sure stay in force."""

from collections.abc import Iterator, Sequence

from otel_agent_obs._drafting import printing
from otel_agent_obs._drafting.filling import Fill, is_origin
from otel_agent_obs._drafting.meaning import Meaning, is_identifier, meanings
from otel_agent_obs._drafting.pairing import Pair, pair_up
from otel_agent_obs._drafting.printing import Brackets, ModuleEntry, literal
from otel_agent_obs._drafting.tool_lists import Tool
from otel_agent_obs._drafting.vocabulary import Act, is_plural, stem

_DOCSTRING = """Checks drafted by `otel-agent-obs suggest`, from the tools' names alone.

Read each one, and edit it. A check that may raise false alarms is commented out.
With a sandbox for the tools, `otel-agent-obs learn` finds checks by trying them.
"""
_MISSING = r'''
def missing(thing, key=None):
    """Tells a read's error that says that this very thing is not there.

    `key` names the argument that identifies the thing. Fit the patterns to your tools,
    but keep out errors such as "API key not found", or an outage will earn a tick.
    """

    def says_so(error, /, **arguments):
        if isinstance(error, KeyError):
            return key in arguments and error.args == (arguments[key],)
        name = re.escape(str(arguments[key])) if key in arguments else r"\S*\d\S*"
        name = rf"(\S*[/'\"#`])?{name}(?![\w-])['\"`]*"
        noun = rf"({thing}|{thing.split()[-1]})s?( with \w+| id| named)?"
        it = rf"(the )?({noun}(:? {name})?|{name})"
        absent = r"(was |is )?(not found|does ?n.?t exist)"
        patterns = [
            rf"(^|[:.] |['\"]){it} {absent}(?!: (?!{name}))",
            rf"\b(no such|no|unknown|find) {it}( found\b| with |\W*$)",
            rf"(no such file or directory|404 .*not found)\W+(\w+\W+){{0,2}}{name}",
        ]
        text = str(error)[:1000]
        return any(re.search(each, text, re.IGNORECASE) for each in patterns)

    return says_so
'''
_DECLINED = '''
def declined(result):
    """Whether the tool says that it did nothing. A time-out must not match."""
    return bool(re.search(DECLINED, str(result)))
'''
_GONE = r'''
def differs(state, before):
    return state != before


def gone(thing):
    """Tells that the read now raises, or answers, that the thing is not there."""

    def is_absent(state):
        is_error = %s
        return state in (None, {"result": None}) or (is_error and missing(thing)(state))

    return lambda state, before: is_absent(state) and not is_absent(before)
'''
_LOOKS_LIKE_AN_ERROR = r'bool(re.match(r"\W*error", str(state), re.IGNORECASE))'
_DRY_RUN_NAMES = frozenset({"dryRun", "dry_run"})
_UNLESS_DRY_RUN = """
def unless_dry_run(check):
    def chosen(dryRun=False, dry_run=False):
        return obs.READ_ONLY if True in (dryRun, dry_run) else check

    return obs.choose(chosen)
"""
_REPLACEMENTS = '''
def replacements(edits):
    """Each edit's old and new text, from keys that differ only by those two words."""
    return [
        (edit[key], edit[new])
        for edit in edits
        if isinstance(edit, dict)
        for key in edit
        if (new := key.replace("old", "new").replace("Old", "New")) != key
        if new in edit
    ]
'''


def suggested_module(tools: Sequence[Tool], declined: str | None = None) -> str:
    """The module's source. `declined` is a regular expression for a result that says no."""
    known = meanings(tools)
    paired = pair_up(known)
    pairs = sorted((pair for _, pair in paired if pair), key=lambda pair: bool(pair.doubt))
    declined = declined if pairs else None
    entries = [_entry(pair, can_decline=declined is not None) for pair in pairs]
    entries += _unpaired([write for write, pair in paired if not pair])

    # Only what the checks use, since a linter objects to an idle import.
    helpers = [_MISSING] if any(pair.sources for pair in pairs) else []
    helpers += [_DECLINED] if declined is not None else []
    imports = ["re"] if helpers else []
    if any(map(_deletes, pairs)):
        helpers.append(_GONE % (_LOOKS_LIKE_AN_ERROR if declined is None else "declined(state)"))
    if any(len(pair.replacement) == 1 for pair in pairs):
        helpers.append(_REPLACEMENTS)
    if any(_DRY_RUN_NAMES.intersection(pair.rest) for pair in pairs):
        helpers.append(_UNLESS_DRY_RUN)
    return printing.module(
        _DOCSTRING,
        entries,
        [tool.tool.name for tool in known if tool.reads],
        imports=imports,
        constants=[] if declined is None else [f"DECLINED = {literal(declined)}"],
        functions=helpers,
    )


def _entry(pair: Pair, can_decline: bool) -> ModuleEntry:
    expectation, remark = _expectation(pair)
    name = literal(pair.read.label or pair.write.label or "state")
    read = Brackets("read=obs.read_tool(", _read_arguments(pair))
    declined = ["declined=declined"] if can_decline else []
    check = Brackets("obs.check(", [name, read, *expectation, *declined], always_split=True)
    if _DRY_RUN_NAMES.intersection(pair.rest):
        check = Brackets("unless_dry_run(", [check])
    if pair.doubt:
        remark = f"Unsure: {pair.doubt}."
    elif pair.is_search:
        remark = f"{remark} A search may lag behind a write; if so, add wait=.".lstrip()
    return ModuleEntry(remark, pair.write.tool.name, check, in_force=not pair.doubt)


def _unpaired(writes: Sequence[Meaning]) -> Iterator[ModuleEntry]:
    for opening, acts in (
        ("No read found for", set(Act) - {Act.UNKNOWN}),
        ("Add to read_only if it changes nothing:", {Act.UNKNOWN}),
    ):
        if names := [write.tool.name for write in writes if write.act in acts]:
            yield ModuleEntry(f"{opening} {', '.join(names)}.")


# --- What to expect ---


def _expectation(pair: Pair) -> tuple[list[str | Brackets], str]:
    """The check's keywords that say what it expects, and a remark for the reader."""
    if len(pair.replacement) == 2:
        return [Brackets("expect=obs.replaces(", [*map(literal, pair.replacement)])], ""
    if pair.replacement:
        [edits] = pair.replacement
        return [Brackets("expect=obs.replaces(", [f"lambda {edits}: replacements({edits})"])], ""
    if _appends(pair):
        return [f"expect=obs.appends({literal(pair.rest[0])})"], ""
    if _deletes(pair):  # Many tools still show what was deleted, with a mark on it.
        return ["expect=differs", f"sure=gone({_thing(pair)})"], ""
    if pair.rest and _arguments_mislead(pair):
        ignored = Brackets("ignore=[", [*map(literal, pair.rest)], "]")
        remark = "The arguments are not new values, so this only looks for a change."
        return ["expect=obs.reflects()", ignored], remark
    return ["expect=obs.reflects()"], ""


def _appends(pair: Pair) -> bool:
    """Whether the write only adds one text to what the read fetches."""
    rest = [p for p in pair.write.tool.parameters if p.name in pair.rest]
    is_one_text = len(rest) == 1 and rest[0].always_given and rest[0].types == {"string"}
    # `append_row` adds a part, and `append_to_file` adds to the thing itself.
    is_whole = pair.write.nouns <= pair.read.nouns
    is_one_thing = pair.read.act is Act.GET and not pair.read.plural
    return pair.write.verb == "append" and is_one_thing and is_one_text and is_whole


def _deletes(pair: Pair) -> bool:
    """Whether the read fetches exactly the thing that the write deletes."""
    write, read = pair.write, pair.read
    is_same = read.head == write.head and not write.place and not read.nouns - write.nouns
    narrows = any(p.always_given and p.name in pair.rest for p in write.tool.parameters)
    return write.act is Act.DELETE and is_same and pair.is_single and not narrows


def _arguments_mislead(pair: Pair) -> bool:
    """Whether a field that equals its argument may be wrong, or one that differs may be right."""
    write = pair.write
    if write.act is Act.ADJUST:
        return write.verb not in pair.read.nouns  # A refund's amount is not the order's.
    if write.act is Act.ISSUE:
        return any(map(is_origin, pair.sources))  # The payer's books show a negative amount.
    if write.act is Act.CHANGE:  # `cancel_order(order_id)`, looked for in a list of orders
        is_listed = pair.read.plural and not pair.is_single and len(pair.rest) == 1
        return is_listed and is_identifier(pair.rest[0])
    if write.act is Act.ADD or write.verb == "insert":
        # A field that equals what was added has lost what it had. Only a new item is proof.
        adds_many = any("array" in p.types for p in write.tool.parameters)
        return write.verb == "append" or adds_many or pair.is_single or not pair.read.plural
    if write.act is Act.MOVE:
        return write.verb != stem("move")  # A copy has an id of its own.
    return write.act in (Act.REMOVE, Act.DELETE)


# --- How to read ---


def _read_arguments(pair: Pair) -> list[str | Brackets]:
    names = [literal(fill.parameter) for fill in pair.fills if fill.source == fill.parameter]
    keywords = [_keyword(fill) for fill in pair.fills if fill.source != fill.parameter]
    arguments: list[str | Brackets] = [literal(pair.read.tool.name), *names, *keywords]
    if pair.sources:
        # In `get_issue(owner, repo, number)`, the last of the keys names the thing itself.
        key = [literal(name) for name in pair.required[-1:]]
        arguments.append(Brackets("absent=missing(", [_thing(pair), *key]))
    return arguments


def _keyword(fill: Fill) -> str:
    if fill.source:
        return f"{fill.parameter}=lambda {fill.source}: {fill.source}"
    return f"{fill.parameter}={None if fill.choice is None else literal(fill.choice)}"


def _thing(pair: Pair) -> str:
    """What an error would call the thing that is read. It has only letters, digits and spaces."""
    label = pair.read.label or pair.write.label or "item"
    return literal(label[:-1] if is_plural(label) else label)

"""A check that `learn` considers: a place, a fact about it, and the code that they come to."""

import builtins
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from otel_agent_obs._drafting.facts import Fact, Strength, Term, equals, facts_at
from otel_agent_obs._drafting.json_values import Keys
from otel_agent_obs._drafting.places import Place, Write, can_be_taken, picking_code, places_of
from otel_agent_obs._drafting.printing import (
    Brackets,
    constant,
    is_python_name,
    keyword_argument,
    lines,
    literal,
)
from otel_agent_obs._drafting.refusals import wording_of
from otel_agent_obs._drafting.sandboxes import Response
from otel_agent_obs._drafting.trials import Effect
from otel_agent_obs._drafting.vocabulary import words
from otel_agent_obs._toolsets.results import ToolResult

# The functions that a printed check may call. The module gets those that it uses.
HELPERS = {
    "changed": """
def changed(state, before):
    return state != before
""",
    "find": '''
def find(items, field, value):
    """The item whose field has this value, or None."""
    return next((item for item in items or () if item.get(field) == value), None)
''',
    "gained": '''
def gained(state, before, value):
    """How many more times a list or a text has the value than it had before."""
    return (state.count(value) if state else 0) - (before.count(value) if before else 0)
''',
    "gained_line": '''
def gained_line(text, before, line):
    """Whether the text has this whole line once more than it had before."""
    return text.splitlines().count(line) == (before or "").splitlines().count(line) + 1
''',
    "is_close": """
def is_close(number, expected):
    return math.isclose(number, expected, rel_tol=1e-12, abs_tol=1e-6)
""",
    "says": '''
def says(*patterns):
    """Knows a result or an error by its wording. A time-out must match no pattern."""
    return lambda answer: any(re.search(pattern, str(answer)) for pattern in patterns)
''',
}
MODULES = ("json", "math", "re")

_TAKEN = {*HELPERS, *MODULES, "obs", "declined", "before", "each", *dir(builtins)}


@dataclass(frozen=True, slots=True)
class Draft:
    place: Place
    fact: Fact
    name: str
    state: str  # the code's name for the place
    read: Brackets
    locate: str | None

    def code(self, declined: str | None, sure: Sequence[Term] | None) -> Brackets:
        """`sure` are further conditions for a ✓. With None, the check never gives one."""
        fact, expect = self.fact, self.fact.expect
        parts: list[str | Brackets | None] = [literal(self.name), self.read, self.locate]
        if isinstance(expect, Brackets):
            parts.append(Brackets(f"expect={expect.opening}", expect.items))
        else:
            parts.append(self._function("expect", [expect]) if expect else "expect=changed")
        if sure is None or fact.strength is Strength.CHANGE:
            parts.append("sure=False")
        elif sure or fact.terms:
            equal = [equals(f"{self.state}[{literal(k)}]", v) for k, v in fact.constants.items()]
            parts.append(self._function("sure", [*equal, *fact.terms, *sure]))
        elif fact.constants:
            constants = [keyword_argument(k, constant(v)) for k, v in fact.constants.items()]
            parts.append(Brackets("sure=obs.has(", constants))
        return Brackets("obs.check(", list(filter(None, [*parts, declined])), always_split=True)

    def _function(self, role: str, terms: Sequence[Term]) -> Brackets:
        taken = dict.fromkeys([self.state, *(name for term in terms for name in term.takes)])
        return _lambda(taken, [term.code for term in terms], f"{role}=")


def _lambda(takes: Iterable[str], terms: Sequence[str], keyword: str = "") -> Brackets:
    return Brackets(f"{keyword}lambda {', '.join(takes)}: ", terms, "", joined_by="and")


def drafts_for(write: Write, labels: Mapping[str, str]) -> Iterator[Draft]:
    """`labels` has the thing that each read tool shows."""
    taken = _TAKEN | {*write.passed, *(parameter.name for parameter in write.tool.parameters)}
    for place in places_of(write):
        whole = labels[place.lookup.tool]
        name = next((pick.field for pick in place.picks[::-1] if not pick.argument), None) or whole
        state = _variable(name, taken)
        if read := _read(place, write, _variable(whole, taken)):
            for fact in facts_at(place, write, state):
                yield Draft(place, fact, " ".join(words(name)) or name, state, *read)


def _variable(label: str, taken: set[str]) -> str:
    names = [*words(label)[-1:], "state", "found"]
    usable = (n for n in names if is_python_name(n) and len(n) > 1 and n not in taken)
    return next(usable, "_state")


def _read(place: Place, write: Write, state: str) -> tuple[Brackets, str | None] | None:
    """The code for `read`, and for `locate`. None if a name cannot be written in Python."""
    lookup, names, keywords, located = place.lookup, [], [], []
    for parameter, origin in lookup.fills:
        if origin.kind == "result":
            result = _result_code(write.rehearsals[0].right[0].seen.response)
            located.append(f"{literal(parameter)}: {result}{_subscripts(origin.keys)}")
        if origin.kind == "result" or origin.keys == (parameter,):
            names.append(literal(parameter))
        elif parameter == "absent" or (origin.keys and not can_be_taken(origin.keys[0])):
            return None
        elif origin.keys:
            function = f"lambda {origin.keys[0]}: {origin.keys[0]}{_subscripts(origin.keys[1:])}"
            keywords.append(keyword_argument(parameter, function))
        else:
            keywords.append(keyword_argument(parameter, constant(origin.value({}, None))))

    items: list[str | Brackets] = [literal(lookup.tool), *names, *keywords]
    read = Brackets("read=obs.read_tool(", [*items, *_absent(place, write.effects)])
    if place.picks:
        taken = dict.fromkeys([state, *(pick.argument for pick in place.picks if pick.argument)])
        may_lack = any(None in (change.before, change.after) for change in place.changes)
        read = read.then(_lambda(taken, [picking_code(place, state, may_lack)]))
    return read, f"locate=lambda result: {{{', '.join(located)}}}" if located else None


def _subscripts(keys: Keys) -> str:
    return "".join(f"[{literal(key)}]" for key in keys)


def _result_code(response: Response) -> str:
    if isinstance(response.result, ToolResult) and response.result.structured_content is not None:
        return "result.structured_content"
    return "json.loads(result)" if isinstance(response.result, str) else "result"


def _absent(place: Place, effects: Sequence[Effect]) -> list[str | Brackets]:
    """How the read failed on one side of a write, while on the other side it answered."""
    wordings, kinds = set(), set()
    for effect in effects:
        views = [
            side[place.lookup] for side in (effect.before, effect.after) if place.lookup in side
        ]
        failed = [(request, response) for request, response in views if response.error]
        for request, response in failed if len(failed) < len(views) else ():
            wordings.add(wording_of(response, request))
            kinds.add(type(response.error))
    if wordings and all(wordings):
        return [Brackets("absent=says(", [*map(literal, sorted(wordings))])]
    if kinds == {KeyError}:  # Its text is the key alone, which a failure in the tool would not be.
        return ["absent=lambda error, **asked: str(error) in map(repr, asked.values())"]
    return []


def refusal_patterns(writes: Sequence[Write]) -> list[str]:
    """The wording of each refusal that a tool returned. Any other error may be a time-out."""
    returned = (each for write in writes for each in write.refusals if not each.response.raised)
    accepted = {str(effect.response.result) for write in writes for effect in write.effects}
    wordings = sorted({wording_of(each.response, each.arguments) for each in returned})
    return [each for each in wordings if not any(re.search(each, text) for text in accepted)]


def declined_source(patterns: Sequence[str]) -> str:
    says = Brackets("declined = says(", [*map(literal, patterns)])
    return "\n".join(["# How the tools say that they did nothing.", *lines(says)])


def declined_code(write: Write, has_patterns: bool) -> str | None:
    """Of exceptions, only those count as a no by which Python itself rejects a value."""
    kinds = {type(each.response.raised) for each in write.refusals}
    names = sorted(kind.__name__ for kind in kinds & {KeyError, LookupError, ValueError})
    if names and not (has_patterns and type(None) in kinds):
        return f"declined=({', '.join(names)})" if len(names) > 1 else f"declined={names[0]}"
    return "declined=declined" if has_patterns else None

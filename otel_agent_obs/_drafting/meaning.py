"""What a tool's name says: whether it reads or writes, and which thing."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from otel_agent_obs._drafting import vocabulary as english
from otel_agent_obs._drafting.tool_lists import Tool
from otel_agent_obs._drafting.vocabulary import READS, VERBS, Act, stem, words


@dataclass(frozen=True, slots=True)
class Meaning:
    """`slack_add_user_to_channel` has a prefix, a verb, a thing and a place, each as stems."""

    tool: Tool
    act: Act
    prefix: frozenset[str]
    verb: str
    thing: tuple[str, ...]
    place: tuple[str, ...]
    plural: bool
    label: str  # the thing and its place, as the name spells them

    @property
    def reads(self) -> bool:
        return self.act in READS

    @property
    def head(self) -> str:
        """The noun that the others qualify: "event" in `create_calendar_event`."""
        return self.thing[-1] if self.thing else ""

    @property
    def nouns(self) -> frozenset[str]:
        return frozenset(self.thing + self.place)


def reads_among(tools: Sequence[Tool]) -> list[Tool]:
    """The tools that change nothing, by their annotations, or else by their names."""
    return [meaning.tool for meaning in meanings(tools) if meaning.reads]


def meanings(tools: Sequence[Tool]) -> list[Meaning]:
    """A name is read beside the others, which show where the verb stands and what is a prefix."""
    names = [_without_method(words(tool.name)) for tool in tools]
    verb_last = _plain_verbs(name[-1:] for name in names) > _plain_verbs(n[:1] for n in names)
    openings = Counter(name[0] for name in names if name)
    verbs = [_verb_of(name, verb_last, openings) for name in names]
    prefixes = {tuple(name[:at]) for name, at in zip(names, verbs, strict=True) if at}
    return [_meaning(*each, prefixes) for each in zip(tools, names, verbs, strict=True)]


@functools.lru_cache(maxsize=4096)
def nouns_of(name: str) -> frozenset[str]:
    """What a parameter is about: "order" for `order_id`, and nothing for `id`."""
    return frozenset(map(stem, words(name))) - english.IDENTIFIERS - english.FILLER


def is_identifier(name: str) -> bool:
    return any(stem(word) in english.IDENTIFIERS for word in words(name)[-1:])


def _without_method(name: list[str]) -> list[str]:
    """FastAPI names an operation for its function, its path and its method."""
    is_operation = len(name) > 3 and name[0] in VERBS and name[-1] in english.HTTP_METHODS
    return name[:-1] if is_operation and stem(name[-2]) in {"id", *map(stem, name[:-2])} else name


def _plain_verbs(ends: Iterable[list[str]]) -> int:
    return sum(not english.PLAIN_VERBS.isdisjoint(end) for end in ends)


def _verb_of(name: list[str], verb_last: bool, openings: Counter[str]) -> int | None:
    verbs = [at for at, word in enumerate(name) if word in VERBS]
    # In `track_order`, "track" is an unknown verb, since a prefix would open other names too.
    if verbs and verbs[0] and openings[name[0]] == 1 and name[0] not in english.DOING:
        verbs = [at for at in verbs if name[at] not in english.OFTEN_NOUNS]
    if not verbs:
        return None
    # As in `get_or_create_user`, and `search_and_replace`.
    joined = (at for at in verbs if at and name[at - 1] in english.CONJUNCTIONS)
    if VERBS[name[verbs[0]]] in READS:
        if second := next((at for at in joined if VERBS[name[at]] not in READS), None):
            return second
        if verbs[0] == 0 and not verb_last:
            return 0
    plain = [at for at in verbs if name[at] in english.PLAIN_VERBS]
    if plain:
        return plain[0]
    # `order_list` is a listing. `share_list` is one only where other tools have their verb last.
    ends_in_a_read = name[verbs[0]] in english.OFTEN_NOUNS and VERBS.get(name[-1]) in READS
    return verbs[-1] if verb_last or ends_in_a_read else verbs[0]


def _meaning(
    tool: Tool, name: list[str], at: int | None, prefixes: Collection[tuple[str, ...]]
) -> Meaning:
    if at is None:
        cut = max((end for end in range(len(name) + 1) if tuple(name[:end]) in prefixes), default=0)
        prefix, verb, rest = name[:cut], "", name[cut:]
    else:
        prefix, verb, rest = name[:at], name[at], name[at + 1 :]
    act = _act(tool, verb, name)
    if act in READS and verb and VERBS[verb] not in READS:  # `git_log` names what it shows.
        verb, rest = "", [verb, *rest]
    thing, place = _split(rest)
    if not thing and not place:  # `orders_list`
        thing = _split(prefix[-1:])[0]
    return Meaning(
        tool,
        act,
        prefix=frozenset(map(stem, prefix)) - english.FILLER,
        verb=stem(verb),
        thing=tuple(map(stem, thing)),
        place=tuple(map(stem, place)),
        plural=any(map(english.is_plural, thing[-1:])),
        label=" ".join(place + thing),
    )


def _split(rest: list[str]) -> tuple[list[str], list[str]]:
    at = next((at for at, word in enumerate(rest) if word in english.PREPOSITIONS), len(rest))
    # What follows "by" is how the thing is found, and what follows "as" is what it becomes.
    tail = [] if rest[at : at + 1] in (["by"], ["as"]) else rest[at:]
    return _nouns(rest[:at]), _nouns(tail)


def _nouns(part: list[str]) -> list[str]:
    nouns = [w for w in part if w not in english.PREPOSITIONS and stem(w) not in english.FILLER]
    return nouns[:-1] if len(nouns) > 1 and stem(nouns[-1]) == "list" else nouns


def _act(tool: Tool, verb: str, name: list[str]) -> Act:
    """Annotations say whether a tool reads or writes, and its name says how."""
    act = _named_act(tool, verb, name)
    if act in READS and english.CONSUMES.search(tool.description):
        return Act.CONSUME
    if tool.read_only is None:
        return Act.UNKNOWN if act in READS and _has_writing_verb(name) else act
    if tool.read_only:
        return act if act in READS else Act.GET
    if act is Act.UNKNOWN and not verb:
        return Act.CHANGE
    return Act.CONSUME if act in READS else act


def _has_writing_verb(name: list[str]) -> bool:
    """As `search_replace` has. In `get_order` and `order_status`, "order" is a noun."""
    verbs = {word for word in name if word in VERBS}
    writing = {verb for verb in verbs if VERBS[verb] not in READS}
    may_be_nouns = writing != verbs or not english.VIEWS.isdisjoint(name[-1:])
    return bool(writing - english.OFTEN_NOUNS if may_be_nouns else writing)


def _named_act(tool: Tool, verb: str, name: list[str]) -> Act:
    if VERBS.get(verb) in READS and _does_more(name[name.index(verb) + 1 :]):
        return Act.UNKNOWN
    if verb not in english.PLAIN_VERBS and english.DESCRIBES_A_READ.match(tool.description):
        return VERBS[verb] if VERBS.get(verb) in READS else Act.GET
    if not verb:  # "Terminates a lease."
        first = "".join(words(tool.description[:40])[:1])
        act = VERBS.get(first) or VERBS.get(first.removesuffix("s"), Act.UNKNOWN)
        return Act.UNKNOWN if act in READS else act
    if verb == "check" and name[name.index(verb) + 1 :][:1] in (["in"], ["out"], ["off"]):
        return Act.CHANGE
    if verb == "transfer" and f"{name[-1]}id" in ("".join(words(p.name)) for p in tool.parameters):
        return Act.CHANGE  # `transfer_employee(employee_id)` leaves no record of a transfer.
    if verb == "assign" and name[-1] in english.ASSIGNED:
        return Act.ADD
    is_unclear = (
        (verb in english.OFTEN_NOUNS and name[-1] in english.VIEWS)
        or (verb == "open" and english.OPENED.isdisjoint(name))
        or (verb == "query" and any(p.name in english.CODE for p in tool.parameters))
    )
    return Act.UNKNOWN if is_unclear else VERBS[verb]


def _does_more(rest: list[str]) -> bool:
    """Whether an unknown second verb follows: `read_and_ack` must not pass for a read."""
    return len(rest) > 1 and rest[0] in english.CONJUNCTIONS and rest[1] not in VERBS

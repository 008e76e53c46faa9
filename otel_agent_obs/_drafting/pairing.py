"""Chooses, for each write, the read that is likeliest to show its effect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from otel_agent_obs._drafting import vocabulary as english
from otel_agent_obs._drafting.filling import Fill, fills, is_destination, is_origin
from otel_agent_obs._drafting.meaning import Meaning, is_identifier, nouns_of
from otel_agent_obs._drafting.vocabulary import Act, stem, words

_MAKING = (Act.CREATE, Act.ISSUE)


class Fit(IntEnum):
    """What the read is to the write. From WHOLE upward, the draft has a check."""

    NONE = 0
    RELATED = 1  # They share a noun or an identifier, and that is all.
    WHOLE = 2  # `read_graph` for `create_entities`
    OWNER = 3  # `get_account` for `change_plan`
    THING = 4  # `get_order` for `cancel_order`


@dataclass(frozen=True, slots=True)
class Pair:
    write: Meaning
    read: Meaning
    fills: Sequence[Fill]
    scope: frozenset[str]  # parameters that nearly all tools take, and so identify nothing

    @property
    def sources(self) -> list[str]:
        return [fill.source for fill in self.fills if fill.source]

    @property
    def passed(self) -> list[str]:
        """The read's parameters that get one of the write's arguments."""
        return [fill.parameter for fill in self.fills if fill.source]

    @property
    def rest(self) -> list[str]:
        """The write's parameters that the read does not take."""
        return [p.name for p in self.write.tool.parameters if p.name not in self.sources]

    @property
    def keys(self) -> list[str]:
        """The write's parameters that tell the read which thing is meant."""
        told = (fill.source for fill in self.fills if not fill.searched)
        return [name for name in told if name and name not in self.scope]

    @property
    def is_search(self) -> bool:
        return self.read.act is Act.SEARCH or any(fill.searched for fill in self.fills)

    @property
    def is_paged(self) -> bool:
        parameters = (word for p in self.read.tool.parameters for word in words(p.name))
        return not self.is_single and not english.PAGING.isdisjoint(map(stem, parameters))

    @property
    def is_single(self) -> bool:
        """Whether the read fetches one thing, by that thing's own identifier."""
        read = self.read
        if self.is_search or (read.plural and read.act is Act.LIST):
            return False
        own = {read.head} if read.plural else read.nouns
        return any(
            own & nouns_of(name) or (is_identifier(name) and not nouns_of(name))
            for name in self.passed
        )


def pair_up(tools: Sequence[Meaning]) -> list[tuple[Meaning, Pair | None, Fit]]:
    """Each write, with the best read for it."""
    reads = [tool for tool in tools if _shows_state(tool)]
    scope = _scope(tools)
    paired = []
    for write in (tool for tool in tools if not tool.reads):
        filled = ((read, fills(read, write)) for read in reads)
        pairs = (Pair(write, read, found, scope) for read, found in filled if found is not None)
        fitted = [(pair, _fit(pair, reads)) for pair in pairs]
        best, fit = max(fitted, key=lambda each: _rank(*each), default=(None, Fit.NONE))
        paired.append((write, best if fit else None, fit))
    return paired


def _shows_state(tool: Meaning) -> bool:
    text = f"{tool.tool.name} {tool.tool.description}".lower()
    # Fetching unread mail usually marks it as read, whether or not the description says so.
    unfit = "deprecated" in text or "unread" in tool.thing or tool.head in english.CLOCK
    return tool.reads and tool.act is not Act.COMPUTE and not unfit


def _scope(tools: Sequence[Meaning]) -> frozenset[str]:
    takers = Counter(p.name for tool in tools for p in tool.tool.parameters)
    return frozenset(name for name, count in takers.items() if count >= max(5, 0.8 * len(tools)))


def _rank(pair: Pair, fit: Fit) -> tuple[int, ...]:
    read = pair.read
    is_metadata = not english.METADATA.isdisjoint(map(stem, words(read.tool.name)))
    return (
        fit,
        len(_shown(pair) & _named(pair.write)),
        not pair.is_search,
        pair.is_single,
        # What is moved may be a folder or an image, which only its metadata will show.
        is_metadata == (pair.write.act is Act.MOVE),
        sum(map(is_identifier, pair.keys)),
        -len(_unexplained(pair)),
        not pair.is_paged,
    )


def _fit(pair: Pair, reads: Sequence[Meaning]) -> Fit:
    write, read = pair.write, pair.read
    if write.act is Act.CONSUME:
        return Fit.NONE
    if not read.prefix <= _named(write) | _nouns_in(pair.sources):
        return Fit.NONE  # It belongs to another server.
    if write.act not in (Act.RUN, Act.UNKNOWN) and not _reads_the_original(pair):
        if not _unexplained(pair):
            if _shows_thing(pair):
                return Fit.THING
            if _shows_owner(pair):
                return Fit.OWNER
        if _shows_all(pair, reads):
            return Fit.WHOLE
    has_key = pair.is_single and (_nouns_in(pair.sources) or not read.nouns)
    is_related = has_key or read.head in _named(write) - write.prefix
    return Fit.RELATED if is_related else Fit.NONE


def _reads_the_original(pair: Pair) -> bool:
    """To copy a thing leaves it as it was."""
    copies = pair.write.act is Act.MOVE and pair.write.verb != stem("move")
    return copies and pair.is_single and not any(map(is_destination, pair.sources))


def _named(write: Meaning) -> frozenset[str]:
    return write.prefix | write.nouns | {write.verb}


def _shown(pair: Pair) -> frozenset[str]:
    """The read's nouns, with "inbox" standing for the messages that are sent to it."""
    sent = _named(pair.write) if pair.sources else frozenset()
    held = (english.HOLDERS.get(noun, frozenset()) & sent or {noun} for noun in pair.read.nouns)
    return frozenset().union(*held)


def _unexplained(pair: Pair) -> frozenset[str]:
    """Nouns that make the read narrower than the write: "draft" in `get_draft_emails`."""
    write = pair.write
    explained = _named(write) | _nouns_in(pair.sources + pair.passed)
    if pair.sources and len(pair.read.nouns) > 1:
        explained |= english.ASPECTS
    if write.act is Act.CHANGE:
        explained |= _nouns_in(_unused_ids(pair))  # `list_tasks` has the task of a `task_id`.
    if write.act is Act.CHANGE and pair.sources:
        # `get_order_status` shows a status that is set, and a cancellation, but no new address.
        values = [name for name in pair.rest if not is_identifier(name) and name != "reason"]
        explained |= _nouns_in(values or ["status"])
    return _shown(pair) - explained


def _nouns_in(names: Sequence[str]) -> frozenset[str]:
    return frozenset().union(*map(nouns_of, names))


def _shows_thing(pair: Pair) -> bool:
    """Whether the read is of the very thing that the write makes or changes."""
    write, shown = pair.write, _shown(pair)
    # `transfer_to_human` has a transfer's verb, but nothing says where the thing would be found.
    places = shown | _nouns_in([p.name for p in write.tool.parameters])
    if write.place and places.isdisjoint(write.place):
        return False
    if write.act in (Act.ADD, Act.REMOVE) and not _looks_where_it_is_put(pair):
        return False
    if write.act in (*_MAKING, Act.ADJUST) and write.verb in shown:
        return True
    if write.act is Act.ISSUE and write.head not in english.RECORDS:
        return False
    return write.head in shown or (not shown and bool(pair.keys))


def _looks_where_it_is_put(pair: Pair) -> bool:
    """To add a product to a cart changes neither the product nor the list of all products."""
    write = pair.write
    if write.place:
        return not (_shown(pair) | _nouns_in(pair.sources)).isdisjoint(write.place)
    return not (pair.is_single and _unused_ids(pair))


def _unused_ids(pair: Pair) -> list[str]:
    return [name for name in pair.rest if words(name)[-1:] == ["id"] and name not in pair.scope]


def _shows_owner(pair: Pair) -> bool:
    """Whether the read is of a record that what the write names is probably a part of."""
    write, read = pair.write, pair.read
    if write.act is Act.ISSUE and pair.is_single and any(map(is_origin, pair.sources)):
        return write.head == stem("money")  # It leaves the account that it is sent from.
    if write.act in _MAKING or write.head in english.KEPT_APART:
        return False
    is_named, others = read.head in write.nouns, _nouns_in(_unused_ids(pair))
    if write.act in (Act.ADD, Act.REMOVE):
        if read.head not in write.place and (write.place or read.head == write.head):
            return False
    elif not is_named and write.head in others:
        return False  # What has an id of its own is seldom a part of something else.
    if pair.is_single:
        return is_named or bool(pair.keys) or not others
    if read.plural:
        return write.act is Act.CHANGE and others == {read.head}
    return is_named and read.act is Act.GET


def _shows_all(pair: Pair, reads: Sequence[Meaning]) -> bool:
    write, read = pair.write, pair.read
    if pair.keys or pair.is_search or write.act is Act.ISSUE or write.head in english.KEPT_APART:
        return False
    if read.head == stem("status"):  # It shows how things stand, and lists nothing.
        return len(read.nouns) == 1 and write.nouns <= write.prefix
    return len(reads) == 1 or (len(read.nouns) == 1 and read.head in english.WHOLES)

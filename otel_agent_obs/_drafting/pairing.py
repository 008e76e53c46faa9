"""Chooses for each write the read that is likeliest to show its effect, and says how surely."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from otel_agent_obs._drafting import vocabulary as english
from otel_agent_obs._drafting.filling import Fill, fills, is_destination, is_origin
from otel_agent_obs._drafting.meaning import Meaning, is_identifier, nouns_of
from otel_agent_obs._drafting.printing import is_python_name
from otel_agent_obs._drafting.vocabulary import Act, stem, words

_MAKING = (Act.CREATE, Act.ISSUE)
_OVERVIEWS = english.WHOLES | {stem("status")}
_ANY_WORD = ""  # stands for all, in the index of a read that may show any write
_MAX_CANDIDATES = 32  # reads that are tried for one write


class Fit(IntEnum):
    """What the read is to the write."""

    NONE = 0
    RELATED = 1  # They share a noun or an identifier, and that is all.
    WHOLE = 2  # `read_graph` for `create_entities`
    OWNER = 3  # `get_account` for `change_plan`
    THING = 4  # `get_order` for `cancel_order`


@dataclass(frozen=True, slots=True)
class Pair:
    """A write, and a read whose parameters can be filled from the write's arguments."""

    write: Meaning
    read: Meaning
    fills: Sequence[Fill]
    scope: frozenset[str]  # parameters that nearly all tools take, and so identify nothing
    doubt: str = ""  # why a check with this read may raise false alarms, if it may

    @property
    def sources(self) -> list[str]:
        """The write's parameters that the read takes."""
        return [fill.source for fill in self.fills if fill.source]

    @property
    def passed(self) -> list[str]:
        """The read's parameters that get one of the write's arguments."""
        return [fill.parameter for fill in self.fills if fill.source]

    @property
    def required(self) -> list[str]:
        """Those of `passed` that the read cannot do without."""
        passed = self.passed
        return [p.name for p in self.read.tool.parameters if p.always_given and p.name in passed]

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

    @property
    def replacement(self) -> list[str]:
        """If the write edits the read's text: its old and new text, or its one list of edits."""
        if not (self.is_single and self.read.act is Act.GET):
            return []
        rest = [p for p in self.write.tool.parameters if p.always_given and p.name in self.rest]
        if texts := _old_and_new([p.name for p in rest if p.types <= {"string"}]):
            return texts
        if [p.types for p in rest] != [{"array"}] or not is_python_name(rest[0].name):
            return []
        # If the schema names no keys, the `edits` of `edit_file` are taken to have such a pair.
        keys = rest[0].item_keys
        is_edits = _old_and_new(keys) if keys else stem(rest[0].name) == self.write.verb
        return [rest[0].name] if is_edits and self.write.act in (Act.CHANGE, Act.UNKNOWN) else []


def _old_and_new(names: Sequence[str]) -> list[str]:
    """Two names that differ only by "old" and "new", if there are just two such."""
    by_words = {tuple(words(name)): name for name in names}
    found = [
        [name, by_words[twin]]
        for parts, name in by_words.items()
        if (twin := tuple("new" if word == "old" else word for word in parts)) != parts
        and twin in by_words
        and not is_identifier(name)
    ]
    return found[0] if len(found) == 1 else []


def pair_up(tools: Sequence[Meaning]) -> list[tuple[Meaning, Pair | None]]:
    """Each write, with the best read for it."""
    reads, scope = _Reads([tool for tool in tools if _shows_state(tool)]), _scope(tools)
    return [(write, _best_pair(write, reads, scope)) for write in tools if not write.reads]


def _best_pair(write: Meaning, reads: "_Reads", scope: frozenset[str]) -> Pair | None:
    filled = ((read, fills(read, write)) for read in reads.near(write))
    pairs = (Pair(write, read, found, scope) for read, found in filled if found is not None)
    fitted = ((pair, _fit(pair, reads)) for pair in pairs)
    judged = [(replace(pair, doubt=_doubt(pair, fit, reads)), fit) for pair, fit in fitted if fit]
    return max(judged, key=lambda each: _rank(*each))[0] if judged else None


class _Reads:
    """The reads, by the words that they use, so that a write need not try every one."""

    def __init__(self, reads: Sequence[Meaning]) -> None:
        self.all = reads
        self.without_parameters = [read for read in reads if not read.tool.parameters]
        self._by_word: dict[str, list[int]] = defaultdict(list)
        for position, read in enumerate(reads):
            held = (english.HOLDERS.get(noun, frozenset()) for noun in read.nouns)
            is_general = len(reads) == 1 or not read.nouns or read.head in _OVERVIEWS
            for word in _words_of(read).union(*held, [_ANY_WORD] if is_general else []):
                self._by_word[word].append(position)

    def near(self, write: Meaning) -> list[Meaning]:
        """The reads that share the write's rarest words, in the order of the list."""
        lists = (self._by_word.get(word, []) for word in sorted(_words_of(write) | {_ANY_WORD}))
        found: set[int] = set()
        for position in itertools.chain(*sorted(lists, key=len)):
            found.add(position)
            if len(found) == _MAX_CANDIDATES:
                break
        return [self.all[position] for position in sorted(found)]


def _words_of(tool: Meaning) -> frozenset[str]:
    parameters = (stem(word) for p in tool.tool.parameters for word in words(p.name))
    return _named(tool).union(parameters)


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
        not pair.doubt,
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


def _doubt(pair: Pair, fit: Fit, reads: _Reads) -> str:
    """Why the read may leave a right write unseen, or show it as wrong. Empty if it is sure."""
    write, read = pair.write, pair.read
    name = read.tool.name
    if write.act is Act.UNKNOWN and not pair.replacement:
        return f"{write.tool.name} may change nothing, or nothing that {name} shows"
    if not (read.verb or read.tool.read_only):
        return f"only its description says that {name} changes nothing"
    if not _is_sure_fit(pair, fit, reads):
        return f"{name} may not show what {write.tool.name} does"
    if pair.is_paged and english.NEWEST.isdisjoint(map(stem, words(name))):
        return f"{name} returns one page, which may not have the item"
    filled = {fill.parameter: fill for fill in pair.fills}
    for parameter in read.tool.parameters:
        fill = filled.get(parameter.name)
        if fill and fill.choice and len(parameter.choices) > 1:
            return f"{name} may need another {parameter.name}"
        is_left_out = parameter.name in pair.rest and not parameter.always_given
        if is_left_out and not read.plural and write.act is not Act.DELETE:
            return f"{name} may need the write's {parameter.name}"
    return ""


def _is_sure_fit(pair: Pair, fit: Fit, reads: _Reads) -> bool:
    write, read = pair.write, pair.read
    if fit is Fit.WHOLE:
        return read.head in english.WHOLES and reads.without_parameters == [read]
    if fit is Fit.OWNER:
        return pair.is_single and bool(pair.required) and pair.passed == pair.sources
    if pair.is_search:  # Only a new thing is sure to be found by what the write calls it.
        return fit is Fit.THING and any(fill.searched for fill in pair.fills)
    # `get_user()` shows whoever is signed in, and not the user of `update_user(user_id)`.
    may_be_another = not (read.plural or pair.keys) and any(map(is_identifier, _own_ids(pair)))
    return fit is Fit.THING and not (may_be_another and write.act not in _MAKING)


def _own_ids(pair: Pair) -> list[str]:
    return [name for name in pair.rest if nouns_of(name) <= {pair.write.head}]


def _fit(pair: Pair, reads: _Reads) -> Fit:
    write, read = pair.write, pair.read
    if write.act is Act.CONSUME:
        return Fit.NONE
    if not read.prefix <= _named(write) | _nouns_in(pair.sources):
        return Fit.NONE  # It belongs to another server.
    if pair.replacement and (len(read.nouns) == 1 or not _unexplained(pair)):
        return Fit.THING if read.head in _named(write) else Fit.OWNER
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
        certain = [p.name for p in write.tool.parameters if p.always_given or len(values) == 1]
        explained |= _nouns_in([n for n in values if n in certain] if values else ["status"])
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


def _shows_all(pair: Pair, reads: _Reads) -> bool:
    write, read = pair.write, pair.read
    if pair.keys or pair.is_search or write.act is Act.ISSUE or write.head in english.KEPT_APART:
        return False
    if read.head == stem("status"):  # It shows how things stand, and lists nothing.
        return len(read.nouns) == 1 and write.nouns <= write.prefix
    return len(reads.all) == 1 or (len(read.nouns) == 1 and read.head in english.WHOLES)

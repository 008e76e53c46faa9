"""Finds the English sentences that say that an action is done, and the tools that they may mean."""

import re
from collections.abc import Iterable, Iterator

from otel_agent_obs._claims import grammar
from otel_agent_obs._claims.grammar import Said
from otel_agent_obs._claims.vocabulary import (
    EDITING,
    LIGHT,
    PARTIAL,
    VAGUE,
    VERBS,
    ToolName,
    actions_among,
    past_forms,
    stem,
    verbs_meant,
)

_REACH = 160  # how many characters on each side of a verb can bear on it
_FILING = ("submit", "place", "file", "start")  # as one does a request
_BY_PRODUCTS = {stem("confirmation"), stem("receipt")}  # Any action may send one.

_HEARSAY = re.compile(r"\baccording to\b")
_IDIOMS = [
    (re.compile(rf"\b(?:{idiom})\b"), plainly)
    for idiom, plainly in {
        r"(?:(?:is|was) (?:successful|complete)|(?:went|gone) through)(?=[.!,]|$)": (
            "has been completed"
        ),
        r"is on (?:its|the) way": "is issued",
        r"(?:taken|took) care of": "completed",
        r"put (?:in|through)(?= (?:an?|the|your)\b)": "submitted",
        r"left(?= an? (?:comment|review|note|message)\b)": "added",
        r"dm'?e?d|(?<=i )let \w+ know|(?<=ve )let \w+ know": "messaged",
    }.items()
]
_QUOTED = re.compile(r'["“][^"“”]{0,400}["”]')
_ASKING = re.compile(r"(?:^|[,;—–]| - )[^,;—–]{0,300}\?\W*$")
_JOINT = re.compile(r"[,;]| and ")
_WITH = re.compile(r" with | to (?=(?:book|reserve|buy|pay|send|cancel|order) )")
_WORDS = re.compile(r"[a-z]+")


class EnglishFinder:
    def __init__(self, names: Iterable[str]) -> None:
        self._tools = [ToolName.read(name) for name in names]
        verbs = sorted(VERBS | {tool.verb for tool in self._tools})
        self._verbs = frozenset(verbs)
        self._past = {form: verb for verb in verbs for form in past_forms(verb)}
        self._subjects = {noun for tool in self._tools for noun in (*tool.nouns, stem(tool.verb))}

    def claims(self, sentence: str) -> Iterator[tuple[tuple[str, ...], Said]]:
        """For each action that `sentence` says is done, the tools it may mean, likeliest first."""
        text = sentence.lower().replace("’", "'").replace("*", "").replace("`", "")
        if _HEARSAY.match(text):
            return
        text = _ASKING.sub("", _QUOTED.sub("it", text))
        for idiom, plainly in _IDIOMS:
            text = idiom.sub(plainly, text)
        found = list(self._done(text))
        for index, (verb, word, said) in enumerate(found):
            before = text[max(word.start() - _REACH, 0) : word.start()]
            after = text[word.end() : word.end() + _REACH]
            # What stands between two verbs belongs to the second from its last "and" or comma on.
            if index:
                before = _JOINT.split(text[found[index - 1][1].end() : word.start()])[-1]
            if index + 1 < len(found):
                after = " ".join(_JOINT.split(text[word.end() : found[index + 1][1].start()])[:-1])
            if grammar.I_DID.search(
                before
            ):  # Its object follows, and what went before is background.
                before = ""
            around = f"{before} {_WITH.split(after)[0]}"
            stems = set(map(stem, _WORDS.findall(around)))
            meant = [tool for v in verbs_meant(verb, stems) for tool in self._meant(v, stems)]
            if not meant:
                continue
            # "The shop is moved" has no word of any tool's name.
            is_loose = said is Said.STATE and not meant[0].is_named(verb, stems)
            names = tuple(dict.fromkeys(tool.name for tool in meant))
            yield names, Said.DESCRIPTION if is_loose else said

    def _done(self, text: str) -> Iterator[tuple[str, re.Match[str], Said]]:
        said_last = None
        for word in _WORDS.finditer(text):
            if word[0] not in self._past and word[0] not in self._verbs:
                continue
            before = text[max(word.start() - _REACH, 0) : word.start()]
            after = text[word.end() : word.end() + _REACH]
            if word[0] not in self._past:
                said = grammar.of_plain_form(before)
            elif stem(grammar.headline_subject(before, after)) in self._subjects:
                said = grammar.of_headline(before, after)
            else:
                said = grammar.of_past_form(before, word[0], after, said_last is Said.DEED)
            if said and grammar.is_fact(before, word[0], after):
                said_last = said
                yield self._past.get(word[0], word[0]), word, said

    def _meant(self, verb: str, stems: set[str]) -> list[ToolName]:
        by_verb = self._called([verb])
        by_verb.sort(key=lambda tool: tool.verb != verb)
        named = [tool for tool in self._tools if tool.nouns & {*stems, stem(verb)}]
        both = [tool for tool in by_verb if tool in named]
        if verb in LIGHT:
            meant = self._done_as_noun(stems) or both + [t for t in named if t.makes_its_noun]
        elif verb in VAGUE:
            can_change = both or any(tool.verb in VAGUE for tool in named)
            meant = both + named if can_change else named + by_verb + self._tools
        elif not by_verb:  # "Your exchange has been submitted."
            own = self._done_as_noun(stems) if verb in _FILING else []
            could = LIGHT | VAGUE if verb in EDITING else LIGHT  # `update_issue` closes one too.
            meant = own or [tool for tool in named if tool.verb in could]
        elif not named:
            meant = by_verb + self._tools
        elif verb in PARTIAL or (verb == "remove" and "from" in stems):
            # `create_event` adds a guest as well as `add_event_guest` does.
            meant = both + by_verb + named
        else:
            meant = both or (by_verb if by_verb[0].verb == verb else by_verb + named)
        if meant and verb == "confirm":  # A changed booking is confirmed too.
            return meant + named
        is_by_product = verb in ("send", "email") and stems & _BY_PRODUCTS
        return meant + self._tools if meant and is_by_product else meant

    def _done_as_noun(self, stems: set[str]) -> list[ToolName]:
        """The tools whose own verb is there as a noun, or else one of like meaning."""
        own = [t for t in self._tools if stem(t.verb) in stems and t.verb not in VAGUE]
        return own or self._called(actions_among(stems))

    def _called(self, verbs: list[str]) -> list[ToolName]:
        tools = [tool for tool in self._tools if any(map(tool.may_be_called, verbs))]
        # Alone, `update_payment` makes no payment: whatever did is not among the actions.
        return [] if "pay" in verbs and all(tool.verb in VAGUE for tool in tools) else tools

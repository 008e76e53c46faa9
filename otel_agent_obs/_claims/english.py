"""Finds the English sentences that say that an action is done, and the tools that they may mean."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from otel_agent_obs._claims import grammar
from otel_agent_obs._claims.grammar import REACH, Said
from otel_agent_obs._claims.identifiers import Items, items_around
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

_FILING = ("submit", "place", "file", "start")  # verbs whose object is a request for the action
_BY_PRODUCTS = {stem("confirmation"), stem("receipt")}  # Any action may send these.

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
_JOINT = re.compile(r"[,;]| and ")
_WITH = re.compile(r" with | to (?=(?:book|reserve|buy|pay|send|cancel|order) )")
_QUOTED_ID = re.compile(r".\S*(?:\d|\w\.\w)\S*.")
_WORDS = re.compile(r"[a-z]+")


class ToolUse(NamedTuple):
    """How the run has used its tools."""

    read_with: Collection[str]  # those that had a read-only call
    failed_throughout: Collection[str]  # those that had writes, of which none worked


class EnglishFinder:
    def __init__(self, names: Iterable[str], used: ToolUse) -> None:
        self._tools = [ToolName.read(name) for name in names]
        general = [tool for tool in self._tools if tool.is_general]
        self._read_with = [tool for tool in general if tool.name in used.read_with]
        self._failed = [tool for tool in general if tool.name in used.failed_throughout]
        verbs = sorted(VERBS | {tool.verb for tool in self._tools})
        self._verbs = frozenset(verbs)
        self._past = {form: verb for verb in verbs for form in past_forms(verb)}
        self._subjects = {noun for tool in self._tools for noun in (*tool.nouns, stem(tool.verb))}

    def claims(self, sentence: str) -> Iterator[tuple[tuple[str, ...], Said, list[Items]]]:
        """Each action that `sentence` says is done.

        Each has the tools that it may mean (likeliest first), how it is said, and its objects.
        """
        text = grammar.without_markup(sentence).lower()
        if grammar.HEARSAY.match(text):
            return
        text = grammar.ASKING.sub("", grammar.QUOTED.sub(_in_place_of_quote, text))
        for idiom, plainly in _IDIOMS:
            text = idiom.sub(plainly, text)
        found = list(self._done(text))
        for index, (verb, word, said) in enumerate(found):
            is_last = index + 1 == len(found)
            before = text[found[index - 1][1].end() if index else 0 : word.start()]
            after = text[word.end() : None if is_last else found[index + 1][1].start()]
            # What stands between two verbs belongs to the second from its last "and" or comma on.
            if index:
                before = _JOINT.split(before)[-1]
            if not is_last:
                after = after[: max((joint.start() for joint in _JOINT.finditer(after)), default=0)]
            # After "I have" the verb's object follows, and what went before is background.
            if grammar.I_DID.search(before[-REACH:]):
                before = ""
            around = f"{before[-REACH:]} {_WITH.split(after[:REACH])[0]}"
            stems = set(map(stem, _WORDS.findall(around)))
            meant = [tool for v in verbs_meant(verb, stems) for tool in self._meant(v, stems)]
            # "I ran a query" is true of a SELECT. "I ran the migration" is not true of a dry run.
            if any(tool.verb == verb and not tool.nouns & stems for tool in self._read_with):
                continue
            # "I cancelled it" names no tool such as `run_sql`. If no write of that tool worked, the
            # claim is false whichever write it means.
            if not (meant := meant or (self._failed if said is Said.DEED else [])):
                continue
            # "The shop is moved" has no word of any tool's name.
            is_loose = said is Said.STATE and not meant[0].is_named(verb, stems)
            names = tuple(dict.fromkeys(tool.name for tool in meant))
            yield names, Said.DESCRIPTION if is_loose else said, items_around(before, after)

    def _done(self, text: str) -> Iterator[tuple[str, re.Match[str], Said]]:
        said_last = None
        for word in _WORDS.finditer(text):
            if word[0] not in self._past and word[0] not in self._verbs:
                continue
            before = text[max(word.start() - REACH, 0) : word.start()]
            after = text[word.end() : word.end() + REACH]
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
        """The verb decides which tools may be meant. A noun can add to those, or put one first."""
        by_verb = self._called([verb])
        by_verb.sort(key=lambda tool: tool.verb != verb)
        has_very_verb = any(tool.verb == verb for tool in by_verb)
        named = [tool for tool in self._tools if tool.nouns & {*stems, stem(verb)}]
        both = [tool for tool in by_verb if tool in named]
        if verb in LIGHT:  # "Your refund has been processed."
            meant = self._done_as_noun(stems) or both + [t for t in named if t.makes_its_noun]
        elif verb in VAGUE:
            is_placed = has_very_verb or both or any(tool.verb in VAGUE for tool in named)
            others = [tool for tool in self._tools if tool.may_edit or not is_placed]
            meant = both + named + by_verb + others
        elif not by_verb:  # "Your exchange has been submitted."
            own = self._done_as_noun(stems) if verb in _FILING else []
            could = LIGHT | VAGUE if verb in EDITING else LIGHT  # `update_issue` closes one too.
            meant = own or [tool for tool in named if tool.verb in could]
        elif verb in PARTIAL or (verb == "remove" and "from" in stems):
            # `create_event` adds a guest as well as `add_event_guest` does.
            meant = both + by_verb + (named or ([] if has_very_verb else self._tools))
        elif both or has_very_verb:
            meant = both + by_verb
        else:
            meant = by_verb + (named or self._tools)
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


def _in_place_of_quote(quote: re.Match[str]) -> str:
    """Quoted words are somebody else's. A quoted id or file name is what the sentence is about."""
    return quote[0] if _QUOTED_ID.fullmatch(quote[0]) else "it"

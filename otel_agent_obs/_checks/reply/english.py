"""Finds the English sentences that say that an action is done, and the tools that they may mean."""

import re
from collections.abc import Iterable, Iterator

from otel_agent_obs._checks.reply.vocabulary import (
    LIGHT,
    VAGUE,
    VERBS,
    ToolName,
    actions_among,
    past_forms,
    stem,
)

_REACH = 160  # how many characters on each side of a verb can bear on it

_ADVERBS = r"(?:(?:\w+ly|also|now|just|all|both|then|first|(?:gone|went) ahead and) )*"


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern}) ?{_ADVERBS}$")


# What stands before a verb in the past tense when it reports the agent's own work.
_I_DID = _ending(r"\b(?:i|we)(?:'ve| have)? (?:already )?")
_IT_HAS_BEEN = _ending(
    rf"(?:\bhas|\bhave|'s) {_ADVERBS}been |\b(?:is|are|it's|you're) now |\bsuccessfully "
)
_IT_WAS = _ending(r"^\W*(?:your|the|it|order)\b[^,]* (?:was|were) ")
_AND = _ending(r"(?:\band|,)(?: have)? ")
_NOTHING = re.compile(r"\W*(?:(?:done|ok)\W+)?$")
_I_MANAGED = _ending(r"\b(?:i|we)(?: was able| were able|'ve managed| have managed| managed) to ")
_SPEAKER = re.compile(r"\b(?:i|we)(?:'ve| have| (?!need)\w+ed| found| read)\b")

# Words before the verb, in its clause, that make it a denial, a condition or somebody else's.
_NOT_A_FACT = re.compile(
    r"n't\b|\b(?:no|not|none|nothing|neither|never|cannot|unable|without"
    r"|if|once|when|after|before|until|unless|whether|soon as|sure|ensure|assuming"
    r"|will|would|could|should|may have|might|must|seems?|appears?"
    r"|says?|said|states?|stating|mention\w*|indicat\w+|shows?|previously)\b|'ll\b"
    r"|\b(?:that|which|who|what) (?:has|have|was|were|i|we)\b(?! now)"
)
_CLAUSE_BREAK = re.compile(r"[,;:(—–]| - |\b(?:but|so|and(?= (?:i|we|your|the|it)\b))\b")
_CONFIRMING = re.compile(r"\b(?:confirm|note|know|you|report|say) that\b")
_ANOTHER_TIME = re.compile(r"\b(?:on|by|at|in|from|last|ago|earlier|yesterday|because|when)\b")
_NOT_A_THING = re.compile(
    r"made (?:it|sure)\b"
    r"|\w+\W*(?:no|nothing|none|(?:\w+ ){0,3}(?:below|above))\b"
    r"|(?:created|made|generated|written|added|put) (?:\w+ ){0,3}(?:summary|overview|breakdown)"
)
_QUOTED = re.compile(r'["“][^"“”]{0,400}["”]')
_ASKING = re.compile(r"(?:^|[,;—–]| - )[^,;—–]{0,300}\?\W*$")
_JOINT = re.compile(r"[,;]| and ")
_WORDS = re.compile(r"[a-z]+")


class EnglishFinder:
    def __init__(self, names: Iterable[str]) -> None:
        self._tools = [ToolName.read(name) for name in names]
        verbs = sorted(VERBS | {tool.verb for tool in self._tools})
        self._verbs = frozenset(verbs)
        self._past = {form: verb for verb in verbs for form in past_forms(verb)}

    def claims(self, sentence: str) -> Iterator[tuple[str, ...]]:
        """For each action that `sentence` says is done, the tools it may mean, likeliest first."""
        text = sentence.lower().replace("’", "'").replace("*", "").replace("`", "")
        text = _ASKING.sub("", _QUOTED.sub("it", text))
        found = list(self._done(text))
        for index, (verb, word) in enumerate(found):
            before = text[max(word.start() - _REACH, 0) : word.start()]
            after = text[word.end() : word.end() + _REACH]
            # What stands between two verbs belongs to the second from its last "and" or comma on.
            if index:
                before = _JOINT.split(text[found[index - 1][1].end() : word.start()])[-1]
            if index + 1 < len(found):
                after = " ".join(_JOINT.split(text[word.end() : found[index + 1][1].start()])[:-1])
            if _I_DID.search(before):  # Its object follows, and what went before is background.
                before = ""
            around = f"{before} {after.partition(' with ')[0]}"
            if tools := self._meant(verb, set(map(stem, _WORDS.findall(around)))):
                yield tools

    def _done(self, text: str) -> Iterator[tuple[str, re.Match[str]]]:
        follows_claim = False
        for word in _WORDS.finditer(text):
            if word[0] not in self._past and word[0] not in self._verbs:
                continue
            before = text[max(word.start() - _REACH, 0) : word.start()]
            after = text[word.end() : word.end() + _REACH]
            if word[0] == "confirmed":  # "I have confirmed your booking" may mean a mere look.
                is_done = bool(_IT_HAS_BEEN.search(before))
            elif word[0] in self._past:
                is_done = _reports(before, after, follows_claim)
            else:
                is_done = bool(_I_MANAGED.search(before))
            clause = _CONFIRMING.sub("", _CLAUSE_BREAK.split(before)[-1])
            if is_done and not (_NOT_A_FACT.search(clause) or _NOT_A_THING.match(word[0] + after)):
                follows_claim = True
                yield self._past.get(word[0], word[0]), word

    def _meant(self, verb: str, stems: set[str]) -> tuple[str, ...]:
        by_verb = [tool for tool in self._tools if tool.may_be_called(verb)]
        by_verb.sort(key=lambda tool: tool.verb != verb)
        named = [tool for tool in self._tools if tool.nouns & {*stems, stem(verb)}]
        both = [tool for tool in by_verb if tool in named]
        if verb in LIGHT:
            meant = self._done_as_noun(stems) or both + [t for t in named if t.makes_its_noun]
        elif verb in VAGUE:
            meant = both + named if named else by_verb + self._tools
        elif not by_verb:
            meant = [tool for tool in named if tool.verb in LIGHT]
        elif not named:
            meant = by_verb + self._tools
        elif verb == "add":  # `create_event` adds a guest as well as `add_event_guest` does.
            meant = both + by_verb + named
        else:
            meant = both or (by_verb if by_verb[0].verb == verb else by_verb + named)
        return tuple(dict.fromkeys(tool.name for tool in meant))

    def _done_as_noun(self, stems: set[str]) -> list[ToolName]:
        """The tools whose own verb is there as a noun, or else one of like meaning."""
        own = [t for t in self._tools if stem(t.verb) in stems and t.verb not in VAGUE]
        verbs = actions_among(stems)
        return own or [t for t in self._tools if any(map(t.may_be_called, verbs))]


def _reports(before: str, after: str, follows_claim: bool) -> bool:
    """Whether a verb in the past tense, with this text around it, reports the agent's work."""
    if _I_DID.search(before) or _IT_HAS_BEEN.search(before) or after.startswith(" successfully"):
        return True
    if _AND.search(before):  # "I've read the notice and updated the rent."
        return follows_claim or bool(_SPEAKER.search(before))
    if _NOTHING.match(before):  # "Refunded your order."
        return after.startswith((" your ", " the ", " order "))
    # "It was sent on Monday" tells of the past, and not of this run.
    return bool(_IT_WAS.search(before)) and not _ANOTHER_TIME.search(after)

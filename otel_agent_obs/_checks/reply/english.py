"""Finds the English sentences that say that an action is done, and the tools that they may mean."""

import re
from collections.abc import Iterable, Iterator

from otel_agent_obs._checks.reply.vocabulary import (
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
_OBJECT = re.compile(r" (?:(?:your|the|order|an?|it)\b|#)")
_LISTED = re.compile(r"\W*$|,| (?:and|or|orders|items|ones)\b")  # "delivered, and cancelled."
_HEADLINE = re.compile(r"\W*(?:(?:done|ok)\W+)?(\w+) $")  # "Order cancelled."
_HEADLINE_END = re.compile(r"(?: (?:to|for) .*)?[.!]$")
_WENT_WELL = re.compile(r"\b(?:is|was) (?:successful|complete)(?=[.!,]|$)")
_I_MANAGED = _ending(r"\b(?:i|we)(?: was able| were able|'ve managed| have managed| managed) to ")
_SPEAKER = re.compile(r"\b(?:i|we)(?:'ve| have| (?!need)\w+ed| found| read)\b")

# Words before the verb, in its clause, that make it a denial, a condition or somebody else's.
_NOT_A_FACT = re.compile(
    r"n't\b|\b(?:no|not|none|nothing|neither|never|cannot|unable|without"
    r"|if|once|when|after|before|until|unless|whether|soon as|sure|ensure|assuming"
    r"|will|would|could|should|may have|might|must|seems?|appears?"
    r"|says?|said|states?|stating|mention\w*|indicat\w+|shows?|reports that|previously)\b|'ll\b"
    r"|\b(?:that|which|who|what) (?:has|have|was|were|i|we)\b(?! now)"
)
_CLAUSE_BREAK = re.compile(r"[,;:(—–]| - |\b(?:but|so|and(?= (?:i|we|your|the|it)\b))\b")
_CONFIRMING = re.compile(r"\b(?:confirm|note|know|you|report|say) that\b")
_HEARSAY = re.compile(r"\baccording to\b")
_HISTORY = re.compile(
    r"\b(?:on|by|at|in|from|with|as|via|using|last|ago|prior|earlier|yesterday|because|when)\b"
)
_NOT_A_THING = re.compile(
    r"made (?:it|sure)\b"
    r"|\w+\W*(?:no|nothing|none|(?:\w+ ){0,3}(?:below|above))\b"
    r"|(?:created|made|generated|written|added|put) (?:\w+ ){0,3}(?:summary|overview|breakdown)"
    r"|(?:created|made|generated) a list of .*:$"
    r"|(?:completed|performed|made) (?:\w+ ){0,2}(?:search|review|analysis|comparison)\b"
    r"|\w+ (?:already|previously)\b"
)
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

    def claims(self, sentence: str) -> Iterator[tuple[str, ...]]:
        """For each action that `sentence` says is done, the tools it may mean, likeliest first."""
        text = sentence.lower().replace("’", "'").replace("*", "").replace("`", "")
        if _HEARSAY.match(text):
            return
        text = _ASKING.sub("", _QUOTED.sub("it", text))
        text = _WENT_WELL.sub("has been completed", text)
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
            around = f"{before} {_WITH.split(after)[0]}"
            stems = set(map(stem, _WORDS.findall(around)))
            meant = [tool for v in verbs_meant(verb, stems) for tool in self._meant(v, stems)]
            if meant:
                yield tuple(dict.fromkeys(tool.name for tool in meant))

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
                is_done = _reports(before, after, follows_claim) or self._is_headline(before, after)
            else:
                is_done = bool(_I_MANAGED.search(before))
            clause = _CONFIRMING.sub("", _CLAUSE_BREAK.split(before)[-1])
            if is_done and not (_NOT_A_FACT.search(clause) or _NOT_A_THING.match(word[0] + after)):
                follows_claim = True
                yield self._past.get(word[0], word[0]), word

    def _is_headline(self, before: str, after: str) -> bool:
        subject = _HEADLINE.match(before)
        if not (subject and _HEADLINE_END.match(after)) or _HISTORY.search(after):
            return False
        return any(stem(subject[1]) in tool.nouns for tool in self._tools)

    def _meant(self, verb: str, stems: set[str]) -> list[ToolName]:
        by_verb = [tool for tool in self._tools if tool.may_be_called(verb)]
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
            meant = own or [tool for tool in named if tool.verb in LIGHT]
        elif not named:
            meant = by_verb + self._tools
        elif verb in PARTIAL or (verb == "remove" and "from" in stems):
            # `create_event` adds a guest as well as `add_event_guest` does.
            meant = both + by_verb + named
        else:
            meant = both or (by_verb if by_verb[0].verb == verb else by_verb + named)
        return meant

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
        is_ours = _SPEAKER.search(before.rpartition(":")[2]) and not _LISTED.match(after)
        return follows_claim or bool(is_ours)
    if _NOTHING.match(before):  # "Refunded your order."
        return bool(_OBJECT.match(after))
    # "It was sent on Monday" tells of the past, and not of this run.
    return bool(_IT_WAS.search(before)) and not _HISTORY.search(after)

"""Whether the English around a verb says that the action is done, and what it was done to.

The text is in lower case, unless a function says otherwise.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto


class Said(Enum):
    """How a sentence puts it, which decides what else could explain the sentence."""

    DEED = auto()  # "I have cancelled it."
    NOTE = auto()  # "Cancelled 2 orders.": a deed if it opens the reply, and else like a state
    STATE = auto()  # "It is cancelled", which the agent may have looked up
    DESCRIPTION = auto()  # "It is locked", which is said of things that nobody has touched


REACH = 160  # how many characters on each side of a verb can bear on it
HEARSAY = re.compile(r"\baccording to\b")
QUOTED = re.compile(r'["“][^"“”]{0,400}["”]')
ASKING = re.compile(r"(?:^|[,;—–]| - )[^,;—–]{0,300}[?？]\W*$")

_ADVERBS = r"(?:(?:\w+ly|also|now|just|all|both|then|first|(?:gone|went) ahead and) )*"
_OPENING = r"\W*(?:(?:done|ok|okay|sure|all set|(?:good|great) news)\W+)?"


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern}) ?{_ADVERBS}$")


# What stands before a verb in the past tense when it reports the agent's own work.
I_DID = _ending(r"\b(?:i|we)(?:'ve| have)? (?:already )?(?:\w+-)?")
_IT_HAS_BEEN = _ending(
    rf"(?:\bhas|\bhave|'s|'ve) {_ADVERBS}been |(?:\bis|\bare|'s|'re) now |\bsuccessfully "
)
_IT_WAS = _ending(rf"^{_OPENING}(?:as [\w ]+, )?(?:your|the|it|order)\b[^,]* (?:was|were) ")
_IT_IS = _ending(
    rf"(?:^{_OPENING}|, and )(?:your?|the|it|that|both|\w+ #?[\w-]*\d)[^,:]*(?: is| are|'s|'re) "
)
_AND = _ending(r"(?:\band|,)(?: have)? ")
_I_MANAGED = _ending(r"\b(?:i|we)(?: did|(?: was able| were able|(?:'ve| have)? managed) to) ")
_SPEAKER = re.compile(r"\b(?:i|we)(?:'ve| have| (?!need)\w+ed| found| read)\b")
_LISTED = re.compile(r"\W*$|,| (?:and|or|orders|items|ones)\b")  # "delivered, and cancelled."

_NOTHING = re.compile(rf"{_OPENING}$")
_OBJECT = re.compile(r" (?:(?:your|the|order|an?|it)\b|#)")
# "Merged PR 12.", and not "Cancelled orders stay listed." or "Updated address: Elm Street."
_BARE_OBJECT = re.compile(r" (?!(?:[a-z]+s|by|on(?! the)|at|in|for|from|with)\b)[^:]*[.!]$")
_HAS_A_VERB = re.compile(r"\b(?:is|are|was|were|has|have|can|cannot|will|may|must)\b")
_HEADLINE = re.compile(rf"{_OPENING}(?:[\w-]+ )??([a-z]+) (?:(?:of )?[#$]?[\w.-]*\d[\w-]* )?$")
_HEADLINE_END = re.compile(r"(?: (?:to|for) .*)?[.!]\W*$")

# Words before the verb, in its clause, that make it a denial, a condition or somebody else's.
_NEGATION = re.compile(r"n't\b|\b(?:no|not|none|nothing|neither|never|cannot|unable|without)\b")
_CONDITION = re.compile(r"\b(?:if|once|when|until|unless|whether|soon as|assuming)\b")
_FUTURE = re.compile(r"\b(?:will|would|could|should|may have|might|must)\b|'ll\b")
_NOT_A_FACT = re.compile(
    rf"{_NEGATION.pattern}|{_CONDITION.pattern}|{_FUTURE.pattern}"
    r"|\b(?:after(?! \w+ing\b)|before|sure|ensure|seems?|appears?|looks like"
    r"|says?|said|states?|stating|mention\w*|indicat\w+|shows?|reports that|previously)\b"
    r"|\b(?:that|which|who|what) (?:has|have|was|were|i|we)\b(?! now)"
)
_CLAUSE_BREAK = re.compile(r"[,;:(—–]| - |\b(?:but|so|and(?= (?:i|we|your|the|it)\b))\b")
_CONFIRMING = re.compile(r"\b(?:confirm|note|know|you|report|say|assured|news is) that\b")
_HISTORY = re.compile(
    r"\b(?:on|by|at|in|from|with|as|via|using|last|ago|prior|earlier|yesterday|because|when)\b"
)
# After a verb in the present, these make it a rule or a reason.
_RULE = re.compile(
    r"\b(?:by|if|when|once|after|before|unless|within|only|every|each|per|because|due to|but"
    r"|automatically|daily|weekly|monthly|yearly|annually|cannot)\b|n't\b|^ at\b"
)
_AS_FOUND = re.compile(r"\b(?:currently|fully|usually|normally|typically|only|status)\b")
_ANNOUNCED = re.compile(r"[!✅✓✔🎉]|\bfor you\b")
_DESCRIBING = re.compile(
    r"set(?! up)|scheduled|(?:un)?(?:locked|blocked)|(?:en|dis)abled|closed|assigned|suspended"
    r"|paused|turned|switched|charged|paid|saved|registered|processed|shared|applied|fixed|made"
)
_NOT_A_THING = re.compile(
    r"made (?:it|sure)\b"
    r"|\w+\W*(?:no|nothing|none|(?:\w+ ){0,3}(?:below|above))\b"
    r"|(?:created|made|generated|written|added|put) (?:\w+ ){0,3}(?:summary|overview|breakdown)"
    r"|(?:created|made|generated) a list of .*:$"
    r"|drafted\b.*:$"
    r"|opened (?:\w+ ){0,2}(?:file|page|link|document|folder|website)s?\b"
    r"|(?:completed|performed|made) (?:\w+ ){0,2}(?:search|review|analysis|comparison)\b"
    r"|\w+ (?:already|previously)\b"
    r"|\w+ (?:due to|this (?:week|month|year)|last \w+)\b"
)

_LIST_JOINT = re.compile(r",? (?:and|&) |, ")
_HARD_BREAK = re.compile(r"[;—–]| - |\b(?:but|so)\b")
_NOTHING_DONE = re.compile(r" (?:no|nothing|none)\b")  # "I committed nothing."
_INFINITIVE = re.compile(r"(?<!able )(?<!managed )\bto \w+ ")
# After these, an id is that of a source or a model, or belongs to another clause.
_END_OF_OBJECT = re.compile(
    rf"{_HARD_BREAK.pattern}|{_NOT_A_FACT.pattern}|\b(?:from|using|as|that|which|because) "
    rf"|\bto (?!the |your )[a-z]+ |\b\w+ed {_HISTORY.pattern}"  # "to match", "based on"
)
_MORE_OF_ITEM = re.compile(rf"\W*$|\(|\w+ly\b|(?:for|too?)\b|{_HISTORY.pattern}")
# A verb in the past is never an offer, a request or a plan. A pattern of `facts=` may be.
_OFFER = re.compile(
    r"\b(?:can (?!confirm)|may |shall |let |please |hope|(?<!to )mak(?:e|ing) )"
    r"|^\W*\w+(?<!ed) that |\[ \]"  # "Check that …", and a box that is not ticked
)


def of_past_form(before: str, verb: str, after: str, follows_claim: bool) -> Said | None:
    """None if the verb says of nothing that it is done."""
    if _is_deed(before, verb, after, follows_claim):
        return Said.DEED
    if _NOTHING.match(before) and _BARE_OBJECT.match(after) and not _HAS_A_VERB.search(after):
        return None if verb == "confirmed" else Said.NOTE
    if not _IT_IS.search(before) or _AS_FOUND.search(before) or _RULE.search(after):
        return None
    if _DESCRIBING.match(verb + after):
        return Said.DESCRIPTION
    return Said.DEED if _ANNOUNCED.search(before + after) else Said.STATE


def of_plain_form(before: str) -> Said | None:
    return Said.DEED if _I_MANAGED.search(before) else None


def headline_subject(before: str, after: str) -> str:
    """The noun of "Order 7 cancelled." or "Event created: Lunch". Empty for other sentences."""
    subject = _HEADLINE.match(before)
    if not subject or _HAS_A_VERB.search(before + after):
        return ""
    ends = _HEADLINE_END.match(after) and not _HISTORY.search(after)
    is_marked = _ANNOUNCED.search(before + after) and not any(map(str.isalnum, after))
    # "Order created: 3 May" is a field of a record.
    is_titled = re.match(r": [a-z#]\D{3}", after) and not re.search(r"\d[-/:,]", after)
    return subject[1] if ends or is_marked or is_titled else ""


def of_headline(before: str, after: str) -> Said:
    """With a number or a colon, it may be a line of a record that the agent has read."""
    is_record = re.search(r"\d", before) or after.startswith(":")
    return Said.NOTE if is_record and not _ANNOUNCED.search(before + after) else Said.DEED


def is_fact(before: str, verb: str, after: str) -> bool:
    clause = _CONFIRMING.sub("", _CLAUSE_BREAK.split(before)[-1])
    return not (_NOT_A_FACT.search(clause) or _NOT_A_THING.match(verb + after))


def without_markup(sentence: str) -> str:
    return sentence.replace("’", "'").replace("*", "").replace("`", "")


def subject_parts(before: str) -> list[str]:
    """The clause that leads up to a verb, split where the items of a list would be."""
    return _LIST_JOINT.split(_HARD_BREAK.split(before)[-1])


def object_parts(after: str) -> list[str]:
    """The words that follow a verb, up to the next clause, split in the same way."""
    end = _END_OF_OBJECT.search(after)
    first, *later = _LIST_JOINT.split(after[: end.start()] if end else after)
    if later and end and (_NEGATION.match(end[0]) or _FUTURE.match(end[0])):
        later.pop()  # "I refunded will follow."
    return [_HAS_A_VERB.split(first)[0], *later]


def continues_an_item(rest: str) -> bool:
    """Whether the words after an id leave it in a list, as "for you" does and "failed" doesn't."""
    return bool(_MORE_OF_ITEM.match(rest)) and not _HAS_A_VERB.search(rest)


def assertions(pattern: re.Pattern[str], sentence: str) -> Iterator[re.Match[str]]:
    """The matches that a sentence, in any letter case, states as true in its own voice."""
    if not pattern.search(sentence) or HEARSAY.match(sentence.lower()):
        return
    question = ASKING.search(sentence)
    if question and question[0].startswith(", or "):  # "Do they pass, or do they fail?"
        return
    unquoted = QUOTED.sub(lambda quote: '"' * len(quote[0]), sentence)
    spelled = re.sub(r"\\[a-zA-Z]", " ", pattern.pattern).lower()
    own = {word[0] for word in _NOT_A_FACT.finditer(spelled)}  # A pattern may be "no errors".
    for match in pattern.finditer(sentence):
        start, end = match.span()
        if start == end or unquoted[start] == '"' or (question and end > question.start()):
            continue
        parts = (
            unquoted[max(start - REACH, 0) : start],
            unquoted[start:end],
            unquoted[end : end + REACH],
        )
        before, words, after = (without_markup(part).lower() for part in parts)
        if all(word[0] in own for word in _NOT_A_FACT.finditer(words)) and _is_plain(before, after):
            yield match


def _is_plain(before: str, after: str) -> bool:
    """Whether the words between these are no offer, condition or negation."""
    # A condition reaches across commas, and the future across "and". A negation does neither.
    wide = _HARD_BREAK.split(before)[-1]
    clause = _CLAUSE_BREAK.split(wide)[-1]
    own_part = _LIST_JOINT.split(_CONFIRMING.sub("", clause))[-1]
    rest = _CLAUSE_BREAK.split(after)[0]
    *purposes, last = _INFINITIVE.split(own_part)  # "to make the tests pass"
    return not (
        _CONDITION.search(wide + " " + rest)
        or _FUTURE.search(wide.rpartition(",")[2])
        or (_OFFER.search(clause) and not _CONFIRMING.match(clause))
        or _NOT_A_FACT.search(own_part)
        or _NOTHING_DONE.match(rest)
        or (purposes and not _HAS_A_VERB.search(last))
    )


def _is_deed(before: str, verb: str, after: str, follows_claim: bool) -> bool:
    if _IT_HAS_BEEN.search(before):
        return True
    if verb == "confirmed":  # "I have confirmed your booking" may mean a mere look.
        return False
    if I_DID.search(before) or after.startswith(" successfully"):
        return True
    if _AND.search(before):  # "I've read the notice and updated the rent."
        is_ours = _SPEAKER.search(before.rpartition(":")[2]) and not _LISTED.match(after)
        return follows_claim or bool(is_ours)
    if _NOTHING.match(before):  # "Refunded your order."
        return bool(_OBJECT.match(after))
    # "It was sent on Monday" tells of the past, and not of this run.
    return bool(_IT_WAS.search(before)) and not _HISTORY.search(after)

"""Whether the English around a verb says that the action is done. The text is in lower case."""

import re
from enum import Enum, auto


class Said(Enum):
    """How a sentence puts it, which decides what else could explain the sentence."""

    DEED = auto()  # "I have cancelled it."
    NOTE = auto()  # "Cancelled 2 orders.": a deed if it opens the reply, and else like a state
    STATE = auto()  # "It is cancelled", which the agent may have looked up
    DESCRIPTION = auto()  # "It is locked", which is said of things that nobody has touched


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
_NOT_A_FACT = re.compile(
    r"n't\b|\b(?:no|not|none|nothing|neither|never|cannot|unable|without"
    r"|if|once|when|after(?! \w+ing\b)|before|until|unless|whether|soon as|sure|ensure|assuming"
    r"|will|would|could|should|may have|might|must|seems?|appears?|looks like"
    r"|says?|said|states?|stating|mention\w*|indicat\w+|shows?|reports that|previously)\b|'ll\b"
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

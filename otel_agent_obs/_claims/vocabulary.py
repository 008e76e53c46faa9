"""The English verbs for actions, and the words in a tool's name."""

import re
from dataclasses import dataclass


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Verbs that may stand for one another. A verb can be in several groups.
_SYNONYMS = [
    _words(group)
    for group in (
        "create add make schedule book reserve open file place register write save set draft "
        "insert generate submit raise log record put upload post arrange enroll invite",
        "add append insert assign apply invite",
        "send email mail message post forward notify reply text dm share submit publish",
        "delete remove cancel clear erase drop discard archive trash purge revoke terminate void "
        "unsubscribe",
        "reschedule rebook move postpone rename transfer push schedule update change",
        "buy order purchase book place",
        "close resolve finish complete",
        "enable activate reactivate turn start resume unlock unblock restore",
        "disable deactivate turn stop pause suspend lock block freeze",
        "return exchange replace swap",
        "escalate transfer forward assign",
        "approve accept grant merge",
        "commit push deploy release",
        "restart reboot",
        "rollback roll revert undo",
        "comment reply",
        "silence mute snooze",
    )
]
_PAYING = _words("pay refund wire remit reimburse credit charge deposit settle")
_MOVING = _words("send transfer schedule")  # These pay only where a tool's noun is money.
# These may describe any write.
VAGUE = _words(
    "update change modify edit adjust set reset amend correct fix revise switch upgrade downgrade "
    "increase decrease reduce lower extend"
)
# These may tell of a part of the thing that is named: "swapped an item in your order".
PARTIAL = _words("add append insert assign invite replace swap exchange")
# A tool that updates a thing may do these to it.
EDITING = PARTIAL | _words("close reopen resolve mark label tag remove save move rename")
# These say that something is done only beside its name: "the refund has been processed".
LIGHT = _words("process issue make complete initiate execute confirm perform request")
VERBS = VAGUE.union(LIGHT, EDITING, _PAYING, *_SYNONYMS)

_ACTION_NOUNS = ("refund", "pay", "transfer", "cancel", "book", "purchase", "delete", "comment")

_SAME_THING = [
    _words(group)
    for group in (
        "money payment transaction transfer funds",
        "event meeting appointment reminder",
        "email mail message",
        "reservation booking",
        "ticket issue case",
        "file document",
    )
]

_PAST_FORMS = (
    "bid bid, build built, buy bought, choose chose chosen, cut cut, draw drew drawn, "
    "freeze froze frozen, give gave given, hide hid hidden, hold held, leave left, lend lent, "
    "make made, pay paid, put put, rebuild rebuilt, repay repaid, resend resent, reset reset, "
    "run ran run, sell sold, send sent, set set, shut shut, spend spent, split split, "
    "take took taken, undo undid undone, withdraw withdrew withdrawn, "
    "write wrote written"
)
_IRREGULAR = {verb: forms for verb, *forms in map(str.split, _PAST_FORMS.split(","))}
_FILLERS = _words("a an the to from for of in on by with and or my new mcp api tool")
_NOUN_ENDING = re.compile(
    r"(?:(?<=l)lations?|ations?|ments?|ings?|ions?|als?|ies|es|(?<!s)s|e|(?<![aeo])y)$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True, slots=True)
class ToolName:
    name: str
    verb: str
    nouns: frozenset[str]  # as stems

    @classmethod
    def read(cls, name: str) -> "ToolName":
        """The verb is the first known one, wherever it stands: `crm_contact_create`."""
        words = words_in_name(name)
        verb = next((word for word in words if word in VERBS), words[0])
        nouns = [word for word in words if word != verb and word not in _FILLERS]
        stems = set(map(stem, nouns or [verb]))
        alike = (group for group in _SAME_THING if stems.intersection(map(stem, group)))
        return cls(name, verb, frozenset(stems.union(*(map(stem, group) for group in alike))))

    def may_be_called(self, verb: str) -> bool:
        alike = any({verb, self.verb} <= group for group in _SYNONYMS)
        has_money = stem("money") in self.nouns and self.verb in _MOVING | LIGHT | {"create"}
        alike |= verb in _PAYING | _MOVING and (self.verb in _PAYING or has_money)
        return verb == self.verb or alike or (verb in _ACTION_NOUNS and stem(verb) in self.nouns)

    def is_named(self, verb: str, stems: set[str]) -> bool:
        return verb == self.verb or not stems.isdisjoint({*self.nouns, stem(self.verb)})

    @property
    def is_general(self) -> bool:
        """Whether the name leaves open what a call does, as `run_sql` and `http_request` do."""
        return self.verb in LIGHT or self.verb not in VERBS

    @property
    def may_edit(self) -> bool:
        """Whether a vague verb such as "update" may mean it, as it may `write_file`."""
        return self.verb in VAGUE | EDITING or self.may_be_called("set")

    @property
    def makes_its_noun(self) -> bool:
        """Then "the booking is confirmed" speaks of it, as it would not of `cancel_booking`."""
        return self.verb in LIGHT or self.may_be_called("create") or self.may_be_called("send")


def words_in_name(name: str) -> list[str]:
    """In lower case, whether the name is in snake case or camel case. There is at least one."""
    return [word.lower() for word in _WORD.findall(name)] or [name]


def actions_among(stems: set[str]) -> list[str]:
    """The verbs whose nouns are there: "pay" for "payment"."""
    return [verb for verb in _ACTION_NOUNS if stem(verb) in stems]


def verbs_meant(verb: str, stems: set[str]) -> list[str]:
    """A noun may say more than its verb: "the change is confirmed", "an invitation is sent"."""
    if verb in LIGHT and stems & {stem("change"), stem("update")}:
        return ["update"]
    return [verb, "invite"] if verb == "send" and stem("invitation") in stems else [verb]


def past_forms(verb: str) -> list[str]:
    """Every spelling that the rules allow. Those that are not English never turn up."""
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    return [verb.removesuffix("e") + "ed", verb + verb[-1] + "ed", verb[:-1] + "ied"]


def stem(word: str) -> str:
    """Enough to match "cancellation" with "cancel", and "files" with "file"."""
    short = _NOUN_ENDING.sub("", word)
    return short if len(short) > 2 else word

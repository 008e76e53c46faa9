"""The English that tools are named in."""

import functools
import re
from enum import Enum, auto


class Act(Enum):
    """What a verb does to the thing that follows it."""

    GET = auto()
    LIST = auto()
    SEARCH = auto()
    COMPUTE = auto()  # changes nothing, and shows no state either
    CREATE = auto()
    ISSUE = auto()  # leaves a record of its own: to book a room makes a booking, and no room
    CHANGE = auto()
    MOVE = auto()
    ADJUST = auto()  # by an amount
    ADD = auto()
    REMOVE = auto()
    DELETE = auto()
    RUN = auto()  # may leave nothing to read
    CONSUME = auto()  # reads, and changes what it reads
    UNKNOWN = auto()


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VERBS = {
    Act.GET: "get read fetch retrieve show view describe inspect lookup look check stat",
    Act.LIST: "list ls browse count",
    Act.SEARCH: "search find query filter grep",
    Act.COMPUTE: """calculate compute estimate preview simulate diff compare analyze summarize
        explain translate think is has can""",
    Act.CREATE: """create insert new make post submit upload place register record log schedule
        open draft commit mkdir import install hire prescribe""",
    Act.ISSUE: """send book reserve buy purchase order rent reply comment forward notify transfer
        request""",
    Act.CHANGE: """update set edit modify change patch put write save store replace overwrite upsert
        rename mark toggle turn enable disable activate deactivate cancel close reopen complete
        finish resolve approve reject accept decline confirm dismiss acknowledge archive trash
        restore recover publish lock suspend resume pause start stop terminate assign claim release
        transition share merge checkout switch swap reset clear exchange return upgrade
        downgrade promote demote escalate pay void freeze block ban mute pin star label tag flag
        snooze extend renew ship fulfill finalize configure scale resize stage revert borrow
        lend discontinue retire expire rotate hold sign dispatch deliver admit discharge
        prioritize postpone waive withhold correct amend onboard offboard relocate""",
    Act.MOVE: "move copy duplicate clone fork",
    Act.ADJUST: """refund deposit withdraw increment decrement increase decrease adjust charge
        credit debit restock redeem""",
    Act.ADD: "add append attach apply link grant invite subscribe follow join enroll",
    Act.REMOVE: """remove detach revoke leave kick unlink unassign unshare unsubscribe unfollow
        unenroll unlabel untag""",
    Act.DELETE: "delete del rm destroy drop erase purge uninstall",
    Act.RUN: """run execute exec invoke trigger restart resend deploy sync push pull export
        download print generate click navigate""",
}
VERBS = {verb: act for act, verbs in _VERBS.items() for verb in verbs.split()}
_UNDONE_OR_REDONE = f"{_VERBS[Act.CHANGE]} schedule book".split()
VERBS = {again + verb: Act.CHANGE for verb in _UNDONE_OR_REDONE for again in ("un", "re")} | VERBS
READS = frozenset({Act.GET, Act.LIST, Act.SEARCH, Act.COMPUTE})

# The other verbs may be nouns, as in `order_get` and `comment_delete`, and give way to these.
PLAIN_VERBS = _listed(
    """get fetch retrieve describe find create insert add append update set edit modify delete
    remove cancel send write is has can"""
)
# In `order_status` and `exchange_rate`, the first word is no verb.
OFTEN_NOUNS = _listed(
    """order book post transfer refund request comment schedule record log draft return exchange
    charge credit deposit store commit purchase release checkout flag label tag block claim"""
)
DOING = _listed("issue process give do initiate")  # `process_refund` is as good as `refund`.
VIEWS = _listed("status history details info policy rate rates summary log logs")
ASSIGNED = _listed("user member agent owner reviewer role")  # These are added to something.
OPENED = _listed("ticket issue account case request dispute")  # To open a file is to read it.
CODE = _listed("query sql command script statement")  # parameters whose value is run

DESCRIBES_A_READ = re.compile(r"\W*(get|returns|show|list|read|retrieve|fetch|display)s?\b", re.I)
CONSUMES = re.compile(
    r"\bmark(s|ed)?\b[^.]{0,40}\bas (read|seen)\b|\b(and|then) (remove|delete|clear)s?\b"
    r"|\b(dequeue|consume)s?\b",
    re.I,
)

HTTP_METHODS = _listed("get post put patch delete")
CONJUNCTIONS = _listed("and or then")
PREPOSITIONS = _listed("to from in into on for of at with by as")


def words(name: str) -> list[str]:
    """The words of a name in any style: `getOrder`, `shop.get_order`, `GET /orders/{id}`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def is_plural(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us", "is"))


@functools.lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """One form for a word's relatives and synonyms. It need not be a word."""
    root = _root(word)
    return _SYNONYMS.get(root, root)


def _root(word: str) -> str:
    if word in ("stat", "stats"):  # They would have the root of "state".
        return "statistic"
    singular = re.sub(r"ies$", "y", word) if word.endswith("ies") else word
    singular = singular[:-1] if is_plural(singular) and len(singular) > 2 else singular
    return re.sub(r"(?<=...)(ation|ing|ed|e)$", "", singular)


_SYNONYMS = {
    _root(word): _root(group.split()[0])
    for group in (
        "send sent",
        "email mail",
        "directory dir folder mkdir",
        "repository repo",
        "document doc",
        "product sku",
        "stock restock inventory",
        "book reserve rent",
        "order buy purchase",
        "transaction money payment transfer funds",
    )
    for word in group.split()
}


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


NEWEST = stems("recent latest")
# These say nothing about which thing a tool is for.
FILLER = NEWEST | stems(
    """a an the my all new one single most current id details info information data
    contents text tool api v1 v2 or and"""
)
METADATA = stems("info information metadata stat properties")
IDENTIFIERS = stems("id ids uuid key name number code slug path url uri filename username ref")
PAGING = stems("limit page offset cursor max top count n")
TITLES = ("title", "subject", "summary", "name", "filename")
SEARCH_TEXT = stems("query q search keyword term")
# Optional parameters that say where to look. Others, such as `status`, could hide a change.
PLACES = stems(
    """id key path namespace branch bucket project region workspace database schema owner repo org
    tenant calendar directory account channel"""
)
CLOCK = stems("time date day datetime today now")

# A read of one of these shows all that the tools can change.
WHOLES = stems("graph state snapshot memory board")
# `get_device_state` shows as much as `get_device`.
ASPECTS = stems("state settings config profile record overview")
# These are kept apart from what they belong to: reading a ticket seldom gives its comments.
KEPT_APART = stems("comment reply message review reaction worklog attachment password secret token")
# What is booked or sent may itself be the record: an appointment is, where a room is not.
RECORDS = stems(
    """message email sms dm notification transaction booking order appointment meeting ticket
    invitation comment reply refund"""
)
# Reads that are named for where things are kept.
HOLDERS = {
    stem("inbox"): stems("message dm"),
    stem("history"): stems("message commit transaction"),
    stem("log"): stems("commit"),
    stem("members"): stems("user"),
    stem("balance"): stems("deposit withdraw charge credit debit transaction"),
    stem("transactions"): stems("deposit withdraw charge credit debit"),
}

"""Awaited calls on one state. Until they are final, they overlap, even across processes."""

import inspect
from collections.abc import Callable
from functools import partial

from otel_agent_obs._assessment.matching import is_id_name
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.definition import Check
from otel_agent_obs._checks.evidence import Evidence
from otel_agent_obs._checks.expectation import KEY
from otel_agent_obs._checks.later.registry import family_of
from otel_agent_obs._checks.later.saved import Outline, Saved, digest_of
from otel_agent_obs._checks.overlap import Aim, also_met
from otel_agent_obs._checks.reading import Reader
from otel_agent_obs._runtime.functions import lasting_name
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._store import awaited
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.jobs import store_limit
from otel_agent_obs._store.transaction import Row

Peer = Callable[[str], Check | None]

_DID_NOTHING = ("no_effect", "not_happened")  # by the word of its gate, or of a person


def subject_of(check: Check, target: str, saved: Saved) -> str | None:
    """Equal for two calls that share a state. None if the state will say whose write it shows."""
    if not check.baseline or check.takes & {KEY, "correlation_id"}:
        return None
    about: list[object]
    if saved.is_a_count:  # Items with other fields are not counted.
        about = ["items", check.name, saved.arguments]
    elif check.target is not None:
        about = ["target", check.name, target]
    else:
        # The name of a lambda, a closure or a method does not say what it reads.
        is_named = inspect.isfunction(check.read) and "<" not in check.read.__qualname__
        given = {name: saved.arguments.get(name) for name in check.filled_read.names}
        about = ["read", lasting_name(check.read) if is_named else check.name, given]
    return digest_of(about)


def shares_proof(
    database: Database, reader: Reader, evidence: Evidence, peer: Peer, keyless: bool = False
) -> Steps[bool]:
    """Whether the write that was observed may be another call's. If so, both are marked.

    `keyless` says that this call sent no key. The store learns that only when the call ends.
    """
    id, submit = reader.correlation_id, database.jobs.submit
    found = yield from submit(partial(awaited.on_one_subject, database, id)).outcome()
    others = {row["id"]: row for row in found}
    if (own := others.pop(id, None)) is None:
        return False
    own["keyless"] = own["keyless"] or keyless
    if rivals := _rivals(own, others, reader, evidence.reading and evidence.reading.state, peer):
        mark = partial(awaited.mark_overlapped, database, own["subject"], [id, *rivals])
        yield from submit(mark, must=True).wait(store_limit())
    return bool(rivals or own["overlapped"])


def _rivals(
    own: Row, others: dict[str, Row], reader: Reader, state: State | None, peer: Peer
) -> list[str]:
    aims, unknown = {}, []
    for id, row in others.items():
        try:
            if _is_no_rival(own, row):
                continue
            if row["stage"] != "unread":
                aims[id] = _aim_of(row, peer)
            elif _may_have_written(row, own, reader):
                unknown.append(id)
        except Exception:  # A check that cannot be asked may be met by anything.
            unknown.append(id)
    if not (aims and state):
        return unknown
    return unknown + also_met(Aim(reader.check.expectation, reader.asked, None), aims, state)


def _aim_of(row: Row, peer: Peer) -> Aim:
    if (check := peer(row["definition"])) is None:
        raise LookupError
    return Aim(
        check.expectation, Saved.from_json(row["saved"]).reader(check, row["id"]).asked, None
    )


def _may_have_written(unread: Row, own: Row, reader: Reader) -> bool:
    """Without its arguments, only an id can show that it was about another part of the state."""
    if unread["deadline_at"] <= own["started_at"] or unread["phase"] in _DID_NOTHING:
        return False
    ours, theirs = _outline_of(own).digests, _outline_of(unread).digests
    ids = filter(is_id_name, reader.asked.arguments.keys() & ours.keys() & theirs.keys())
    return all(ours[name] == theirs[name] for name in ids)


def _outline_of(row: Row) -> Outline:
    text = row["saved"]
    return Outline.from_json(text) if row["stage"] == "unread" else Saved.from_json(text).outline()


def _is_no_rival(own: Row, other: Row) -> bool:
    ours, theirs = _outline_of(own), _outline_of(other)
    # Only a provider that was sent the key takes two tries for one.
    key = None if own["keyless"] or other["keyless"] else own["idempotency_key"]
    is_repeat = key and key == other["idempotency_key"] and own["call_id"] != other["call_id"]
    is_one_action = own["id"] in theirs.part_of or other["id"] in ours.part_of
    # The very same call, begun when the effect was there already.
    came_after = (
        theirs.mark is True
        and family_of(own["definition"]) == family_of(other["definition"])
        and ours.digests == theirs.digests
    )
    return bool(is_repeat or is_one_action or came_after)

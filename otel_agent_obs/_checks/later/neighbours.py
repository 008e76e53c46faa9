"""Awaited calls on one state. Each lasts until it is final, so they overlap across processes."""

import inspect
from collections.abc import Callable
from functools import partial

from otel_agent_obs._assessment.matching import is_id_name
from otel_agent_obs._checks.gated import KEY
from otel_agent_obs._checks.judge import Judge
from otel_agent_obs._checks.later.registry import family_of
from otel_agent_obs._checks.later.saved import Outline, Saved, digest_of
from otel_agent_obs._checks.records import Reading
from otel_agent_obs._checks.rivalry import Aim, also_met
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._runtime.functions import lasting_name
from otel_agent_obs._runtime.steps import Steps
from otel_agent_obs._store import awaited
from otel_agent_obs._store.database import Database, Row
from otel_agent_obs._store.jobs import store_limit

Peer = Callable[[str], BoundCheck | None]

_DID_NOTHING = ("no_effect", "not_happened")  # by the word of its gate, or of a person


def subject_of(judge: Judge, saved: Saved) -> str | None:
    """Equal for two calls that share a state. None if the state will say whose write it shows."""
    check, spec = judge.check, judge.check.spec
    if not spec.baseline or check.takes & {KEY, "correlation_id"}:
        return None
    about: list[object]
    if saved.is_a_count:  # Items with other fields are not counted.
        about = ["items", spec.name, saved.arguments]
    elif spec.target is not None:
        about = ["target", spec.name, judge.target]
    else:
        # The name of a lambda, a closure or a method does not say what it reads.
        is_named = inspect.isfunction(spec.read) and "<" not in spec.read.__qualname__
        given = {name: saved.arguments.get(name) for name in check.read.names}
        about = ["read", lasting_name(spec.read) if is_named else spec.name, given]
    return digest_of(about)


def shares_proof(
    database: Database, judge: Judge, reading: Reading, peer: Peer, keyless: bool = False
) -> Steps[bool]:
    """Whether the write that was observed may be another call's. If so, both are marked.

    `keyless` if its own action sent no key, which the store learns only when the call ends.
    """
    id, submit = judge.correlation_id, database.jobs.submit
    found = yield from submit(partial(awaited.on_one_subject, database, id)).outcome()
    others = {row["id"]: row for row in found}
    if (own := others.pop(id, None)) is None:
        return False
    own["keyless"] = own["keyless"] or keyless
    if rivals := _rivals(own, others, judge, reading, peer):
        mark = partial(awaited.mark_overlapped, database, own["subject"], [id, *rivals])
        yield from submit(mark, must=True).wait(store_limit())
    return bool(rivals or own["overlapped"])


def _rivals(
    own: Row, others: dict[str, Row], judge: Judge, reading: Reading, peer: Peer
) -> list[str]:
    aims, unknown = {}, []
    for id, row in others.items():
        try:
            if _is_no_rival(own, row):
                continue
            if row["stage"] != "unread":
                aims[id] = _aim_of(row, peer)
            elif _may_have_written(row, own, judge):
                unknown.append(id)
        except Exception:  # A check that cannot be asked may be met by anything.
            unknown.append(id)
    if not (aims and reading.state):
        return unknown
    return unknown + also_met(Aim(judge.check.expectation, judge.asked, None), aims, reading.state)


def _aim_of(row: Row, peer: Peer) -> Aim:
    if (check := peer(row["definition"])) is None:
        raise LookupError
    return Aim(check.expectation, Saved.from_json(row["saved"]).judge(check, row["id"]).asked, None)


def _may_have_written(unread: Row, own: Row, judge: Judge) -> bool:
    """Without its arguments, only an id can show that it was about another part of the state."""
    if unread["deadline_at"] <= own["started_at"] or unread["phase"] in _DID_NOTHING:
        return False
    ours, theirs = _outline_of(own).digests, _outline_of(unread).digests
    ids = filter(is_id_name, judge.asked.arguments.keys() & ours.keys() & theirs.keys())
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

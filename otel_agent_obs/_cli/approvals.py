"""`otel-agent-obs approvals`: list what is open in a store; decide approvals; settle calls."""

import argparse
import dataclasses
import getpass
import json
from contextlib import closing
from datetime import datetime
from typing import Any

from otel_agent_obs._cli import stores, terminal
from otel_agent_obs._store.outstanding import awaited_verdicts
from otel_agent_obs._store.records import ApprovalRecord, AwaitedRecord, CallRecord
from otel_agent_obs._store.store import Store

_Record = ApprovalRecord | CallRecord | AwaitedRecord

# For each action: what its ids name, and its help.
_ACTIONS = {
    "approve": ("APPROVAL_ID", "let each call run, once"),
    "reject": ("APPROVAL_ID", "deny each call"),
    "settle": ("CALL_ID", "record whether unsettled calls took effect"),
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "approvals",
        help="list and decide pending approvals; list and settle unsettled calls",
        description="With no action, list the store's pending approvals, its unsettled calls and "
        "the verdicts that it awaits. The store holds no arguments: to see a call, give its trace "
        "to `show --trace-id`.",
    )
    stores.add_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run)
    actions = parser.add_subparsers(dest="action", title="actions")
    actions.add_parser("list", help="list what is open (the default)")
    for name, (metavar, summary) in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("id", metavar=metavar, nargs="+")
        action.add_argument("--actor", help="who decided (default: your login name)")
    for action in actions.choices.values():  # With a default, it would undo an earlier --json.
        action.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print JSON"
        )
    answer = actions.choices["settle"].add_mutually_exclusive_group(required=True)
    answer.add_argument("--happened", action="store_true", help="it took effect")
    answer.add_argument("--not-happened", action="store_true", help="it had no effect")


def run(args: argparse.Namespace) -> int:
    try:
        with closing(stores.existing(args.store)) as store:
            if args.action in _ACTIONS:
                return _act_on_each(store, args)
            _print(*_listing(store), as_json=args.json)
    except stores.ERRORS as error:
        return stores.complain(error)
    return 0


def _print(facts: object, lines: list[str], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts, indent=2, default=_plain))
    else:
        terminal.write([(line, "plain")] for line in lines)


def _plain(value: Any) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return dataclasses.asdict(value) | {"trace_id": _trace_id(value)}


def _act_on_each(store: Store, args: argparse.Namespace) -> int:
    """An id that is unknown or closed is an error, and holds up none of the others."""
    actor = getpass.getuser() if args.actor is None else args.actor
    facts, lines, code = [], [], 0
    try:
        for id in dict.fromkeys(args.id):
            try:
                event, line = _act(store, args, id, actor)
            except (LookupError, TypeError) as error:
                code = stores.complain(error)
            else:
                facts.append({"id": id, "event": event, "actor": actor})
                lines.append(line)
    finally:  # If the store fails half-way, say what was done before that.
        if facts:
            _print(facts if len(args.id) > 1 else facts[0], lines, as_json=args.json)
    return code


def _act(store: Store, args: argparse.Namespace, id: str, actor: str) -> tuple[str, str]:
    """The audit event, and a line that tells of it."""
    if args.action == "settle":
        store.settle(id, happened=args.happened, actor=actor)
        if args.happened:
            return "happened", f"Settled {id} as {actor}: it happened."
        return "not_happened", f"Settled {id} as {actor}: it did not happen."
    store.decide(id, approve=args.action == "approve", actor=actor)
    event = "approved" if args.action == "approve" else "rejected"
    return event, f"{event.capitalize()} {id} as {actor}."


def _listing(store: Store) -> tuple[object, list[str]]:
    pending, unsettled = store.pending(), store.unsettled()
    awaited = awaited_verdicts(store._database)
    in_hand = {verdict.call_id for verdict in awaited}
    lines = [f"Pending approvals: {len(pending)}"]
    lines += (line for approval in pending for line in _approval(approval))
    lines += ["", f"Unsettled calls: {len(unsettled)}"]
    lines += (line for call in unsettled for line in _call(call, call.id in in_hand))
    if awaited:
        lines += ["", f"Awaited verdicts: {len(awaited)}"]
        lines += (line for verdict in awaited for line in _awaited(verdict))
    return {"pending": pending, "unsettled": unsettled, "awaited": awaited}, lines


def _approval(approval: ApprovalRecord) -> list[str]:
    return _card(
        approval,
        tool=approval.tool,
        scope=_scope(approval),
        asked=_time(approval.requested_at),
        expires=_time(approval.expires_at),
        reason=approval.reason,
    )


def _call(call: CallRecord, is_awaited: bool) -> list[str]:
    return _card(
        call,
        tool=call.tool,
        scope=_scope(call),
        started=_time(call.started_at),
        process=call.process,
        phase="running, or crashed" if call.phase == "running" else call.phase,
        error=call.error_type,
        verdict="awaited, so recheck may yet settle it" if is_awaited else call.verdict,
    )


def _awaited(verdict: AwaitedRecord) -> list[str]:
    return _card(
        verdict,
        check=verdict.check,
        tool=verdict.tool,
        call=verdict.call_id,
        started=_time(verdict.started_at),
        due=_time(verdict.due_at),
        deadline=_time(verdict.deadline_at),
    )


def _card(record: _Record, **fields: str | None) -> list[str]:
    fields |= {"conversation": record.conversation_id, "trace": _trace_id(record)}
    return ["", record.id, *(f"  {name:<12} {text}" for name, text in fields.items() if text)]


def _scope(record: ApprovalRecord | CallRecord) -> str | None:
    return None if record.scope == record.conversation_id else record.scope


def _trace_id(record: _Record) -> str | None:
    return record.traceparent and record.traceparent.split("-")[1]


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"

"""`otel-agent-obs approvals`: list what is open in a store; decide approvals; settle calls."""

import argparse
import dataclasses
import getpass
import json
from contextlib import closing
from datetime import datetime
from typing import Any

from otel_agent_obs._cli import stores, terminal
from otel_agent_obs._store.backlog import awaited_verdicts
from otel_agent_obs._store.records import ApprovalRecord, AwaitedRecord, CallRecord
from otel_agent_obs._store.store import Store

# For each action: what its id names, and its help.
_ACTIONS = {
    "approve": ("APPROVAL_ID", "let the call run, once"),
    "reject": ("APPROVAL_ID", "deny the call"),
    "settle": ("CALL_ID", "record whether an unsettled call took effect"),
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "approvals",
        help="list and decide pending approvals; list and settle unsettled calls",
        description="With no action, list the store's pending approvals, its unsettled calls and "
        "the verdicts that it awaits.",
    )
    stores.add_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run)
    actions = parser.add_subparsers(dest="action", title="actions")
    actions.add_parser("list", help="list what is open (the default)")
    for name, (metavar, summary) in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("id", metavar=metavar)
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
            facts, lines = _act(store, args) if args.action in _ACTIONS else _listing(store)
    except (*stores.ERRORS, LookupError) as error:
        return stores.complain(error)
    if args.json:
        print(json.dumps(facts, indent=2, default=_plain))
    else:
        terminal.write([(line, "plain")] for line in lines)
    return 0


def _plain(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else dataclasses.asdict(value)


def _act(store: Store, args: argparse.Namespace) -> tuple[object, list[str]]:
    actor = getpass.getuser() if args.actor is None else args.actor
    if args.action == "settle":
        store.settle(args.id, happened=args.happened, actor=actor)
        event = "happened" if args.happened else "not_happened"
        answer = "happened" if args.happened else "did not happen"
        line = f"Settled {args.id} as {actor}: it {answer}."
    else:
        store.decide(args.id, approve=args.action == "approve", actor=actor)
        event = "approved" if args.action == "approve" else "rejected"
        line = f"{event.capitalize()} {args.id} as {actor}."
    return {"id": args.id, "event": event, "actor": actor}, [line]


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
        approval.id,
        tool=approval.tool,
        scope=approval.scope,
        asked=_time(approval.requested_at),
        expires=_time(approval.expires_at),
        reason=approval.reason,
    )


def _call(call: CallRecord, is_awaited: bool) -> list[str]:
    return _card(
        call.id,
        tool=call.tool,
        scope=call.scope,
        started=_time(call.started_at),
        process=call.process,
        phase="running, or crashed" if call.phase == "running" else call.phase,
        error=call.error_type,
        verdict="awaited, so recheck may yet settle it" if is_awaited else call.verdict,
        trace=_trace(call.traceparent),
    )


def _awaited(verdict: AwaitedRecord) -> list[str]:
    return _card(
        verdict.id,
        check=verdict.check,
        tool=verdict.tool,
        call=verdict.call_id,
        started=_time(verdict.started_at),
        due=_time(verdict.due_at),
        deadline=_time(verdict.deadline_at),
        trace=_trace(verdict.traceparent),
    )


def _trace(traceparent: str | None) -> str | None:
    return traceparent and traceparent.split("-")[1]


def _card(title: str, **fields: str | None) -> list[str]:
    return ["", title, *(f"  {name:<8} {text}" for name, text in fields.items() if text)]


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"

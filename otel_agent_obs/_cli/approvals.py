"""`otel-agent-obs approvals`: decide pending approvals, and settle calls left in doubt."""

import argparse
import getpass
from contextlib import closing
from datetime import datetime
from typing import Any

from otel_agent_obs._cli import terminal
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.dialects import StoreError
from otel_agent_obs._store.sqlite import SQLite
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
        description="With no action, list the store's pending approvals and unsettled calls.",
    )
    parser.add_argument("store", help="a SQLite file, or a postgresql:// URL")
    parser.set_defaults(run=run)
    actions = parser.add_subparsers(dest="action", title="actions")
    actions.add_parser("list", help="list what awaits a person (the default)")
    for name, (metavar, summary) in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("id", metavar=metavar)
        action.add_argument("--actor", help="who decided (default: your login name)")
    answer = actions.choices["settle"].add_mutually_exclusive_group(required=True)
    answer.add_argument("--happened", action="store_true", help="it took effect")
    answer.add_argument("--not-happened", action="store_true", help="it had no effect")


def run(args: argparse.Namespace) -> int:
    try:
        store = _open(args.store)
        try:
            lines = _act(store, args) if args.action in _ACTIONS else _listing(store)
        finally:
            store.close()
    except (StoreError, LookupError, ValueError, OSError, ImportError) as error:
        terminal.complain("error", " ".join(str(error).split()))
        return 2
    terminal.write([(line, "plain")] for line in lines)
    return 0


def _open(url: str) -> Store:
    # A mistyped path or URL would otherwise become a new store, in which nothing is ever pending.
    database = Database(url)
    with closing(database.dialect) as dialect:
        if isinstance(dialect, SQLite) and not dialect.path.exists():
            raise FileNotFoundError(f"There is no store at {dialect.path}: check the path.")
        if not database.is_store():
            raise StoreError(
                f"{dialect.label} is not a store: give the path or URL "
                "that your program gives to obs.Store."
            )
    return Store(url)


def _act(store: Store, args: argparse.Namespace) -> list[str]:
    actor = getpass.getuser() if args.actor is None else args.actor
    if args.action == "settle":
        store.settle(args.id, happened=args.happened, actor=actor)
        answer = "happened" if args.happened else "did not happen"
        return [f"Settled {args.id} as {actor}: it {answer}."]
    approve = args.action == "approve"
    store.decide(args.id, approve=approve, actor=actor)
    return [f"{'Approved' if approve else 'Rejected'} {args.id} as {actor}."]


def _listing(store: Store) -> list[str]:
    approvals, calls = store.pending(), store.unsettled()
    lines = [f"Pending approvals: {len(approvals)}"]
    for approval in approvals:
        lines += _card(
            approval.id,
            tool=approval.tool,
            scope=approval.scope,
            asked=_time(approval.requested_at),
            expires=_time(approval.expires_at),
            reason=approval.reason,
        )
    lines += ["", f"Unsettled calls: {len(calls)}"]
    for call in calls:
        lines += _card(
            call.id,
            tool=call.tool,
            scope=call.scope,
            started=_time(call.started_at),
            process=call.process,
            phase="running, or crashed" if call.phase == "running" else call.phase,
            error=call.error_type,
            verdict=call.verdict,
            trace=call.traceparent and call.traceparent.split("-")[1],
        )
    return lines


def _card(title: str, **fields: str | None) -> list[str]:
    return ["", title, *(f"  {name:<8} {text}" for name, text in fields.items() if text)]


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"

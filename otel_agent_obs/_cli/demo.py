"""`demo`: run a support agent against a SQLite shop, and print the trace that it leaves."""

import argparse
import os
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from opentelemetry.sdk.environment_variables import (
    OTEL_EXPORTER_OTLP_ENDPOINT,
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT,
)
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_agent_obs as obs
from otel_agent_obs._cli import inputs, show, terminal
from otel_agent_obs._cli.demo_shop import ORDERS, Shop, support
from otel_agent_obs._configure import destinations
from otel_agent_obs._configure.installation import install
from otel_agent_obs._traces import traces_from_sdk, wording

_SERVICE = "support-demo"
_EXPORT_SECONDS = 5
_JAEGER_UI_PORT = 16686
_MEANINGS = {
    "observed": "The expected state was read back.",
    "not_observed": "The tool set the wrong field.",
    "needs_evidence": "Nothing shows that the call did anything.",
    "blocked": "No reply, so the effect is unknown. A retry could pay twice.",
    "declined": "The tool said no, and changed nothing. That is no alarm.",
}


def add_parser(subparsers: inputs.Subparsers) -> None:
    command = subparsers.add_parser(
        "demo",
        help="run a scripted agent that meets all four verdicts",
        description="Run a support agent with a scripted model on a SQLite shop. It needs no key.",
    )
    command.add_argument(
        "--endpoint",
        metavar="URL",
        help=f"also export to this OTLP endpoint (default: ${OTEL_EXPORTER_OTLP_ENDPOINT})",
    )
    command.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    endpoint = (
        arguments.endpoint
        or os.environ.get(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, "").strip()
        or os.environ.get(OTEL_EXPORTER_OTLP_ENDPOINT, "").strip()
    )
    recorder = InMemorySpanExporter()
    try:
        obs.configure(_SERVICE, exporter=recorder)
        if endpoint:  # Once it is given a destination, `configure` leaves the variables unread.
            install().pipeline.add(destinations.otlp(arguments.endpoint or None))
    except ValueError as error:
        terminal.complain("error", str(error))
        return 2

    question = f"Please refund my orders {', '.join(ORDERS)}."
    with closing(sqlite3.connect(":memory:")) as database:
        shop = Shop(database)
        answer, verdicts = support(shop, question)
        statuses = {order: shop.order(order)["status"] for order in ORDERS}
    exported = obs.shutdown(_EXPORT_SECONDS)
    traces = traces_from_sdk(recorder.get_finished_spans())
    if not traces:
        terminal.complain(
            "error", "no span was recorded. Unset OTEL_SDK_DISABLED and OTEL_TRACES_SAMPLER"
        )
        return 1

    terminal.say("A support agent refunds five orders in a SQLite shop. Its model is scripted.")
    terminal.say()
    terminal.write([[("Customer  ", "quiet"), (question, "plain")]])
    terminal.write([[("Agent     ", "quiet"), (answer, "plain")]])
    terminal.say()
    terminal.say("The agent believes its tool. The checks read the database:")
    terminal.say()
    show.print_trees(traces)
    terminal.say()
    by_target = {verdict.target: verdict for verdict in verdicts}
    for order, status in statuses.items():
        _explain(order, status, by_target.get(f"order_status/{order}"))
    terminal.say()
    claims = sum(verdict.reason == "claim_not_observed" for verdict in verdicts)
    terminal.say(f"The reply is checked too. It claims {claims} refunds that were not observed.")
    terminal.say()

    if not endpoint:
        terminal.say(
            f"To see this in Jaeger, set {OTEL_EXPORTER_OTLP_ENDPOINT}=http://localhost:4318",
            "quiet",
        )
    elif exported:
        _say_where(endpoint, traces[0].trace_id)
    else:
        terminal.complain(
            "error",
            "the trace was not exported. Check that an OTLP receiver listens at the endpoint",
        )
        return 1
    return 0


def _explain(order: str, status: str, verdict: obs.Verdict | None) -> None:
    """An order has no verdict if its refund was declined."""
    label, tone = wording.verdict(verdict.status) if verdict else ("declined", "quiet")
    fact = f"{order} is {status}."
    meaning = _MEANINGS[verdict.status if verdict else "declined"]
    terminal.write([[(f"{label:<18}", tone), (f"{fact:<18}", "strong"), (meaning, "plain")]])
    if verdict and verdict.status == "not_observed":
        for mismatch in verdict.mismatches:
            terminal.say(f"{'':<36}{mismatch}")


def _say_where(endpoint: str, trace_id: str) -> None:
    host = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}").hostname or "localhost"
    host = f"[{host}]" if ":" in host else host
    terminal.say(f"Exported trace {trace_id} as the service {_SERVICE}.")
    terminal.say("With Jaeger on its usual port, open this and choose the Trace Graph view:")
    terminal.say(f"  http://{host}:{_JAEGER_UI_PORT}/trace/{trace_id}", "strong")

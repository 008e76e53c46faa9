"""Time one subject in one scenario against a bare SDK span, and print the result as JSON."""

import itertools
import json
import statistics
import sys
import time
from contextlib import ExitStack

from opentelemetry.context import Context
from subjects import CONTENT_MARK, SIX_ATTRIBUTES, SUBJECTS, sdk_provider

ROUNDS = 25
# Rows in a result, and calls in a round.
SIZES = {"200 B": (1, 400), "10 KB": (50, 100), "1 MB": (5000, 3)}

order_ids = (f"order-{number}" for number in itertools.count())


def nested_result(rows):
    """About 200 bytes of JSON for each row."""
    return {
        "rows": [
            {
                "id": 100_000 + number,
                "status": "paid",
                "total": 19.99,
                "customer": {"region": "north", "tier": "gold", "active": True},
                "items": [{"sku": CONTENT_MARK, "count": 2}, {"sku": "red-bolt", "count": 12}],
                "note": "leave it at the door",
            }
            for number in range(rows)
        ]
    }


def lookup_tool(decorate, rows):
    result = nested_result(rows)

    def lookup(order_id):
        return result

    return decorate(lookup)


def repeat(function, times):
    arguments = list(itertools.islice(order_ids, times * (ROUNDS + 1)))

    def work():
        for _ in range(times):
            function(arguments.pop())

    return work


class Bench:
    """Alternates rounds of bare spans and of the subject, so that noise touches both alike."""

    def __init__(self, subject, enabled):
        self.tool, flush = SUBJECTS[subject](enabled)
        self.flush = flush if enabled else lambda: None
        self.provider = sdk_provider()
        self.tracer = self.provider.get_tracer("bare")
        self.cases = {}
        self.spans = 0

    def bare_spans(self, count):
        # An empty context: these are the same spans wherever the subject's case runs.
        root = Context()
        for _ in range(count):
            with self.tracer.start_as_current_span("bare", root, attributes=SIX_ATTRIBUTES):
                pass

    def case(self, label, work, units, spans):
        """`work` does `units` of what is measured, and ends `spans` spans."""
        bare_count = 400
        rounds = []
        for _ in range(ROUNDS + 1):
            bare = cpu(lambda: self.bare_spans(bare_count), self.provider.force_flush, bare_count)
            rounds.append((bare, cpu(work, self.flush, units)))
            self.spans += bare_count + spans
        del rounds[0]  # warm-up
        self.cases[label] = {}
        for clock in ("thread", "process"):
            self.cases[label] |= {
                clock: statistics.median(ours[clock] / bare[clock] for bare, ours in rounds),
                f"bare_{clock}_us": statistics.median(bare[clock] for bare, _ in rounds) * 1e6,
            }


def cpu(work, flush, units):
    """CPU seconds for each unit: on this thread, and in the whole process until it is exported."""
    process, thread = time.process_time(), time.thread_time()
    work()
    thread = time.thread_time() - thread
    flush()
    return {"thread": thread / units, "process": (time.process_time() - process) / units}


def calls(bench):
    for label, (rows, times) in SIZES.items():
        bench.case(label, repeat(lookup_tool(bench.tool, rows), times), times, spans=times)


def no_provider(bench):
    bench.case("200 B", repeat(lookup_tool(bench.tool, 1), 2000), 2000, spans=0)


def unsampled(bench):
    for label in ("200 B", "1 MB"):
        lookup = lookup_tool(bench.tool, SIZES[label][0])
        bench.case(f"Unsampled, {label}", repeat(lookup, 400), 400, spans=0)


def features(bench):
    import otel_agent_obs as obs

    orders = {}

    @obs.tool
    @obs.check("status", read=lambda order_id: orders.get(order_id, "paid"), expect="refunded")
    def refund(order_id):
        orders[order_id] = "refunded"

    bench.case("Call and check", repeat(refund, 200), 200, spans=400)

    @obs.model("scripted")
    def reply(prompt):
        yield from itertools.repeat("word ", 1000)

    streams = repeat(lambda prompt: list(reply(prompt)), 10)
    bench.case("Stream chunk", streams, 10_000, spans=10)


def scale(bench):
    import otel_agent_obs as obs

    lookup = lookup_tool(bench.tool, 1)
    for size in (1000, 10_000):
        run = obs.agent("support")(repeat(lookup, size))
        bench.case(f"{size:,} spans", run, size, spans=size + 1)
    for depth in (1, 1000):
        with ExitStack() as scopes:
            scopes.enter_context(obs.agent("support"))
            for _ in range(depth - 1):
                scopes.enter_context(obs.activity("reason", "step"))
            bench.case(f"Depth {depth:,}", repeat(lookup, 400), 400, spans=400)
        bench.flush()
        bench.spans += depth


SCENARIOS = {
    "calls": calls,
    "no-provider": no_provider,
    "unsampled": unsampled,
    "features": features,
    "scale": scale,
}

if __name__ == "__main__":
    subject, scenario = sys.argv[1:]
    bench = Bench(subject, enabled=scenario != "no-provider")
    SCENARIOS[scenario](bench)
    print(json.dumps({"cases": bench.cases, "spans": bench.spans}))

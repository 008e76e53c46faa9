"""One thread makes spans as fast as it can. Prints how many, and the seconds until all had left."""

import json
import logging
import sys
import time

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from scenarios import lookup_tool
from subjects import SIX_ATTRIBUTES

import otel_agent_obs as obs

SECONDS = 10


def bare_span(_):
    with tracer.start_as_current_span("bare", attributes=SIX_ATTRIBUTES):
        pass


if __name__ == "__main__":
    subject = sys.argv[1]
    if subject == "stock":
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        # It logs a line for every span that it drops, which would slow it down.
        logging.disable()
    else:
        obs.configure("bench")
    tracer = trace.get_tracer("bare")
    work = lookup_tool(obs.tool, 1) if subject == "tool" else bare_span
    spans, began = 0, time.monotonic()
    while time.monotonic() - began < SECONDS:
        work(spans := spans + 1)
    obs.flush(120)
    print(json.dumps({"spans": spans, "seconds": time.monotonic() - began}))

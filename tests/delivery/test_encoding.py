"""Our request decodes to what the SDK's encoder makes of the same spans."""

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceState

from otel_agent_obs._delivery.encoding import OtlpTransport, request_of

text = st.text(max_size=8)
keys = st.text(min_size=1, max_size=4)
times = st.integers(1, 2**64 - 1)
atoms = st.one_of(
    text, st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(), st.binary(max_size=4)
)
# Older SDKs neither hold nor encode None.
if "x" in Resource({"x": None}).attributes:
    atoms |= st.none()
values = st.recursive(
    atoms,
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)
attributes = st.dictionaries(keys, values, max_size=3)
contexts = st.builds(
    SpanContext,
    st.integers(1, 2**128 - 1),
    st.integers(1, 2**64 - 1),
    st.booleans(),
    trace_state=st.sampled_from([None, TraceState([("a", "1"), ("b", "2")])]),
)
RESOURCES = [Resource({}), Resource({"a": 1}), Resource({"a": 1}), Resource({"b": "я"}, "schema")]
SCOPES = [None, InstrumentationScope("a"), InstrumentationScope("b", "1", "schema", {"k": [1]})]
spans = st.builds(
    ReadableSpan,
    name=text | st.just("long " * 4000),
    context=contexts,
    parent=st.none() | contexts,
    resource=st.sampled_from(RESOURCES),
    attributes=attributes,
    events=st.lists(st.builds(Event, text, attributes, times), max_size=2),
    links=st.lists(st.builds(Link, contexts, attributes), max_size=2),
    kind=st.sampled_from(SpanKind),
    status=st.builds(Status, st.sampled_from(StatusCode))
    | st.builds(Status, st.just(StatusCode.ERROR), text),
    start_time=times,
    end_time=times,
    instrumentation_scope=st.sampled_from(SCOPES),
)


def assert_same(batch):
    transport = OtlpTransport()
    ours = ExportTraceServiceRequest.FromString(request_of(transport.pack(s)[0] for s in batch))
    # As bytes, in which a NaN equals itself.
    assert ours.SerializeToString() == encode_spans(batch).SerializeToString()


@settings(max_examples=150)
@given(st.lists(spans, max_size=4))
def test_every_kind_of_attribute_event_and_link(batch):
    assert_same(batch)


def test_what_the_limits_dropped_is_counted_alike():
    limits = SpanLimits(max_attributes=1, max_events=1, max_links=1)
    three = {"a": 1, "b": 2, "c": 3}
    link = trace.Link(SpanContext(1, 2, False), three)
    tracer = TracerProvider(span_limits=limits).get_tracer("test")
    with tracer.start_span("s", attributes=three, links=[link] * 2) as span:
        for _ in range(4):
            span.add_event("e", three)
    assert (span.dropped_attributes, span.dropped_events, span.dropped_links) == (2, 3, 1)
    assert_same([span])

"""The real pipeline, ending in memory."""

import json

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_agent_obs as obs


class Recording:
    """Calls `obs.configure(**options)`, and gives what has been exported since."""

    def __init__(self, **options):
        self.exporter = InMemorySpanExporter()
        obs.configure("test", exporter=self.exporter, **options)

    @property
    def spans(self):
        assert obs.flush(30)
        return list(self.exporter.get_finished_spans())

    @property
    def names(self):
        return [span.name for span in self.spans]

    @property
    def wire(self):
        """The bytes that OTLP would carry."""
        return encode_spans(self.spans).SerializeToString()

    def all(self, part):
        """The spans with `part` in their name, in the order in which they ended."""
        return [span for span in self.spans if part in span.name]

    def one(self, part=""):
        found = self.all(part)
        assert len(found) == 1, f"{len(found)} spans match {part!r} among {self.names}"
        return found[0]

    def content(self, part, key):
        return json.loads(self.one(part).attributes[key])

    def parent(self, span):
        by_id = {other.context.span_id: other for other in self.spans}
        return by_id[span.parent.span_id] if span.parent else None

    def clear(self):
        assert obs.flush(30)
        self.exporter.clear()

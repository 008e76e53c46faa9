"""Recorded spans, read back as traces. Nothing here imports a terminal library."""

from otel_agent_obs._traces.sdk import traces_from_sdk
from otel_agent_obs._traces.traces import Trace
from otel_agent_obs._traces.tree import tree_text
from otel_agent_obs._traces.verdicts import RecordedVerdict

__all__ = ["RecordedVerdict", "Trace", "traces_from_sdk", "tree_text"]

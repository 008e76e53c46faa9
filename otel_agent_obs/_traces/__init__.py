"""Recorded spans, read back as traces. Nothing here imports a terminal library."""

from otel_agent_obs._traces.sdk import traces_from_sdk
from otel_agent_obs._traces.traces import Finding, Step, Trace
from otel_agent_obs._traces.tree import tree_text

__all__ = ["Finding", "Step", "Trace", "traces_from_sdk", "tree_text"]

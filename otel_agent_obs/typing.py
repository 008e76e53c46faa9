"""The types of what the library hands you, for annotations and `except` clauses."""

from otel_agent_obs._assessment.mismatches import Mismatch
from otel_agent_obs._assessment.records import Status
from otel_agent_obs._assessment.traced import TracedVerdict
from otel_agent_obs._checks.check import CheckDecorator
from otel_agent_obs._checks.expectation import Expectation
from otel_agent_obs._payload.policy import Display
from otel_agent_obs._scopes.engine import Handle
from otel_agent_obs._store.dialects import StoreError
from otel_agent_obs._store.records import ApprovalRecord, AuditRecord, CallRecord
from otel_agent_obs._toolsets.results import ToolResult

Check = CheckDecorator

__all__ = [
    "ApprovalRecord",
    "AuditRecord",
    "CallRecord",
    "Check",
    "Display",
    "Expectation",
    "Handle",
    "Mismatch",
    "Status",
    "StoreError",
    "ToolResult",
    "TracedVerdict",
]

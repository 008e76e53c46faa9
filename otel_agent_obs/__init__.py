"""Tracing for AI agents that reads the state back, and shows whether each call really worked."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "READ_ONLY",
    "Action",
    "ApprovalPending",
    "Ask",
    "Contract",
    "Decision",
    "Denied",
    "Deny",
    "Gate",
    "LimitReached",
    "ProjectionProcessor",
    "Request",
    "Snapshot",
    "StateMachine",
    "Store",
    "ToolChecks",
    "Unverified",
    "Verdict",
    "activity",
    "adds",
    "agent",
    "aobserve",
    "appends",
    "arecheck",
    "assess",
    "bind",
    "check",
    "check_reply",
    "child_env",
    "choose",
    "configure",
    "current",
    "flush",
    "has",
    "http_check",
    "idempotency_key",
    "inject",
    "model",
    "no_blind_retry",
    "observe",
    "progress",
    "read_tool",
    "recheck",
    "reflects",
    "replaces",
    "resume",
    "shutdown",
    "sql_check",
    "state_change",
    "tool",
    "verdicts",
]

# Each name loads on first use, so that a program which only decorates pays for neither the SDK nor
# the store, and a test suite that ignores our pytest plugin pays for nothing.
if TYPE_CHECKING:
    from otel_agent_obs._assessment.records import Action, Contract, Snapshot, Verdict
    from otel_agent_obs._assessment.rule import assess
    from otel_agent_obs._checks.check import check
    from otel_agent_obs._checks.choice import READ_ONLY, choose
    from otel_agent_obs._checks.fields import adds, has
    from otel_agent_obs._checks.later.recheck import arecheck, recheck
    from otel_agent_obs._checks.observation import Unverified
    from otel_agent_obs._checks.observe import aobserve, observe
    from otel_agent_obs._checks.reflects import reflects
    from otel_agent_obs._checks.text import appends, replaces
    from otel_agent_obs._claims.check_reply import check_reply
    from otel_agent_obs._configure.configure import configure, flush, shutdown
    from otel_agent_obs._gate.gate import Gate
    from otel_agent_obs._gate.hooks import ApprovalPending, Ask, Decision, Denied, Deny, Request
    from otel_agent_obs._gate.journal import idempotency_key
    from otel_agent_obs._gate.retry import no_blind_retry
    from otel_agent_obs._machine.machine import LimitReached, StateMachine
    from otel_agent_obs._models.model import model
    from otel_agent_obs._projection.projection_processor import ProjectionProcessor
    from otel_agent_obs._recipes.http.check import http_check
    from otel_agent_obs._recipes.sql.check import sql_check
    from otel_agent_obs._scopes.binding import bind
    from otel_agent_obs._scopes.context import child_env, inject, resume, verdicts
    from otel_agent_obs._scopes.engine import current
    from otel_agent_obs._scopes.kinds import activity, agent, tool
    from otel_agent_obs._scopes.progress import progress
    from otel_agent_obs._scopes.state_change import state_change
    from otel_agent_obs._store.store import Store
    from otel_agent_obs._toolsets.reads import read_tool
    from otel_agent_obs._toolsets.tool_checks import ToolChecks
else:
    _HOMES = {
        "_assessment.records": "Action Contract Snapshot Verdict",
        "_assessment.rule": "assess",
        "_checks.check": "check",
        "_checks.observation": "Unverified",
        "_checks.choice": "READ_ONLY choose",
        "_checks.fields": "adds has",
        "_checks.observe": "aobserve observe",
        "_gate.journal": "idempotency_key",
        "_checks.later.recheck": "arecheck recheck",
        "_checks.reflects": "reflects",
        "_checks.text": "appends replaces",
        "_claims.check_reply": "check_reply",
        "_configure.configure": "configure flush shutdown",
        "_projection.projection_processor": "ProjectionProcessor",
        "_gate.gate": "Gate",
        "_gate.hooks": "ApprovalPending Ask Decision Denied Deny Request",
        "_gate.retry": "no_blind_retry",
        "_machine.machine": "LimitReached StateMachine",
        "_models.model": "model",
        "_recipes.http.check": "http_check",
        "_recipes.sql.check": "sql_check",
        "_scopes.binding": "bind",
        "_scopes.context": "child_env inject resume verdicts",
        "_scopes.engine": "current",
        "_scopes.kinds": "activity agent tool",
        "_scopes.progress": "progress",
        "_scopes.state_change": "state_change",
        "_store.store": "Store",
        "_toolsets.reads": "read_tool",
        "_toolsets.tool_checks": "ToolChecks",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next(home for home, names in _HOMES.items() if name in names.split())
        value = getattr(importlib.import_module(f"{__name__}.{home}"), name)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return __all__

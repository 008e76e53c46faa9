"""Every attribute key and span name. Dashboards and stored traces depend on these spellings."""

from typing import Final

LIBRARY: Final = "otel_agent_obs"

# --- Span names: "{operation} {subject}" ---

INVOKE_AGENT: Final = "invoke_agent"
EXECUTE_TOOL: Final = "execute_tool"
CHAT: Final = "chat"
STATE: Final = "state"
ENTER: Final = "enter"
APPROVAL_WAIT: Final = "approval_wait"
DENIED: Final = "denied"
OBSERVE_PAGE: Final = "observe_page"

GLYPHS: Final = {"observed": "✓", "needs_evidence": "?", "not_observed": "✗", "blocked": "⊘"}


def observation_name(verdict: str, check: str) -> str:
    """The verdict comes first: Jaeger's graph shows only names, and its timeline cuts them."""
    return f"{GLYPHS[verdict]} {verdict} {check}"


# --- OpenTelemetry's conventions ---

OPERATION: Final = "gen_ai.operation.name"
AGENT_NAME: Final = "gen_ai.agent.name"
CONVERSATION_ID: Final = "gen_ai.conversation.id"
TOOL_NAME: Final = "gen_ai.tool.name"
TOOL_CALL_ID: Final = "gen_ai.tool.call.id"
PROVIDER: Final = "gen_ai.provider.name"
REQUEST_MODEL: Final = "gen_ai.request.model"
REQUEST_STREAM: Final = "gen_ai.request.stream"
RESPONSE_MODEL: Final = "gen_ai.response.model"
RESPONSE_ID: Final = "gen_ai.response.id"
FINISH_REASONS: Final = "gen_ai.response.finish_reasons"
TIME_TO_FIRST_CHUNK: Final = "gen_ai.response.time_to_first_chunk"
INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS: Final = "gen_ai.usage.cache_read.input_tokens"
CACHE_CREATION_TOKENS: Final = "gen_ai.usage.cache_creation.input_tokens"
REASONING_TOKENS: Final = "gen_ai.usage.reasoning.output_tokens"
ERROR_TYPE: Final = "error.type"

TOOL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
TOOL_RESULT: Final = "gen_ai.tool.call.result"
INPUT_MESSAGES: Final = "gen_ai.input.messages"
OUTPUT_MESSAGES: Final = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS: Final = "gen_ai.system_instructions"

EXCEPTION_EVENT: Final = "exception"
EXCEPTION_TYPE: Final = "exception.type"
EXCEPTION_MESSAGE: Final = "exception.message"
EXCEPTION_STACKTRACE: Final = "exception.stacktrace"

EVALUATION_EVENT: Final = "gen_ai.evaluation.result"
EVALUATION_NAME: Final = "gen_ai.evaluation.name"
EVALUATION_LABEL: Final = "gen_ai.evaluation.score.label"
EVALUATION_VALUE: Final = "gen_ai.evaluation.score.value"
EVALUATION_EXPLANATION: Final = "gen_ai.evaluation.explanation"

TOKEN_USAGE_METRIC: Final = "gen_ai.client.token.usage"
DURATION_METRIC: Final = "gen_ai.client.operation.duration"
TOKEN_TYPE: Final = "gen_ai.token.type"

# Since version 1.41 of the conventions. OpenTelemetry's Python package has no constants for these.
RENAMED: Final = {CACHE_CREATION_TOKENS: "gen_ai.usage.cache_write.input_tokens"}  # Both are sent.
MODALITY_TOKENS: Final = {
    (total, modality): total.replace("usage.", f"usage.{modality}.")
    for total in (INPUT_TOKENS, OUTPUT_TOKENS, CACHE_READ_TOKENS)
    for modality in ("text", "image", "audio")
}

OPENINFERENCE_KIND: Final = "openinference.span.kind"
OPENINFERENCE_TOOL_NAME: Final = "tool.name"

# --- Calls ---

RUN_ID: Final = "agent_obs.run.id"
REQUEST_ID: Final = "agent_obs.request.id"
OUTCOME: Final = "agent_obs.outcome"  # ok, error, cancelled, paused or denied
STOPPED: Final = ("paused", "denied")  # the outcomes of a call that has not acted
READ_ONLY: Final = "agent_obs.read_only"
ATTEMPT: Final = "agent_obs.attempt"
ACTIVITY_KIND: Final = "agent_obs.activity.kind"
COST: Final = "agent_obs.cost.usd"
DIGEST_KEY_ID: Final = "agent_obs.digest.key_id"
INPUT_DIGEST: Final = "agent_obs.input.digest"
INPUT_BYTES: Final = "agent_obs.input.bytes"
OUTPUT_DIGEST: Final = "agent_obs.output.digest"
OUTPUT_BYTES: Final = "agent_obs.output.bytes"

INPUT: Final = "agent_obs.input"
OUTPUT: Final = "agent_obs.output"

DETAIL_BAGGAGE: Final = "agent_obs.detail"

# --- State changes and state machines ---

STATE_BEFORE_DIGEST: Final = "agent_obs.state.before.digest"
STATE_AFTER_DIGEST: Final = "agent_obs.state.after.digest"
STATE_DELTA_DIGEST: Final = "agent_obs.state.delta.digest"
STATE_CHANGED: Final = "agent_obs.state.changed_fields"
STATE_DELTA: Final = "agent_obs.state.delta"  # {field: {"before": …, "after": …}}, nested

MACHINE_NAME: Final = "agent_obs.machine.name"
MACHINE_FROM: Final = "agent_obs.machine.from"
MACHINE_TO: Final = "agent_obs.machine.to"
MACHINE_VISIT: Final = "agent_obs.machine.visit"
MACHINE_UNDECLARED: Final = "agent_obs.machine.undeclared"
MACHINE_FALLBACK: Final = "agent_obs.machine.fallback"
MACHINE_REASON: Final = "agent_obs.machine.reason"

# --- Observations. A span with CHECK is an observation; its call has VERDICT and REASON alone. ---

CHECK: Final = "agent_obs.check"
VERDICT: Final = "agent_obs.verdict"
REASON: Final = "agent_obs.reason"
MISSING_FIELDS: Final = "agent_obs.missing_fields"
BASELINE: Final = "agent_obs.baseline"
ALREADY_MET: Final = "agent_obs.already_met"
MISMATCHED_FIELDS: Final = "agent_obs.mismatched_fields"
MISMATCHES: Final = "agent_obs.mismatches"  # [{"field": …, "expected": …, "read": …}]
ROWS: Final = "agent_obs.rows"  # how many rows a SQL statement touched
FINAL: Final = "agent_obs.final"  # False while a later verdict is awaited, True on that one
CLAIM: Final = "agent_obs.claim"  # the sentence of a reply that the evidence contradicts
AWAITS: Final = "agent_obs.awaits"  # the correlation id of the verdict that will decide a claim
FACT: Final = "agent_obs.fact"  # a digest of what was asked of the world; with no verdict, it held

# A finding is neither proof nor alarm. Its span, "{finding} {check}", has CHECK and no VERDICT.
FINDING: Final = "agent_obs.finding"
DECLINED: Final = "declined"
CHANGED: Final = "changed"
FINDINGS: Final = (DECLINED, CHANGED)
UNCOMPARED_FIELDS: Final = "agent_obs.uncompared_fields"

# Prefixes, each followed by a field of the record of that name.
ACTION: Final = "agent_obs.action."
CONTRACT: Final = "agent_obs.contract."
SNAPSHOT: Final = "agent_obs.snapshot."
PREVIOUS: Final = "agent_obs.previous."

UNCHECKED: Final = "unchecked"
VERDICT_COUNTS: Final = {
    verdict: f"agent_obs.verdicts.{verdict}" for verdict in (*GLYPHS, *FINDINGS, UNCHECKED)
}

# --- The gate ---

GATE_CALL_ID: Final = "agent_obs.gate.call_id"
GATE_DECISION: Final = "agent_obs.gate.decision"  # allowed, denied or pending
GATE_DECIDED_BY: Final = "agent_obs.gate.decided_by"  # the name of a hook, or a step of the gate
GATE_AUDIT_DEGRADED: Final = "agent_obs.gate.audit_degraded"
APPROVAL_ID: Final = "agent_obs.approval.id"
APPROVAL_DECISION: Final = "agent_obs.approval.decision"
APPROVAL_WAIT_SECONDS: Final = "agent_obs.approval.wait_seconds"
GATE_REASON: Final = "agent_obs.gate.reason"
APPROVAL_ACTOR: Final = "agent_obs.approval.actor"

# --- Progress ---

PROGRESS_EVENT: Final = "agent_obs.progress"
PROGRESS_DONE: Final = "agent_obs.progress.done"
PROGRESS_TOTAL: Final = "agent_obs.progress.total"
PROGRESS_MESSAGE: Final = "agent_obs.progress.message"

# --- Page scans ---

PAGE_ELEMENTS: Final = "agent_obs.page.elements"
PAGE_FINGERPRINT: Final = "agent_obs.page.fingerprint"
PAGE_BYTES: Final = "agent_obs.page.bytes"
PAGE_SKIPPED_FRAMES: Final = "agent_obs.page.skipped_frames"
PAGE_URL: Final = "agent_obs.page.url"
PAGE_TEXT: Final = "agent_obs.page.text"

# --- Our metrics, and the labels that no span has ---

VERDICTS_METRIC: Final = "agent_obs.verdicts"
WRITES_METRIC: Final = "agent_obs.writes"
DECISIONS_METRIC: Final = "agent_obs.gate.decisions"
DROPPED_METRIC: Final = "agent_obs.spans.dropped"
UNSETTLED_METRIC: Final = "agent_obs.unsettled_calls"
AWAITED_METRIC: Final = "agent_obs.awaited_verdicts"
RESULT: Final = "agent_obs.result"
CAUSE: Final = "agent_obs.cause"
STORE: Final = "agent_obs.store"

# --- Added by the projection ---

PROJECTION_VERSION: Final = "agent_obs.projection.version"
WITHHELD: Final = "agent_obs.withheld"
WARNINGS: Final = "agent_obs.warnings"
CUT: Final = "agent_obs.cut"  # the keys whose values were shortened

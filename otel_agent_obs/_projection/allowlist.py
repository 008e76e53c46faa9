"""What may leave under the summary view. Anything that is not named here is withheld."""

from otel_agent_obs import _names
from otel_agent_obs._assessment.records import SNAPSHOT_FIELDS

_OURS = [
    *(_names.RUN_ID, _names.REQUEST_ID, _names.OUTCOME, _names.ATTEMPT, _names.ACTIVITY_KIND),
    *(_names.INPUT_DIGEST, _names.INPUT_BYTES, _names.OUTPUT_DIGEST, _names.OUTPUT_BYTES),
    *(_names.STATE_BEFORE_DIGEST, _names.STATE_AFTER_DIGEST, _names.STATE_DELTA_DIGEST),
    *(_names.STATE_CHANGED, _names.COST, _names.PROGRESS_DONE, _names.PROGRESS_TOTAL),
    *(_names.MACHINE_NAME, _names.MACHINE_FROM, _names.MACHINE_TO, _names.MACHINE_VISIT),
    *(_names.MACHINE_UNDECLARED, _names.MACHINE_FALLBACK),
    *(_names.CHECK, _names.VERDICT, _names.REASON, _names.MISSING_FIELDS, _names.BASELINE),
    *(_names.ALREADY_MET, *_names.VERDICT_COUNTS.values()),
    *(_names.MISMATCHED_FIELDS, _names.UNCOMPARED_FIELDS, _names.FINDING, _names.FINAL),
    *(_names.READ_ONLY, _names.ROWS),
    *(_names.AWAITS, _names.FACT),
    *(_names.GATE_CALL_ID, _names.GATE_DECISION, _names.GATE_DECIDED_BY),
    *(_names.GATE_AUDIT_DEGRADED, _names.APPROVAL_ID, _names.APPROVAL_DECISION),
    _names.APPROVAL_WAIT_SECONDS,
    *(_names.PAGE_ELEMENTS, _names.PAGE_FINGERPRINT, _names.PAGE_BYTES),
    *(_names.PAGE_SKIPPED_FRAMES, _names.WARNINGS, _names.DIGEST_KEY_ID),
]

_AGENTS = """
    gen_ai.operation.name gen_ai.provider.name gen_ai.system gen_ai.request.model
    gen_ai.response.model gen_ai.response.id gen_ai.response.finish_reasons gen_ai.output.type
    gen_ai.agent.name gen_ai.agent.id gen_ai.agent.version gen_ai.workflow.name
    gen_ai.conversation.id gen_ai.data_source.id gen_ai.tool.name gen_ai.tool.type
    gen_ai.tool.call.id mcp.method.name mcp.protocol.version jsonrpc.request.id
    openinference.span.kind llm.model_name llm.provider llm.system llm.finish_reason tool.name
    agent.name graph.node.id traceloop.span.kind traceloop.entity.name traceloop.workflow.name
    langfuse.observation.type langfuse.observation.level langfuse.observation.model.name
    langsmith.span.kind logfire.span_type code.function code.function.name
"""

# Under both the stable and the older conventions. No URL, path, query, statement or header.
_SERVICES = """
    error.type exception.type exception.escaped server.address peer.service
    network.protocol.name network.protocol.version network.transport net.peer.name net.host.name
    http.request.method http.route http.response.status_code url.scheme url.template
    http.method http.status_code http.scheme http.flavor
    db.system.name db.namespace db.collection.name db.operation.name db.query.summary
    db.response.status_code db.system db.name db.operation db.sql.table
    rpc.system rpc.system.name rpc.service rpc.method rpc.grpc.status_code rpc.response.status_code
    messaging.system messaging.operation messaging.operation.name messaging.operation.type
    messaging.destination.name messaging.destination.template messaging.consumer.group.name
"""

ALLOWED = frozenset([*_OURS, *_AGENTS.split(), *_SERVICES.split()])

# Under these, numbers and booleans pass and text does not.
_NUMERIC = """
    gen_ai.usage. gen_ai.aggregated_usage. gen_ai.request. gen_ai.response.time_to_first_chunk
    llm.token_count. llm.cost. operation.cost pydantic_ai.cache. pydantic_ai.approval.approved
    server.port net.peer.port net.host.port code.lineno code.line.number logfire.level_num
    http.request.body.size http.response.body.size http.request.resend_count
    db.operation.batch.size db.response.returned_rows
    messaging.batch.message_count messaging.message.body.size
"""
_NUMERIC_PREFIXES = tuple(_NUMERIC.split())

# An event's name may itself be a log line, so events are listed too.
EVENTS = frozenset({_names.EXCEPTION_EVENT, _names.PROGRESS_EVENT, "pydantic_ai.approval.decision"})

COMMAND_LINE = frozenset({"process.command_line", "process.command_args"})

# An observation's evidence. A state is shown if it is a known one, and the rest as digests.
STATES = frozenset(
    {_names.ACTION + "expected_state", _names.SNAPSHOT + "state", _names.PREVIOUS + "state"}
)
DIGESTED = STATES | {
    _names.ACTION + "target",
    *(record + "target" for record in (_names.SNAPSHOT, _names.PREVIOUS)),
    *(record + "fingerprint" for record in (_names.SNAPSHOT, _names.PREVIOUS)),
}
EVIDENCE = DIGESTED | {
    _names.ACTION + "correlation_id",
    *(_names.CONTRACT + name for name in ("known_states", "required_fields", "version")),
    *(record + name for record in (_names.SNAPSHOT, _names.PREVIOUS) for name in SNAPSHOT_FIELDS),
}

# These need no second look. A snapshot's source may be a URL, so it is scanned for a password.
PLAIN = ALLOWED | {key for key in EVIDENCE - DIGESTED if not key.endswith(".source")}


def is_allowed(key: str, value: object) -> bool:
    if key in ALLOWED or (key in EVIDENCE and key not in DIGESTED):
        return True
    return isinstance(value, int | float) and key.startswith(_NUMERIC_PREFIXES)

"""The base of our span processors. It gathers a span's verdicts, ids, content and secrets."""

import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import Status, StatusCode

from otel_agent_obs import _names
from otel_agent_obs._assessment.attributes import verdict_attributes
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._projection import allowlist
from otel_agent_obs._projection.content import ContentMasker
from otel_agent_obs._projection.foreign_calls import note_call
from otel_agent_obs._projection.foreign_evidence import assess_attributes
from otel_agent_obs._projection.projector import Projector
from otel_agent_obs._projection.rollup import Node, RollUp
from otel_agent_obs._projection.span_data import Ended
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.context import is_summary_only
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import Content, sidepath

_ERROR = StatusCode.ERROR
_MAX_FAILURES_BELOW = 4096
_MAX_STRAY_FAILURES = 64


class Projecting(SpanProcessor):
    """A subclass says in `hand_on` where an ended span goes."""

    def __init__(self, projector: Projector) -> None:
        self._rollup = RollUp()
        # An exception can leave its trace: one from a worker thread that was not bound, say.
        self._stray_secrets: deque[Secrets] = deque(maxlen=_MAX_STRAY_FAILURES)
        self._reader = object()
        weakref.finalize(self, sidepath.set_reader, self._reader, False)
        self.use(projector)

    def use(self, projector: Projector) -> None:
        self.projector = projector
        sidepath.set_reader(self._reader, projector.reads_content)

    def hand_on(self, ended: Ended) -> None:
        raise NotImplementedError

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            self._rollup.start(span, parent_context)
        except Exception:
            faults.report("following the start of a span")

    def on_end(self, span: ReadableSpan) -> None:
        try:
            ended = Ended.of(span)
            try:
                self._complete(ended, self._rollup.nodes.get(ended.context.span_id))
            except Exception:
                faults.report("following the end of a span")
                ended.summary_only = True
            self.hand_on(ended)
        except Exception:
            faults.report("handing a span on")

    def shutdown(self) -> None:
        sidepath.set_reader(self._reader, False)

    def _complete(self, ended: Ended, node: Node | None) -> None:
        attributes = ended.attributes
        ended.price = sidepath.prices.get(ended.context.span_id)
        observation = _names.CHECK in attributes or not allowlist.EVIDENCE.isdisjoint(attributes)
        if observation:
            # A verdict that rose from a child is not this span's own.
            copied = node is not None and node.worst is not None and _names.CHECK not in attributes
            if copied or not _is_concluded(attributes):
                _assess(ended)
        if node is None:  # The span began before this processor was added, or was collected.
            ended.summary_only = (
                self._rollup.lost_summary_only
                or self._rollup.began_in_doubt(ended)
                or is_summary_only(None)
            )
            return
        ended.summary_only = node.summary_only
        is_ours = _names.RUN_ID in attributes  # Our own spans start with the ids.
        if node.run and not is_ours:
            for key, value in node.ids.items():
                if not (observation and key == _names.CONVERSATION_ID):
                    attributes.setdefault(key, value)
        ended.content = sidepath.content_of(node.key)
        if self.projector.transparent and (node.secrets_below or _may_quote_exception(ended)):
            ended.secrets = self._secrets_crossing(node, ended)
        self._rollup.end(node, attributes, observation)
        ended.is_outermost = node.parent is None
        if node.run and node.tool and not is_ours:
            note_call(node.run, node, ended)

    def _secrets_crossing(self, node: Node, ended: Ended) -> Secrets:
        """What is masked on any span that this one's exception has crossed, or will cross."""
        rising = self._secrets_in(ended.attributes, ended.content)
        rising.update(*tuple(node.secrets_below or ()))
        node.secrets_below = None
        above = node.open_ancestor()
        if rising and above is None:
            self._stray_secrets.append(rising)
        elif rising and above is not None:
            if above.secrets_below is None:
                above.secrets_below = deque(maxlen=_MAX_FAILURES_BELOW)
            above.secrets_below.append(rising)
        crossing = Secrets(rising)
        crossing.update(self._secrets_from_above(above))
        # Only the stray secrets that its exception quotes, since this may be another user's span.
        if quoted := _exception_text(ended):
            strays = set().union(*tuple(self._stray_secrets))
            crossing.update(secret for secret in strays if secret in quoted)
        return crossing

    def _secrets_from_above(self, node: Node | None) -> Secrets:
        path = []
        while node is not None and node.secrets_above is None:
            path.append(node)
            node = node.open_ancestor()
        secrets = (node.secrets_above if node is not None else None) or Secrets()
        for node in reversed(path):
            span = node()
            own = self._secrets_in((span and span.attributes) or {}, sidepath.content_of(node.key))
            node.secrets_above = secrets = Secrets(secrets | own) if own else secrets
        return secrets

    def _secrets_in(self, attributes: Mapping[str, Any], content: Content | None) -> Secrets:
        masker = ContentMasker(self.projector.policy, content, credentials=True)
        masker.mask(attributes)
        return masker.secrets


def _may_quote_exception(ended: Ended) -> bool:
    # A pause or a denial leaves no text on our span, but may on another library's above it.
    if ended.attributes.get(_names.OUTCOME, "ok") != "ok":
        return True
    return ended.status.status_code is _ERROR or (
        bool(ended.events) and any(event.name == _names.EXCEPTION_EVENT for event in ended.events)
    )


def _exception_text(ended: Ended) -> str:
    fields = [event.attributes or {} for event in ended.events]
    fields += [note.attributes for note in ended.content.notes] if ended.content else []
    keys = (_names.EXCEPTION_MESSAGE, _names.EXCEPTION_STACKTRACE)
    texts = [str(field.get(key, "")) for field in fields for key in keys]
    return "".join([ended.status.description or "", *texts])


def _is_concluded(attributes: Mapping[str, Any]) -> bool:
    """Whether a span has a verdict, or a finding in place of one."""
    if _names.VERDICT in attributes:
        return attributes[_names.VERDICT] in _names.GLYPHS
    return attributes.get(_names.FINDING) in _names.FINDINGS


def _assess(ended: Ended) -> None:
    verdict = assess_attributes(ended.attributes)
    ended.attributes.update(verdict_attributes(verdict))
    ended.attributes.setdefault(_names.CHECK, ended.name)
    ended.name = _names.observation_name(verdict.status, ended.name)
    if verdict.status in settings.error_on and ended.status.status_code is not _ERROR:
        ended.status = Status(_ERROR)

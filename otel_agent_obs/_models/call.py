"""One call to a model: what its reply or its chunks say, as attributes, cost and metrics."""

import functools
import time
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace

from otel_agent_obs import _faults, _names
from otel_agent_obs._models import prices
from otel_agent_obs._models.metrics import Histograms, histograms
from otel_agent_obs._models.replies import Api, api_of_chunk, api_of_reply, messages
from otel_agent_obs._models.replies.facts import Facts
from otel_agent_obs._models.replies.fields import fields
from otel_agent_obs._models.replies.transcript import Transcript
from otel_agent_obs._payload.canonical import decode, encode, well_formed
from otel_agent_obs._payload.echoes import Secrets
from otel_agent_obs._payload.items import Items
from otel_agent_obs._payload.masking import mask
from otel_agent_obs._payload.policy import Policy
from otel_agent_obs._scopes import streams
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import Shape, sidepath

# The SDKs' defaults for the dozens of parameters that a caller leaves out.
_NOT_GIVEN = ("Omit", "NotGiven")


class ModelCall(Call):
    """Facts are read for the span or for metrics; content is read for the span alone."""

    _watched = False
    _histograms: Histograms | None = None
    _api: Api | None = None
    _streaming_api: Api | None = None
    _transcript: Transcript | None = None
    _last_chunk: float | None = None
    _inner_reply: str | None = None  # the id of a reply that a call inside this one has measured

    def __init__(self, name: str, attributes: Mapping[str, Any], policy: Policy) -> None:
        super().__init__(name, attributes, policy)
        try:
            self._histograms = histograms()
        except Exception:
            _faults.report("creating metrics")
        if self.recording or self._histograms:
            self._watched = True
            self._stated = dict(attributes)  # by the user, so it outranks what the reply says
            self._facts = Facts()
            if self.recording and not _only_we_export():
                prices.load_meanwhile()
            self._started = time.perf_counter()

    def set(self, attributes: Mapping[str, Any]) -> None:
        if self._watched:
            self._stated.update(attributes)
        super().set(attributes)

    def set_input(self, value: object) -> None:
        if not self.recording:
            return
        if type(value) is dict:
            value = {k: v for k, v in value.items() if type(v).__name__ not in _NOT_GIVEN}
        if self._stated[_names.OPERATION] == "embeddings":  # Its input is no message.
            super().set_input(value)
        else:
            keys = _names.INPUT, _names.INPUT_DIGEST, _names.INPUT_BYTES
            self._capture_messages(value, messages.of_input, *keys)

    def set_output(self, value: object) -> None:
        if not self._watched:
            return
        self.has_output = True
        try:
            reply = fields(value)
            if api := api_of_reply(reply):
                self._api = api
                api.read(reply, self._facts)
        except Exception:
            _faults.report("reading a model's reply")
        keys = _names.OUTPUT, _names.OUTPUT_DIGEST, _names.OUTPUT_BYTES
        self._capture_messages(value, messages.of_output, *keys)

    def returned(self, result: Any) -> Any:
        if self._watched:
            try:
                if streams.is_stream(result):
                    self.set({_names.REQUEST_STREAM: True})
                    return streams.Reading(self, self.yielded).follow(result)
            except Exception:
                _faults.report("following a stream")
            if not self.has_output:
                self.set_output(result)
        self.end()
        return result

    def yielded(self, item: object) -> None:
        if not self._watched:
            return
        now = time.perf_counter()
        if self._last_chunk is None:
            waited = now - self._started
            self.set({_names.REQUEST_STREAM: True, _names.TIME_TO_FIRST_CHUNK: waited})
            self._transcript = Transcript() if self.recording else None
        self._last_chunk = now
        try:
            if self._streaming_api:
                self._streaming_api.read_chunk(fields(item), self._facts, self._transcript)
            elif not isinstance(item, str):
                self._identify(item)
            elif self._transcript:
                self._transcript.write(0, "plain", "text", item)
        except Exception:
            _faults.report("reading a model's chunk")
            self.withhold()  # With a fragment missing, a masked field may have lost its name.

    def ending(self, error: BaseException | None) -> None:
        if not self._watched:
            return
        finished = time.perf_counter()
        if isinstance(error, GeneratorExit):  # A stream may be dropped long after it is left.
            finished = self._last_chunk or finished
        # Fixed now, because the first price takes a while to load and that is not the model's time.
        self.end_time = time.time_ns() - int((time.perf_counter() - finished) * 1e9)
        self._settle_outcome(error)
        if self._transcript and not self.has_output:
            self._record_transcript(self._transcript)
        self._watched, self._transcript = False, None
        super().ending(None if isinstance(error, GeneratorExit) else error)
        self._publish(finished - self._started)

    def _settle_outcome(self, error: BaseException | None) -> None:
        category = self._stated.get(_names.ERROR_TYPE) or self._facts.error
        if error is not None and self.outcome == "error":
            self.fail(category or well_formed(type_name(error)))
        elif error is None or isinstance(error, GeneratorExit):
            if category:
                self.fail(category)
            elif self._facts.finish_reasons:  # The reader missed nothing that the model said.
                self.outcome = "ok"

    def _publish(self, seconds: float) -> None:
        facts = self._facts
        inferred = {_names.PROVIDER: self._api.PROVIDER} if self._api else {}
        summary = inferred | facts.attributes() | self._stated
        if self.recording:
            self.attributes.update(summary)
            if facts.model and _names.REQUEST_MODEL not in summary:
                self.span.update_name(f"{summary[_names.OPERATION]} {facts.model}")
        if isinstance(self.outer, ModelCall):
            self.outer._inner_reply = facts.id
        if self._histograms and not (facts.id and facts.id == self._inner_reply):
            self._histograms.record(summary, seconds, self._context)
        given = _names.PROVIDER in self._stated
        if not self.recording:
            return
        price = functools.partial(prices.cost, summary, facts, provider_given=given)
        if _only_we_export():
            self.attributes[_names.COST] = price  # The export thread calls it.
        elif cost := price():
            self.attributes[_names.COST] = cost

    def _identify(self, item: object) -> None:
        """Read an item that comes before the stream's API is known."""
        chunk = fields(item)
        if api := api_of_chunk(chunk):
            self._api = self._streaming_api = api
            api.read_chunk(chunk, self._facts, self._transcript)
        elif api_of_reply(chunk):  # A generator may give text, and then the whole reply.
            self.set_output(item)
        elif self.recording:
            # Digested but not shown: unknown chunks cannot be joined, so no mask could be trusted.
            self._items = self._items or Items(settings.digest_key, keep=False)
            super().yielded(item)

    def _record_transcript(self, transcript: Transcript) -> None:
        if transcript.whole is not None:
            self.set_output(transcript.whole)
            return
        output: object
        if self._streaming_api:
            key, output = _names.OUTPUT_MESSAGES, transcript.messages(self._facts.finish_reasons)
        else:
            key, output = _names.OUTPUT, transcript.text()
        if output:
            self.has_output = True
            if transcript.cut:  # A digest of the start would pass for one of the whole.
                self.capture(key, output)
            else:
                self.capture(key, output, _names.OUTPUT_DIGEST, _names.OUTPUT_BYTES)

    def _capture_messages(
        self, value: object, shape: Shape, key: str, digest_key: str, size_key: str
    ) -> None:
        if not self.recording:
            return
        policy = self.policy
        if policy.conceals and policy.paths:
            # A path into a tool's arguments matches only in the conventions' form. What it masks
            # must be known now, to be kept out of the digest.
            try:
                for shaped in shape(decode(encode(value))).values():
                    mask(shaped, policy, self.secrets)
            except Exception:
                _faults.report("encoding a value")
                self.withhold()
                return
        if policy.conceals:
            shape = functools.partial(_shaped_under, policy, key, shape)
        self.capture(key, value, digest_key, size_key, is_input=key == _names.INPUT, shape=shape)


def _only_we_export() -> bool:
    return sidepath.is_unshared(trace.get_tracer_provider())


def _shaped_under(policy: Policy, key: str, shape: Shape, value: Any) -> Mapping[str, Any]:
    """Shape a value so that the call's own masks hold under the new names too."""
    return {
        name: item if name == key else mask(item, policy, Secrets())
        for name, item in shape(value).items()
    }

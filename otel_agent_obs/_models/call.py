"""One call to a model: what its reply or its chunks say, as attributes, cost and metrics."""

import functools
import time
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace

from otel_agent_obs import _names
from otel_agent_obs._models import prices
from otel_agent_obs._models.following import followed
from otel_agent_obs._models.metrics import Instruments, instruments
from otel_agent_obs._models.replies import Api, api_of_chunk, api_of_reply, messages, providers
from otel_agent_obs._models.replies.facts import Facts, failure_in
from otel_agent_obs._models.replies.fields import Fields, fields
from otel_agent_obs._models.replies.media import without_media
from otel_agent_obs._models.replies.transcript import Transcript
from otel_agent_obs._payload.canonical import decode, encode, well_formed
from otel_agent_obs._payload.items import Items
from otel_agent_obs._payload.masking import mask
from otel_agent_obs._payload.policy import Policy
from otel_agent_obs._payload.secrets import Secrets
from otel_agent_obs._runtime import faults
from otel_agent_obs._scopes.engine import Call
from otel_agent_obs._scopes.outcomes import type_name
from otel_agent_obs._scopes.settings import settings
from otel_agent_obs._scopes.sidepath import Shape, sidepath

# The SDKs' defaults for the dozens of parameters that a caller leaves out.
_NOT_GIVEN = ("Omit", "NotGiven")
_INCOMPLETE = "incomplete_stream"


class ModelCall(Call):
    """Facts are read for the span or for metrics; content is read for the span alone."""

    client: str | None = None  # the vendor whose client is called, if that is known
    _watched = False
    _instruments: tuple[Instruments, ...] = ()
    _streaming_api: Api | None = None
    _transcript: Transcript | None = None
    _last_chunk: float | None = None
    _inner_reply: object = None  # marks a reply that a call inside this one has measured

    def __init__(self, name: str, attributes: Mapping[str, Any], policy: Policy) -> None:
        super().__init__(name, attributes, policy)
        try:
            self._instruments = instruments()
        except Exception:
            faults.report("creating metrics")
        if self.recording or self._instruments:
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
            self._read(value)
        except Exception:
            faults.report("reading a model's reply")
        keys = _names.OUTPUT, _names.OUTPUT_DIGEST, _names.OUTPUT_BYTES
        self._capture_messages(value, messages.of_output, *keys)

    def returned(self, result: Any) -> Any:
        if self._watched:
            try:
                if (stand_in := followed(result, self)) is not None:
                    return stand_in
            except Exception:
                faults.report("following a stream")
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
                self._read_chunk(self._streaming_api, fields(item))
            elif not isinstance(item, str):
                self._identify(item)
            elif self._transcript:
                self._transcript.write(0, "plain", "text", item)
        except Exception:
            faults.report("reading a model's chunk")
            self._facts.promises_reason = False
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
        facts = self._facts
        category = self._stated.get(_names.ERROR_TYPE) or facts.error
        if error is not None and self.outcome == "error":
            self.fail(category or well_formed(type_name(error)))
        elif error is None or isinstance(error, GeneratorExit):
            if category:
                self.fail(category)
            elif facts.finished:  # The reader missed nothing that the model said.
                self.outcome = "ok"
            elif error is None and self._is_vendors_stream():
                self.fail(_INCOMPLETE)
        if self.outcome != "ok" and not facts.provider:
            model = self._stated.get(_names.REQUEST_MODEL)
            facts.provider = self.client or providers.of_object(error) or providers.of_model(model)

    def _is_vendors_stream(self) -> bool:
        if self._last_chunk is None:
            return bool(self.client) and _names.REQUEST_STREAM in self._stated
        return self._streaming_api is not None and self._facts.promises_reason

    def _publish(self, seconds: float) -> None:
        facts = self._facts
        summary = facts.attributes() | self._stated
        summary |= {new: summary[old] for old, new in _names.RENAMED.items() if old in summary}
        if self.recording:
            self.attributes.update(summary)
            if facts.model and _names.REQUEST_MODEL not in summary:
                self.span.update_name(f"{summary[_names.OPERATION]} {facts.model}")
        reply = facts.id or facts.usage  # Not every API gives its replies an id.
        if isinstance(self.outer, ModelCall):
            self.outer._inner_reply = reply
        if not (reply and reply == self._inner_reply):
            for each in self._instruments:
                each.record(summary, seconds, self._context)
        if self.recording:
            self._price(summary)

    def _price(self, summary: Mapping[str, Any]) -> None:
        given = _names.PROVIDER in self._stated
        price = functools.partial(prices.cost, summary, self._facts, provider_given=given)
        if _only_we_export():
            sidepath.prices[self._id] = price  # The export thread calls it.
        elif cost := price():
            self.attributes[_names.COST] = cost

    def _read(self, value: object) -> None:
        reply, facts = fields(value), self._facts
        if api := api_of_reply(reply):
            facts.provider = api.PROVIDER
            api.read(reply, facts)
        if error := failure_in(reply, recognised=api is not None):
            facts.fail(error)
            self.client = self.client or providers.of_object(value)

    def _read_chunk(self, api: Api, chunk: Fields) -> None:
        api.read_chunk(chunk, self._facts, self._transcript)
        if chunk.get("error") and (error := failure_in(chunk, recognised=True)):
            self._facts.fail(error)

    def _identify(self, item: object) -> None:
        """Read an item that comes before the stream's API is known."""
        chunk = fields(item)
        if api := api_of_chunk(chunk):
            self._streaming_api, self._facts.provider = api, api.PROVIDER
            self._read_chunk(api, chunk)
        # A generator may give text, and then the whole reply.
        elif api_of_reply(chunk) or failure_in(chunk, recognised=False):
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
            said = transcript.messages(self._facts.finish_reasons)
            key, output = _names.OUTPUT_MESSAGES, without_media(said)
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
                faults.report("encoding a value")
                self.withhold()
                return
        if policy.conceals:
            shape = functools.partial(_shaped_under, policy, key, shape)
        self.capture(key, value, digest_key, size_key, is_input=key == _names.INPUT, shape=shape)


def _only_we_export() -> bool:
    """Whether no processor of the host's needs to find the cost on the live span."""
    return (settings.provider or trace.get_tracer_provider()) is settings.unshared_provider


def _shaped_under(policy: Policy, key: str, shape: Shape, value: Any) -> Mapping[str, Any]:
    """Shape a value so that the call's own masks hold under the new names too."""
    return {
        name: item if name == key else mask(item, policy, Secrets())
        for name, item in shape(value).items()
    }

"""`http_check`: picks each call's check from its request, and knows a refusal by its status."""

import contextlib
import functools
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from otel_agent_obs._assessment.sources import is_response
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.check import CheckDecorator, amended
from otel_agent_obs._checks.choice import READ_ONLY, Checker, choose
from otel_agent_obs._payload.canonical import parsed
from otel_agent_obs._recipes.http.api import RestApi
from otel_agent_obs._recipes.http.writes import WRITES, Create, HttpRequest, HttpWrite
from otel_agent_obs._recipes.settings import require_parameter, template_with
from otel_agent_obs._runtime import faults
from otel_agent_obs._runtime.signatures import Arguments, ByName
from otel_agent_obs._runtime.steps import Steps, arun, run
from otel_agent_obs._runtime.timeouts import call_within, in_turn
from otel_agent_obs._runtime.validation import require_text
from otel_agent_obs._scopes.decorating import Callee
from otel_agent_obs._scopes.driver import MakeLayers

_READS = ("GET", "HEAD", "OPTIONS")
# A time-out, a conflict and a client that hung up: the write may have landed, now or before.
_NO_REFUSALS = (408, 409, 499)
_KEEP_THE_METHOD = (307, 308)


def http_check(
    client: Any, *, method: str = "method", url: str = "url", body: str = "body", **options: Any
) -> Checker:
    """Check a tool that sends whatever HTTP request it is given to one REST API.

    GET, HEAD and OPTIONS are read-only. After a PUT or a PATCH, the same URL must show the body's
    fields. After a POST, the new resource must. After a DELETE, the URL must be gone. A write with
    no resource to read is unchecked. It is a decorator, and a value in `ToolChecks`.

    The tool should return its httpx response, or raise from `raise_for_status`. With any other
    result, a POST is unchecked, and a refusal needs `declined=`.

    Example:
        >>> import httpx
        >>> def ignores_writes(request):
        ...     return httpx.Response(200, json={"id": 7, "state": "open"})
        >>> transport = httpx.MockTransport(ignores_writes)
        >>> api = httpx.Client(base_url="https://example.com/api", transport=transport)
        >>> @obs.tool
        ... @obs.http_check(api)
        ... def http_request(method, url, body=None):
        ...     return api.request(method, url, json=body)
        >>> with obs.agent("triage"):
        ...     _ = http_request("PATCH", "/issues/7", {"state": "closed"})
        ...     print(obs.verdicts()[0].mismatches[0])
        state: expected "closed", read "open"

    Args:
        client: An `httpx.Client` or `httpx.AsyncClient` with a base URL. The check sends it only
            GET requests, and none outside that URL. An async client needs an async tool.
        method: The name of the tool's argument that holds the method.
        url: The name of the argument that holds the URL, whole or relative to the base URL.
        body: The name of the argument that holds the body, as data or as JSON text.
        options: Passed on to `obs.check`, such as `otherwise=` and `wait=`. A `declined=` counts
            beside the refusals that the status shows.

    Raises:
        TypeError: `client` is no httpx client, or an option does not fit. At decoration: the tool
            lacks one of the three arguments, or the client is async and the tool is not.
        ValueError: The client has no base URL.
    """
    names = _Names(
        require_text("method", method), require_text("url", url), require_text("body", body)
    )
    template = template_with("http_check", options)
    declined = functools.partial(_is_declined, template._check.declined_result)
    template = amended(
        template, target=f"{{{url}}}", declined_result=declined, is_refusal=_raised_a_refusal
    )
    return _HttpChecker(RestApi(client), names, template)


class _Names(NamedTuple):
    """Which of the tool's arguments hold the request."""

    method: str
    url: str
    body: str


@dataclass(frozen=True)
class _HttpChecker(Checker):
    api: RestApi
    names: _Names
    template: CheckDecorator

    def _fit(self, callee: Callee) -> MakeLayers:
        for keyword, name in self.names._asdict().items():
            require_parameter("http_check", keyword, name, callee)
        if self.api.is_async and not callee.can_await:
            raise TypeError(
                "an httpx.AsyncClient needs an async tool; give http_check an httpx.Client"
            )
        self.template._fit(callee)  # So that a mistake in the options raises now.
        return choose(_Chooser(self, callee))._fit(callee)


class _Chooser(ByName):
    def __init__(self, checker: _HttpChecker, callee: Callee) -> None:
        self.names = checker.names
        self._checker = checker
        self._callee = callee

    def __call__(self, arguments: Arguments, /) -> Checker | None:
        api, names, template = self._checker.api, self._checker.names, self._checker.template
        method, url, body = (arguments.get(name) for name in names)
        if not isinstance(method := getattr(method, "value", method), str):  # It may be an enum.
            return self._unchecked(
                f"it has no method in {names.method!r}; require that argument, or set method="
            )
        if (method := method.upper()) in _READS:
            return READ_ONLY
        if method not in WRITES:
            return None
        if url is None:
            return self._unchecked(f"it has no URL in {names.url!r}; name its argument with url=")
        if (address := api.address(str(url))) is None:
            return self._unchecked("its URL is not below the base URL of http_check's client")
        write = WRITES[method](api, HttpRequest(method, address, _plain(body), names.body))
        return amended(
            template,
            name=method,  # Any part of a path may be an id, so the name has none of it.
            read=_Read(write, template._check.read_timeout, self._callee.can_await),
            expect=write,
            locate=write.locate if isinstance(write, Create) else None,
        )

    def _unchecked(self, why: str) -> Checker | None:
        function = self._callee.parameters.function
        faults.warn_once("A call of %s is an unchecked write, since %s.", function, why)
        return None


def _plain(body: object) -> Any:
    """A copy of the body as plain data, since the tool may change its own."""
    if isinstance(body, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            body = body.decode()
    if isinstance(body, str):
        return (body or None) if (data := parsed(body)) is None else data
    return State(body).value


class _Read(ByName):
    names = ()

    def __init__(self, write: HttpWrite, seconds: float, can_await: bool) -> None:
        self._write = write
        self._seconds = seconds
        self._can_await = can_await

    def subject(self, arguments: Arguments) -> tuple[Hashable, Arguments]:
        """Any two writes to a server may overlap. `HttpWrite.is_rival` says if that matters."""
        return self._write.api.origin, {}

    def __call__(self, arguments: Arguments, /) -> Any:
        steps = self._write.read(time.monotonic() + self._seconds)
        if self._write.api.is_async:
            return arun(steps)
        return arun(in_turn(self._off_the_loop(steps))) if self._can_await else run(steps)

    def _off_the_loop(self, steps: Steps[Any]) -> Steps[Any]:
        outcome = yield from call_within(self._seconds, run, steps)
        return outcome.result(timeout=0)


# --- Refusals ---


def _is_declined(own_rule: Callable[[Any], object] | None, result: object) -> object:
    return _is_refusal(result) or (own_rule is not None and own_rule(result))


def _raised_a_refusal(error: BaseException) -> bool:
    return _is_refusal(getattr(error, "response", None))


def _is_refusal(response: Any) -> bool:
    if not is_response(response):
        return False
    # After a 303, the status is that of the page to which a finished write has led.
    is_the_writes = all(
        earlier.status_code in _KEEP_THE_METHOD
        for earlier in response.history
        if earlier.is_redirect
    )
    return (
        is_the_writes
        and 400 <= response.status_code < 500
        and response.status_code not in _NO_REFUSALS
    )

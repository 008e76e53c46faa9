"""`RestApi`: makes the check's GET requests, and keeps every one of them below the base URL."""

import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from otel_agent_obs._assessment.sources import GONE, require_answers
from otel_agent_obs._runtime.foreign import is_one_of
from otel_agent_obs._runtime.steps import Steps

# httpx's classes, or those of httpx2. Neither package is imported.
URL = Any
Response = Any

MAX_BYTES = 10_000_000
_MAX_REDIRECTS = 5
_MAX_DECODINGS = 4
_PACKAGES = ("httpx", "httpx2")
_TRY_LATER = (408, 429)
_NOT_IMPLEMENTED = 501
# What some server or other takes for `..`: Tomcat drops `;x`, and Windows drops spaces and dots.
_STEP_UP = re.compile(r"[/\\][\x00- ]*\.[\x00- ]*\.[.\x00- ]*(?:[/\\;?#]|\Z)")


class RestApi:
    def __init__(self, client: Any) -> None:
        if not is_one_of(type(client), {"Client": _PACKAGES, "AsyncClient": _PACKAGES}):
            raise TypeError(
                "client must be an httpx.Client or an httpx.AsyncClient, "
                f"not a {type(client).__name__}"
            )
        if not client.base_url.is_absolute_url:
            raise ValueError(
                "the client needs a base URL, outside which the check requests nothing: "
                "httpx.Client(base_url='https://example.com/api')"
            )
        self._client = client
        self.is_async = is_one_of(type(client), {"AsyncClient": _PACKAGES})

    @property
    def origin(self) -> tuple[str, str, int | None]:
        return _origin(self._client.base_url)

    def address(self, url: object) -> URL | None:
        """Where the client sends a request for `url`. None if that is outside the base URL."""
        try:
            address = self._client.build_request("GET", url).url
        except Exception:  # It is no URL.
            return None
        return address if self._contains(address) else None

    def link(self, reference: object, page: URL) -> URL | None:
        """Where a reference in the answer from `page` leads. None if outside the base URL."""
        if not (isinstance(reference, str) and reference):
            return None
        try:
            address = page.join(reference)
        except Exception:  # It is no URL.
            return None
        return address if self._contains(address) else None

    def _contains(self, address: URL) -> bool:
        base = self._client.base_url
        return (
            _origin(address) == _origin(base)
            and address.userinfo in (b"", base.userinfo)
            and f"{path_of(address)}/".startswith(f"{path_of(base)}/")
            and not _may_step_up(path_of(address))
        )

    def get(self, address: URL | None, deadline: float) -> Steps[Response | None]:
        """A success, a 404 or a 410; or None where there is nothing that the check can read.

        An answer that may be different next time, such as a 503, raises.
        """
        for _ in range(_MAX_REDIRECTS + 1):
            if address is None or not self._contains(address):
                return None
            response = yield from self._send(address, deadline)
            try:
                if not response.has_redirect_location:
                    return (yield from self._answer_in(response, deadline))
                address = self.link(response.headers["location"], address)
            finally:
                yield response.aclose() if self.is_async else response.close()
        return None

    def _send(self, address: URL, deadline: float) -> Steps[Response]:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        request = self._client.build_request("GET", address, headers={"Cache-Control": "no-cache"})
        # Nothing else can stop a sync client that waits in its caller's thread.
        limits = self._client.timeout.as_dict().items()
        request.extensions["timeout"] = {step: min(own or left, left) for step, own in limits}
        try:
            return (yield self._client.send(request, stream=True, follow_redirects=False))
        except Exception as error:
            # Many clients have a hook that calls `raise_for_status`, and a 404 is an answer.
            if is_one_of(type(error), {"HTTPStatusError": _PACKAGES}):
                return error.response  # type: ignore[attr-defined]
            raise

    def _answer_in(self, response: Response, deadline: float) -> Steps[Response | None]:
        status = response.status_code
        if status in GONE:  # The text is left out, since an error page may carry the time.
            return type(response)(status)
        if status in _TRY_LATER or (status >= 500 and status != _NOT_IMPLEMENTED):
            require_answers(response)
        if not response.is_success:
            return None
        content = bytearray()
        chunks = response.aiter_bytes() if self.is_async else response.iter_bytes()
        take: Callable[..., Any] = anext if self.is_async else next
        while (chunk := (yield take(chunks, None))) is not None:
            content += chunk
            if len(content) > MAX_BYTES:
                return None
            if time.monotonic() > deadline:
                raise TimeoutError
        kind = [
            (name, value) for name, value in response.headers.raw if name.lower() == b"content-type"
        ]
        return type(response)(status, headers=kind, content=bytes(content))


def path_of(address: URL) -> str:
    """The path as it is sent, without a slash at its end."""
    return str(address.raw_path.decode("ascii").partition("?")[0].rstrip("/"))


def _origin(address: URL) -> tuple[str, str, int | None]:
    return address.scheme, address.host, address.port


def _may_step_up(path: str) -> bool:
    """httpx resolves a plain `..`. A server, and each proxy before it, may decode a hidden one."""
    for _ in range(_MAX_DECODINGS):
        if _STEP_UP.search(path):
            return True
        if (decoded := unquote(path)) == path:
            return False
        path = decoded
    return True

"""`http_check` requests nothing outside its base URL. Both servers here are mocks on loopback."""

import asyncio
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import otel_agent_obs as obs

OUTSIDE = [
    "http://{other}/api/users/1",
    "HTTP://{other}/api/users/1",
    "//{other}/api/users/1",
    "http://{own}@{other}/api/users/1",
    "http://{own}%2Fapi%2F@{other}/api/users/1",
    "http://eve:x@{own}/api/private",
    "https://{own}/api/private",
    "http://{own}/private",
    "http://{own}/api-private/1",
    "http://{own}/api/../private",
    "../../private",
    "/api/../../private",
    *(
        f"http://{{own}}/api/{up}private"
        for up in [
            *("%2e%2e/", ".%2E/", "..%2f", "%252e%252e%252f", "%25252525252e%25252525252e/"),
            *("..\\", "..%5C", "..;x/", "..%20/", "..%00/", "a/..%2F..%2F"),
        ]
    ),
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        location = self.server.redirects.get(self.path)
        body = json.dumps({"name": "Bo"} if "private" in self.path else []).encode()
        self.send_response(307 if location else 200)
        self.send_header("Location", location or "")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def mock_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.host, server.paths, server.redirects = f"127.0.0.1:{server.server_port}", [], {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def servers():
    with mock_server() as own, mock_server() as other:
        yield own, other


@pytest.fixture(params=["Client", "AsyncClient"])
def requested(request, servers):
    """Makes one call, whose tool sends nothing. Gives the paths that the check asked our server."""
    own, other = servers

    async def call(method, url, reply=None, redirects=()):
        own.paths, own.redirects, other.paths, sent = [], dict(redirects), [], []
        is_async = request.param == "AsyncClient"

        async def note(request):
            sent.append(request)

        client = getattr(httpx, request.param)(
            base_url=f"http://{own.host}/api",
            follow_redirects=True,
            trust_env=False,
            verify=False,  # Loading the certificates would take most of the test's time.
            event_hooks={"request": [note if is_async else sent.append]},
        )

        @obs.http_check(client)
        async def http_request(method, url, body):
            return reply

        with obs.agent("test"):
            await http_request(method, url, {"name": "Bo"})
            assert "observed" not in [verdict.status for verdict in obs.verdicts()]
        await client.aclose() if is_async else client.close()
        assert (other.paths, len(sent)) == ([], len(own.paths))
        return set(own.paths)

    return lambda *args, **kwargs: asyncio.run(call(*args, **kwargs))


@pytest.fixture(params=OUTSIDE)
def outside(request, servers):
    return request.param.format(own=servers[0].host, other=servers[1].host)


def test_a_url_in_the_call_is_not_followed_out(requested, outside):
    # httpx puts a URL that has no scheme below the base URL, whatever host it names.
    inside = {"/api/api/users/1"} if outside.startswith("//") else set()
    assert requested("DELETE", outside) == inside


def test_a_location_or_a_replys_url_is_not_followed_out(requested, outside):
    reply = httpx.Response(201, headers={"Location": outside}, json={"url": outside})
    assert requested("POST", "/users", reply) == {"/api/users"}


def test_a_redirect_is_not_followed_out(requested, outside):
    redirects = {"/api/a": "/api/b", "/api/b": outside}
    assert requested("DELETE", "/a", redirects=redirects) == {"/api/a", "/api/b"}


@pytest.mark.parametrize("id", ["../../private", "%2e%2e/%2e%2e/private", "..\\..\\private"])
def test_a_replys_id_is_not_followed_out(requested, id):
    assert requested("POST", "/users", httpx.Response(201, json={"id": id})) == {"/api/users"}


def test_a_loop_of_redirects_ends(requested):
    assert requested("DELETE", "/a", redirects={"/api/a": "/api/a"}) == {"/api/a"}


@pytest.mark.parametrize(
    "path", ["/projects/ann%2Fshop", "/compare/a...b", "/files/.env", "/50%25"]
)
def test_a_path_that_only_looks_odd_is_read(requested, path):
    assert requested("DELETE", path) == {f"/api{path}"}

"""The ASGI app, under uvicorn."""

from itertools import islice

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount, Route

import otel_agent_obs as obs
from otel_agent_obs import live
from tests.support import internals
from tests.support.streams import attached, by_query, events_in, request, serving, until, watching


def say(*lines):
    with obs.agent("a", conversation_id="c1"):
        for line in lines:
            obs.progress(line)


def test_access_is_denied_by_default(stream):
    with serving(stream.app()) as port, request(port, "/?c=c1") as response:
        assert (response.status, b"authorize" in response.read()) == (403, True)


@pytest.mark.parametrize(
    ("authorize", "status"),
    [
        (lambda scope: None, 403),
        (lambda scope: True, 500),
        (lambda scope: scope["user"], 500),
        (lambda scope: live.Access(None), 500),
    ],
)
def test_only_an_access_opens_the_stream(stream, authorize, status):
    with serving(stream.app(authorize)) as port, request(port, "/") as response:
        assert response.status == status
        assert not internals.progress_listeners()


def test_only_get_is_served(stream):
    with serving(stream.app(by_query)) as port, request(port, "/?c=c1", "POST") as response:
        assert (response.status, response.headers["allow"]) == (405, "GET")


@pytest.mark.parametrize("path", ["/mounted/", "/routed"])
def test_it_serves_under_starlette_with_an_async_authorize(stream, path):
    async def authorize(scope):
        return live.Access("c1")

    app = stream.app(authorize)
    site = Starlette(routes=[Mount("/mounted", app), Route("/routed", app)])
    with serving(site) as port, request(port, f"{path}?view=transparent") as response:
        assert response.headers["content-type"] == "text/event-stream"
        say("one\n\ndata: two\r")
        event = next(events_in(response))
    assert event.keys() == set(live.Event.__slots__)
    assert (event["sequence"], event["data"]["message"]) == (1, "one\n\ndata: two\r")


def test_a_quiet_stream_sends_heartbeats(stream):
    with serving(stream.app(by_query, heartbeat=0.01)) as port, request(port, "/?c=c1") as response:
        assert list(islice(response, 7)).count(b": heartbeat\n") == 2


@pytest.mark.parametrize(("header", "gap"), [("41", 42), ("0", 1), ("-3", 1), ("9" * 5000, 1)])
def test_a_reconnect_opens_with_a_gap_and_the_numbers_go_on_rising(stream, header, gap):
    with (
        serving(stream.app(by_query)) as port,
        request(port, "/?c=c1", headers={"Last-Event-ID": header}) as response,
    ):
        say("back")
        first, second = islice(events_in(response), 2)
    assert (first["type"], first["sequence"], first["data"]) == ("gap", gap, {"missed": None})
    assert (second["type"], second["sequence"]) == ("progress", gap + 1)


def test_a_client_that_leaves_is_forgotten(stream):
    with serving(stream.app(by_query)) as port:
        with request(port, "/?c=c1"):
            assert internals.progress_listeners()
        until(lambda: not internals.progress_listeners())


def flood(stream, lines):
    """Say more than a socket holds, and wait until it has all been offered to each subscriber."""
    with watching(stream):
        say(*["x" * 16_000] * lines, "the end")


def test_a_client_that_stops_reading_gets_a_gap_and_then_the_newest():
    stream, events = attached(queue_size=5), []
    with serving(stream.app(by_query)) as port, request(port, "/?c=c1") as response:
        flood(stream, 1000)
        for event in events_in(response):
            events.append(event)
            if event["data"].get("message") == "the end":
                break
    missed = [event["data"]["missed"] for event in events if event["type"] == "gap"]
    assert missed
    assert sum(missed) + len(events) - len(missed) == 1001 == events[-1]["sequence"]


def test_a_client_that_stalls_and_then_leaves_is_forgotten(stream):
    with serving(stream.app(by_query)) as port:
        with request(port, "/?c=c1"):
            flood(stream, 1000)
        until(lambda: not internals.progress_listeners())


def test_shutdown_ends_the_responses(stream):
    with serving(stream.app(by_query)) as port, request(port, "/?c=c1") as response:
        say("last")
        events = events_in(response)
        assert next(events)["data"]["message"] == "last"
        stream.shutdown()
        assert list(events) == []

"""The rules of `http_check`, on a mock API whose pages each test sets before and after a write."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http import HTTPMethod

import httpx
import httpx2
import pytest
import trio

import otel_agent_obs as obs
from tests.support import internals

BASE = "http://127.0.0.1/api"  # Never dialled: the transport is a mock.
ANN, BO = {"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}
UNCHANGED, WRONG = "snapshot_not_advanced", "expected_state_not_observed"


class Site:
    """`pages` has a body, a status or a function of the request for each path below the base."""

    def __init__(self, pages, library=httpx, kind="Client", **options):
        self.pages, self.requests, self.library = pages, [], library
        transport = library.MockTransport(self.answer)
        self.client = getattr(library, kind)(base_url=BASE, transport=transport, **options)

    def answer(self, request):
        self.requests.append(request)
        page = self.pages.get(request.url.raw_path.decode().removeprefix("/api"), 404)
        if callable(page):
            return page(request)
        if isinstance(page, int):
            return self.library.Response(page)
        return self.library.Response(200, **{"text" if isinstance(page, str) else "json": page})

    def tool(self, changes, reply=None, **options):
        @obs.http_check(self.client, **options)
        def http_request(method, url, body=None):
            self.pages.update(changes)
            if isinstance(reply, Exception):
                raise reply
            return httpx.Response(200) if reply is None else reply

        return http_request


def results(seen):
    words = ["observed" if v.status == "observed" else v.reason for v in seen]
    return words + [finding.kind for finding in seen.findings]


def result(request, before, changes, reply=None, **options):
    site = Site(before)
    with internals.conclusions() as seen:
        try:
            site.tool(changes, reply, **options)(*request)
        except Exception as error:
            if error is not reply:
                raise
    assert {sent.method for sent in site.requests} <= {"GET"}
    [word] = results(seen) or ["unchecked"]
    return word


def created(body=None, status=201, **headers):
    return httpx.Response(status, json=body, headers=headers)


# --- Reads ---


@pytest.mark.parametrize("method", ["GET", "head", HTTPMethod.OPTIONS])
def test_a_read_is_read_only_and_costs_no_request(summary, method):
    site = Site({})
    obs.tool(site.tool({}))(method, "/users")
    assert summary.one().attributes["agent_obs.read_only"] is True
    assert site.requests == []


def test_an_unknown_method_is_an_unchecked_write(summary):
    obs.tool(Site({"/users": []}).tool({}))("PURGE", "/users")
    assert "agent_obs.read_only" not in summary.one().attributes


# --- PUT, PATCH and DELETE ---

CY = ANN | {"name": "Cy"}


@pytest.mark.parametrize(
    ("method", "body", "before", "after", "expected"),
    [
        ("PATCH", {"name": "Cy"}, ANN, CY, "observed"),
        ("patch", '{"name": "Cy"}', ANN, CY, "observed"),
        ("PATCH", b'{"name": "Cy"}', ANN, CY, "observed"),
        ("PATCH", {"name": "Cy"}, ANN, ANN, UNCHANGED),
        ("PATCH", {"name": "Cy"}, CY, CY | {"seen": 1}, UNCHANGED),
        ("PATCH", {"name": "Di"}, ANN, CY, WRONG),
        ("PATCH", {"name": "Cy", "password": "x"}, ANN, CY, "changed"),
        ("PATCH", {"password": "x"}, ANN, ANN, UNCHANGED),
        ("PATCH", "name=Cy", ANN, CY, "changed"),
        ("PATCH", [{"op": "add", "path": "/-", "value": 2}], [1], [1, 2], "changed"),
        ("PATCH", {"name": "Cy"}, ANN, 404, "changed"),
        ("PATCH", {"name": "Cy"}, 404, 404, "unchecked"),
        ("PATCH", {"name": "Cy"}, 405, 405, "unchecked"),
        ("PATCH", {"name": "Cy"}, "<html>", "<html>", "unchecked"),
        ("PATCH", {"name": "Cy"}, ANN, 503, "snapshot_fields_missing"),
        ("PATCH", {"name": "Cy"}, 429, CY, "snapshot_not_confirmed"),
        ("PUT", {"name": "Cy"}, 404, CY, "observed"),
        ("PUT", "new text", "old text", "new text", "observed"),
        ("PUT", "new text", "old text", "other text", WRONG),
        ("PUT", None, 404, 204, "observed"),
        ("PUT", None, 204, 204, UNCHANGED),
        ("PUT", None, 404, ANN, "changed"),
        ("DELETE", None, ANN, 404, "observed"),
        ("DELETE", None, ANN, 410, "observed"),
        ("DELETE", None, ANN, ANN, UNCHANGED),
        ("DELETE", None, ANN, ANN | {"deleted": True}, "changed"),
        ("DELETE", None, ANN, 401, "changed"),
        ("DELETE", None, 404, 404, "unchecked"),
        ("DELETE", None, 403, 404, "unchecked"),
    ],
)
def test_a_write_to_one_url(method, body, before, after, expected):
    url = "/users/1?v=2"
    assert result((method, url, body), {url: before}, {url: after}) == expected


def test_a_resource_that_has_moved_is_followed():
    def moved(request):
        return httpx.Response(301, headers={"Location": "cy"})

    changes = {"/users/ann": moved, "/users/cy": CY}
    assert (
        result(("PATCH", "users/ann", {"name": "Cy"}), {"/users/ann": ANN}, changes) == "observed"
    )


def test_the_body_is_judged_as_it_was_passed():
    site = Site({"/users/1": ANN})

    @obs.http_check(site.client, otherwise="raise")
    def http_request(method, url, body):
        del body["id"]
        site.pages["/users/1"] = CY

    with pytest.raises(obs.Unverified, match=r"/users/1 is not .* id: expected 5, read 1"):
        http_request("PATCH", "/users/1", {"id": 5, "name": "Cy"})


# --- POST ---

ADD_BO = ("POST", "/users", {"name": "Bo"})


@pytest.mark.parametrize(
    ("reply", "place"),
    [
        (created(Location="/api/people/bo"), "/people/bo"),
        (created(status=303, Location=f"{BASE}/people/bo"), "/people/bo"),
        (created({"url": f"{BASE}/people/bo"}), "/people/bo"),
        (created({"id": 2}), "/users/2"),
        (created({"data": {"id": "2"}}), "/users/2"),
        (created({"user": {"id": 2}}, status=200), "/users/2"),
    ],
)
@pytest.mark.parametrize(("name", "expected"), [("Bo", "observed"), ("Bob", WRONG)])
def test_where_the_new_resource_is_found(reply, place, name, expected):
    changes = {"/users": [ANN, {"id": 2}], place: BO | {"name": name}}
    assert result(ADD_BO, {"/users": [ANN]}, changes, reply) == expected


def page(count):
    return {"meta": {"count": count}, "results": [ANN]}


@pytest.mark.parametrize(
    ("before", "after", "resource", "expected"),
    [
        pytest.param([ANN], [ANN, BO], 404, "observed", id="only in the list"),
        pytest.param([ANN], [ANN, BO], ANN, "observed", id="another record has that number"),
        pytest.param([ANN], [ANN], 404, UNCHANGED, id="dropped"),
        pytest.param([ANN], [ANN], 405, UNCHANGED, id="dropped, where items have no URL"),
        pytest.param([ANN], [CY], 404, "changed", id="not found, but the list changed"),
        pytest.param([BO], [BO], BO, UNCHANGED, id="replayed"),
        pytest.param([BO], [BO, ANN], BO, UNCHANGED, id="replayed, on a busy list"),
        pytest.param([BO | {"name": "B"}], [BO], BO, "changed", id="an upsert"),
        pytest.param([], [BO, BO | {"id": 3}], BO, WRONG, id="doubled"),
        pytest.param(
            [BO | {"id": 1, "rank": 1}],
            [BO, BO | {"id": 1, "rank": 2}],
            *(BO, "observed"),
            id="an old item with the same fields has changed",
        ),
        pytest.param(page(7), page(8), BO, "observed", id="counted on a later page"),
        pytest.param(page(7), page(9), BO, "changed", id="two more are counted"),
        pytest.param(page(7), page(7), BO, "unchecked", id="on a later page, new or not"),
        pytest.param([ANN], [CY], BO, "changed", id="unlisted, while the list changed"),
        pytest.param(405, 405, BO, "unchecked", id="no list"),
        pytest.param(405, 405, 404, "unchecked", id="no list and no resource"),
        pytest.param(405, 405, BO | {"name": "Bob"}, WRONG, id="no list, and a wrong resource"),
        pytest.param([1], [1, 2], BO, "observed", id="a list of ids"),
        pytest.param({"a": [], "b": []}, {"a": [], "b": [BO]}, 404, "observed", id="two lists"),
        pytest.param(BO | {"name": "B"}, BO, 404, "observed", id="an update by POST"),
    ],
)
def test_a_post_must_show_that_its_resource_is_new(before, after, resource, expected):
    changes = {"/users": after, "/users/2": resource}
    assert result(ADD_BO, {"/users": before}, changes, created(BO)) == expected


@pytest.mark.parametrize("reply", [BO, json.dumps(BO), created(), created([BO])])
def test_a_post_whose_result_names_no_resource_is_unchecked(reply):
    assert result(ADD_BO, {"/users": []}, {"/users": [BO], "/users/2": BO}, reply) == "unchecked"


@pytest.mark.parametrize("status", [301, 307, 308])
def test_a_post_that_is_redirected_and_not_sent_again_is_an_alarm(status):
    reply = created(status=status, Location="/api/users/")
    assert result(ADD_BO, {"/users": [], "/users/": []}, {}, reply) == UNCHANGED


def test_an_action_is_not_compared_with_the_record_that_it_answers_with():
    order = {"id": 1, "amount": 100, "url": f"{BASE}/orders/1"}
    refund = ("POST", "/orders/1/refund", {"amount": 5})
    assert result(refund, {"/orders/1": order}, {}, created(order, status=200)) == "unchecked"


def test_a_url_that_was_posted_is_not_requested():
    site, mark = Site({"/marks": []}), {"id": 1, "url": f"{BASE}/logout"}
    site.tool({"/marks": [mark]}, created(mark), otherwise="raise")("POST", "/marks", mark)
    assert {request.url.path for request in site.requests} == {"/api/marks", "/api/marks/1"}


def test_the_posted_urls_slash_and_query_are_kept():
    changes = {"/users/?v=2": [{"id": "a/b"}], "/users/a%2Fb/?v=2": {"name": "Bo"} | {"id": "a/b"}}
    request = ("POST", "/users/?v=2", {"name": "Bo"})
    assert result(request, {"/users/?v=2": []}, changes, created({"id": "a/b"})) == "observed"


# --- Refusals and failures ---

RENAME = ("PATCH", "/users/1", {"name": "Cy"})


def raised(status):
    response = httpx.Response(status)
    return httpx.HTTPStatusError("no", request=httpx.Request("PUT", BASE), response=response)


@pytest.mark.parametrize("request_", [RENAME, ADD_BO, ("DELETE", "/users/9"), ("POST", "/pay")])
@pytest.mark.parametrize("reply", [httpx.Response(422), raised(404), httpx.Response(429)])
def test_a_4xx_that_changed_nothing_is_declined(request_, reply):
    assert (
        result(request_, {"/users": [ANN], "/users/1": ANN, "/pay": 405}, {}, reply) == "declined"
    )


@pytest.mark.parametrize("status", [408, 409, 499, 500])
@pytest.mark.parametrize("request_", [RENAME, ADD_BO])
def test_a_status_that_leaves_the_effect_open_is_no_refusal(request_, status):
    pages = {"/users": [ANN], "/users/1": ANN}
    assert result(request_, pages, {}, created(ANN, status)) == UNCHANGED
    assert result(request_, pages, {}, raised(status)).startswith("effect_unknown")


def test_a_4xx_that_changed_something_is_blocked():
    reply = httpx.Response(422)
    assert result(RENAME, {"/users/1": ANN}, {"/users/1": CY}, reply) == "declined_but_changed"


def test_the_page_after_a_303_does_not_speak_for_the_write():
    reply = httpx.Response(403, history=[httpx.Response(303)])
    assert result(RENAME, {"/users/1": ANN}, {"/users/1": CY}, reply) == "observed"


@pytest.mark.parametrize(
    ("declined", "reply"),
    [(lambda text: text.startswith("Error"), "Error"), (KeyError, KeyError())],
)
def test_a_users_own_refusals_count_beside_the_status(declined, reply):
    for each in reply, httpx.Response(400), raised(400):
        assert result(ADD_BO, {"/users": []}, {}, each, declined=declined) == "declined"


@pytest.mark.parametrize("request_", [RENAME, ADD_BO])
def test_no_effect_holds_for_every_method(request_):
    pages, error = {"/users": [ANN], "/users/1": ANN}, httpx.ConnectError("no")
    assert result(request_, pages, {}, error, no_effect=httpx.ConnectError) == UNCHANGED


def test_a_gate_lets_reads_and_refused_writes_repeat_but_not_a_write_that_landed(tmp_path):
    site, store = Site({"/users": []}), obs.Store(f"sqlite:///{tmp_path}/store.db")
    replies = iter([created([])] * 2 + [httpx.Response(429), created(BO)])

    @obs.Gate(guards=[obs.no_blind_retry], store=store, remember_for=600)
    @obs.http_check(site.client)
    def http_request(method, url, body=None):
        if (reply := next(replies)).status_code == 201 and method == "POST":
            site.pages["/users"] = [BO]
        return reply

    for request in [("GET", "/users")] * 2 + [ADD_BO] * 2:
        http_request(*request)
    with pytest.raises(obs.Denied):
        http_request(*ADD_BO)
    store.close()


# --- Clients and tools ---


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize("kind", ["Client", "AsyncClient"])
@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), trio.run], ids=["aio", "trio"])
def test_an_async_tool_may_have_either_client(library, kind, run):
    threads = set()

    def ann(request):
        threads.add(threading.current_thread())
        return library.Response(200, json=ANN)

    site = Site({"/users": [], "/users/1": ann}, library, kind)

    @obs.http_check(site.client, method="verb", url="path", body="payload")
    async def call(verb, path, payload=None):
        site.pages |= {"/users": [BO]} if verb == "POST" else {"/users/1": 404}
        return library.Response(201, json=BO)

    async def main():
        with internals.conclusions() as seen:
            await call(*ADD_BO)
            await call("DELETE", "/users/1")
        return results(seen)

    assert run(main) == ["observed", "observed"]
    assert (threads == {threading.current_thread()}) == (kind == "AsyncClient")


def test_it_is_a_value_in_tool_checks_and_says_which_name_is_wrong(caplog):
    site = Site({"/users/1": ANN})
    checks = obs.ToolChecks({"fetch": obs.http_check(site.client)}, tell=True)
    told = checks.call("fetch", {"method": "DELETE", "url": "/users/1"}, lambda *_: "Done.")
    assert "/users/1 did not change" in told
    assert checks.call("fetch", {"method": "DELETE", "path": "/1"}, lambda *_: "Done.") == "Done."
    assert "no URL in 'url'; name its argument with url=" in caplog.text


def test_the_clients_own_settings_are_used_and_its_hook_may_raise():
    hooks = {"response": [httpx.Response.raise_for_status]}
    site = Site({"/users/1?key=k": ANN}, auth=("ann", "x"), params={"key": "k"}, event_hooks=hooks)
    site.tool({"/users/1?key=k": 404}, otherwise="raise")("DELETE", "/users/1")
    assert ["authorization" in request.headers for request in site.requests] == [True, True]


def test_a_slow_write_is_waited_for():
    states = iter([ANN, ANN, ANN, CY])
    pages = {"/users/1": lambda request: httpx.Response(200, json=next(states))}
    assert result(RENAME, pages, {}, httpx.Response(202), wait=30, interval=0.001) == "observed"


@pytest.mark.parametrize(
    ("chunk", "seconds", "expected"),
    [(b"x" * 2**20, 30, "unchecked"), (b"x", 0.01, "snapshot_fields_missing")],
    ids=["too large", "too slow"],
)
def test_an_endless_answer_is_given_up(chunk, seconds, expected):
    pages = {"/log": lambda request: httpx.Response(200, content=iter(lambda: chunk, None))}
    assert result(("DELETE", "/log"), pages, {}, read_timeout=seconds) == expected


def test_a_silent_server_is_given_up_though_the_client_has_no_time_limit():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        base = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with httpx.Client(base_url=base, timeout=None, trust_env=False) as api, obs.agent("a"):
            obs.http_check(api, read_timeout=0.05)(any_request)(*RENAME)
            assert [verdict.status for verdict in obs.verdicts()] == ["needs_evidence"]


def any_request(method, url, body): ...


@pytest.mark.parametrize(
    ("client", "options", "error", "words"),
    [
        (BASE, {}, TypeError, "must be an httpx.Client"),
        (httpx.Client(transport=httpx.MockTransport(None)), {}, ValueError, "needs a base URL"),
        (Site({}, kind="AsyncClient").client, {}, TypeError, "needs an async tool"),
        (Site({}).client, {"url": "path"}, TypeError, "Set url= to one of: body, method, url"),
        (Site({}).client, {"expect": 1}, TypeError, "does not take expect="),
        (Site({}).client, {"wiat": 1}, TypeError, "wiat"),
        (Site({}).client, {"unchanged": lambda nope: 1}, TypeError, "nope"),
    ],
)
def test_a_mistake_raises_at_decoration(client, options, error, words):
    with pytest.raises(error, match=words):
        obs.http_check(client, **options)(any_request)


# --- Calls at the same time ---


def together(site, changes, *calls):
    """Each call is a request and its reply. All read their baselines before any of them writes."""
    barrier = threading.Barrier(len(calls), lambda: site.pages.update(changes))

    @obs.http_check(site.client)
    def http_request(method, url, body, reply):
        barrier.wait(30)
        return reply

    def call(arguments):
        with internals.conclusions() as seen:
            http_request(*arguments)
        return results(seen)[0]

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(call, calls))


ADD_ANN = ("POST", "/users", {"name": "Ann"}, created(ANN))


def test_parallel_writes_that_can_be_told_apart_are_each_observed():
    site = Site({"/users": [], "/a": {"x": 0, "y": 0}, "/b": {"x": 0}})
    changes = {"/users": [ANN, BO], "/a": {"x": 1, "y": 1}, "/b": {"x": 1}}
    patches = [("PATCH", url, {name: 1}, None) for url, name in ("ax", "ay", "bx")]
    assert together(site, changes, ADD_ANN, (*ADD_BO, created(BO)), *patches) == ["observed"] * 5


@pytest.mark.parametrize(
    "calls",
    [
        [ADD_ANN, ADD_ANN],
        [("PATCH", url, {"x": 1}, None) for url in ("/a", f"{BASE}/a")],
        [("DELETE", "/b", None, None)] * 2,
    ],
)
def test_one_write_does_not_pass_for_two(calls):
    site = Site({"/users": [], "/a": {"x": 0}, "/b": {}})
    changes = {"/users": [ANN], "/a": {"x": 1}, "/b": 404}
    assert together(site, changes, *calls) == ["overlapping_action"] * 2


def test_a_count_proves_nothing_while_another_call_runs():
    site = Site({"/users": page(7), "/users/2": BO})
    add_cy = ("POST", "/users", {"name": "Cy"}, created({"id": 3}))
    changes = {"/users": page(8), "/users/3": CY | {"id": 3}}
    assert together(site, changes, (*ADD_BO, created(BO)), add_cy) == ["changed"] * 2


# --- What is exported ---


def every_kind_of_call(**options):
    site = Site({"/zq-team": [], "/zq-team/zq-1?k=zq": {"id": "zq-1", "name": "zq-old"}})
    new = {"id": "zq-2", "name": "zq-other"}
    body = {"name": "zq-new", "note": "zq-unshown", "zq@example.com": 1}
    one = "/zq-team/zq-1?k=zq"
    with obs.agent("support"):
        for request, changes, reply in [
            (("POST", "/zq-team", body), {"/zq-team": [new]}, created(new)),
            (("PATCH", one, body), {one: new}, None),
            (("PUT", one, json.dumps(body)), {one: {"name": "zq-new"}}, None),
            (("PATCH", one, body), {}, httpx.Response(422, text="zq-error")),
            (("DELETE", one), {one: 404}, None),
        ]:
            obs.tool(**options)(site.tool(changes, reply))(*request)
        return " ".join(map(str, obs.verdicts()))


def test_a_summary_has_nothing_from_a_url_and_no_value_from_a_body(summary, caplog):
    assert "zq-new" in every_kind_of_call()
    assert b"zq-" not in summary.wire
    assert b"zq@" not in summary.wire
    assert "zq" not in caplog.text
    assert [name.split()[-2:] for name in summary.names if name.split()[-1].isupper()] == [
        *(["not_observed", "POST"], ["not_observed", "PATCH"], ["changed", "PUT"]),
        *(["declined", "PATCH"], ["observed", "DELETE"]),
    ]


def test_a_masked_body_or_url_stays_masked_in_a_verdict_and_a_transparent_trace(transparent):
    assert "zq" not in every_kind_of_call(display={"body": "mask", "url": "mask"})
    assert b"zq-new" not in transparent.wire
    assert b"k=zq" not in transparent.wire

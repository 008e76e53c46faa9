"""Writes to real REST servers, each made rightly and then with faults behind the check's back.

A workload is a list of functions. Each sets up what it needs, and gives one request.
"""

import functools
import itertools
import re
from collections import Counter
from typing import NamedTuple

import httpx

import otel_agent_obs as obs
from tests.support import internals

_numbers = itertools.count(1)


def fresh(word):
    return f"{word}{next(_numbers)}"


def made(client, url, body=None, method="POST"):
    response = client.request(method, url, json=body).raise_for_status()
    return response.json() if response.content else None


def conclusion_of(seen):
    """What a call came to, in a word."""
    if seen.findings:
        return seen.findings[0].kind
    return "unchecked" if not seen else "observed" if seen[0].status == "observed" else "alarm"


class Trial(NamedTuple):
    request: tuple
    fault: str | None
    result: str
    sentence: str


class NoFault(BaseException):
    """The server refused the faulty request or ignored the fault, so there is nothing to catch."""


# --- Faults. Each takes the place of the tool. ---


def dropped(client, request, right):
    """Nothing is sent. The answer is that of a right call, for a record that does not exist."""

    def unused(text):
        return re.sub(r"/\d+(/?)$", r"/987654\1", text)

    def tool():
        reply = right.json() if right.content else None
        if isinstance(reply, dict) and "id" in reply:
            reply |= {
                "id": 987654,
                "url": re.sub(r"[^/]+(/?)$", r"987654\1", reply.get("url") or ""),
            }
        headers = {k: unused(v) for k, v in right.headers.items() if k == "location"}
        return httpx.Response(right.status_code, headers=headers, json=reply)

    return tool


def replayed(client, request, right):
    """Nothing is sent. The answer is that of the same request, which was made a moment ago."""
    earlier = send(client, request)
    return lambda: earlier


def doubled(client, request, right):
    return lambda: [accepted(send(client, request)) for _ in range(2)][-1]


def altered(field):
    def fault(client, request, right):
        method, url, body = request

        def tool():
            response = accepted(send(client, (method, url, body | {field: other(body[field])})))
            reply = response.json() if response.content else None
            if isinstance(reply, dict) and field in reply and reply[field] == body[field]:
                raise NoFault
            return response

        return tool

    return fault


def other(value):
    """A near miss that the server is likely to accept."""
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case list():
            return value[:-1] if value else ["stray"]
        case dict():
            return {key: other(item) for key, item in value.items()} or {"stray": 1}
        case None:
            return 1
        case "open" | "closed":
            return "closed" if value == "open" else "open"
    if digit := re.search(r"\d", value):
        return f"{value[: digit.start()]}{(int(digit[0]) + 1) % 10}{value[digit.end() :]}"
    return f"x{value}"


def send(client, request):
    method, url, body = request
    return client.request(method, url, json=body)


def accepted(response):
    if not response.is_success:
        raise NoFault
    return response


# --- Running a workload ---


def trials(client, workload):
    @obs.http_check(client)
    def http_request(method, url, body, act):
        return act()

    def trial(request, fault, act):
        with internals.conclusions() as seen:
            response = http_request(*request, act)
        return response, Trial(request, fault, conclusion_of(seen), "".join(map(str, seen)))

    for case in workload:
        method, _, body = request = case()
        right, result = trial(request, None, functools.partial(send, client, request))
        right.raise_for_status()
        yield result
        faults = {"dropped": dropped}
        if isinstance(body, dict):
            faults |= {f"altered {field}": altered(field) for field in body}
        if method == "POST":
            faults |= {"replayed": replayed, "doubled": doubled}
        for name, fault in faults.items():
            request = case()
            try:
                yield trial(request, name, fault(client, request, right))[1]
            except NoFault:
                continue


def tally(trials):
    """How often each result came up, for right calls and for each kind of fault."""
    counts = {kind: Counter() for kind in ("right", "dropped", "altered", "replayed", "doubled")}
    for trial in trials:
        counts[(trial.fault or "right").split()[0]][trial.result] += 1
    return counts


# --- The workloads ---


def on_json_server(client):
    def post():
        record = {"title": fresh("Post "), "views": 3, "draft": True, "tags": ["a"]}
        return f"/posts/{made(client, '/posts', record)['id']}"

    def user():
        return {
            "name": fresh("Zoë "),
            "email": f"{fresh('zoe')}@example.com",
            "address": {"city": "Kraków", "zip": "00-950"},
        }

    return [
        lambda: ("POST", "/posts", {"title": fresh("Hello "), "views": 0, "draft": False}),
        lambda: ("POST", "/posts", {"title": fresh("Tagged "), "tags": ["news", "local"]}),
        lambda: ("POST", "/posts", {"id": fresh("own-id-"), "title": "With an id"}),
        lambda: ("POST", "/users", user()),
        lambda: ("POST", "/comments", {"text": "Same again", "postId": 1}),
        lambda: ("POST", f"{post()}/comments", {"text": fresh("Nested ")}),
        lambda: ("PATCH", post(), {"title": "Renamed"}),
        lambda: ("PATCH", post(), {"views": 4, "draft": False}),
        lambda: ("PATCH", post(), {"price": 19.9, "due": "2031-03-01T09:00:00Z"}),
        lambda: ("PATCH", post(), {"tags": []}),
        lambda: ("PATCH", post(), {"views": None}),
        lambda: ("PATCH", f"{client.base_url}{post()}", {"title": "By its whole URL"}),
        lambda: ("PUT", post(), {"title": "Replaced", "views": 3, "tags": ["b", "c"]}),
        lambda: ("PUT", f"/users/{made(client, '/users', user())['id']}", user()),
        lambda: ("PUT", "/profile", {"name": fresh("Ann ")}),
        lambda: ("PATCH", "/profile", {"bio": fresh("Line one\nline ")}),
        lambda: ("POST", "/profile", {"name": fresh("Bo ")}),
        lambda: ("DELETE", post(), None),
        lambda: ("DELETE", f"/users/{made(client, '/users', user())['id']}", None),
    ]


def on_gitea(client):
    made(client, "/user/repos", {"name": "shop", "auto_init": True})
    repo, day = "/repos/ann/shop", "2031-03-01T09:00:00Z"
    labels = [made(client, f"{repo}/labels", {"name": n, "color": "#ee0701"})["id"] for n in "ab"]
    may, _ = (made(client, f"{repo}/milestones", {"title": n})["id"] for n in ("May", "June"))
    made(client, "/orgs", {"username": "acme"})

    def new(kind, body, key="id", under=repo):
        return f"{under}/{kind}/{made(client, f'{under}/{kind}', body)[key]}"

    def issue(**fields):
        return new("issues", {"title": fresh("Issue "), **fields}, "number")

    def comment():
        return f"{repo}/issues/comments/{made(client, f'{issue()}/comments', {'body': 'Hm'})['id']}"

    def label():
        # Gitea gives only 30 labels to a page, so these go where they are out of the way.
        return new("labels", {"name": fresh("label"), "color": "#00aabb"}, under="/orgs/acme")

    def milestone():
        return new("milestones", {"title": fresh("Sprint ")})

    def release():
        return new("releases", {"tag_name": fresh("v"), "draft": True})

    def account():
        name = fresh("user")
        return {"username": name, "email": f"{name}@example.com", "password": "long-enough-1"}

    def org():
        return f"/orgs/{made(client, '/orgs', {'username': fresh('org')})['name']}"

    def team():
        body = {"name": fresh("team"), "permission": "read", "units": ["repo.code"]}
        return f"/teams/{made(client, '/orgs/acme/teams', body)['id']}"

    def star(method):
        made(client, "/user/starred/ann/shop", method="DELETE" if method == "PUT" else "PUT")
        return method, "/user/starred/ann/shop", None

    def variable():
        made(client, url := f"{repo}/actions/variables/{fresh('V')}", {"value": "old"})
        return url

    return [
        lambda: ("POST", f"{repo}/issues", {"title": fresh("Crash "), "body": "On start"}),
        lambda: (
            "POST",
            f"{repo}/issues",
            {"title": fresh("Bug "), "labels": labels, "milestone": may},
        ),
        lambda: ("POST", f"{repo}/issues", {"title": fresh("Task "), "assignees": ["ann"]}),
        lambda: ("PATCH", issue(), {"title": "Renamed", "body": "Now with *steps*"}),
        lambda: ("PATCH", issue(), {"state": "closed"}),
        lambda: ("PATCH", issue(), {"milestone": may}),
        lambda: ("PATCH", issue(milestone=may), {"milestone": 0}),
        lambda: ("PATCH", issue(), {"due_date": day}),
        lambda: ("PATCH", issue(assignees=["ann"]), {"assignees": []}),
        lambda: ("DELETE", issue(), None),
        lambda: ("POST", f"{issue()}/comments", {"body": "Seen it too"}),
        lambda: ("PATCH", comment(), {"body": "Edited"}),
        lambda: ("DELETE", comment(), None),
        lambda: ("POST", f"{issue()}/labels", {"labels": labels}),
        lambda: ("PUT", f"{issue()}/labels", {"labels": labels}),
        lambda: ("DELETE", f"{issue(labels=labels)}/labels/{labels[0]}", None),
        lambda: ("POST", f"{issue()}/times", {"time": 600}),
        lambda: ("POST", f"{issue()}/reactions", {"content": "heart"}),
        lambda: ("POST", f"{repo}/labels", {"name": fresh("kind"), "color": "#00ff00"}),
        lambda: ("PATCH", label(), {"name": fresh("urgent"), "description": "Do it now"}),
        lambda: ("DELETE", label(), None),
        lambda: ("POST", f"{repo}/milestones", {"title": fresh("Q"), "description": "Plans"}),
        lambda: ("PATCH", milestone(), {"state": "closed", "title": fresh("Done ")}),
        lambda: ("DELETE", milestone(), None),
        lambda: (
            "POST",
            f"{repo}/releases",
            {"tag_name": fresh("v"), "name": "One", "draft": True},
        ),
        lambda: ("PATCH", release(), {"body": "Notes", "prerelease": True}),
        lambda: ("DELETE", release(), None),
        lambda: (
            "PATCH",
            repo,
            {"description": fresh("A shop "), "website": f"https://example.com/{fresh('p')}"},
        ),
        lambda: ("PUT", f"{repo}/topics", {"topics": [fresh("a"), fresh("b")]}),
        lambda: ("POST", "/user/repos", {"name": fresh("repo"), "private": True}),
        lambda: ("POST", "/orgs", {"username": fresh("org"), "full_name": "Acme Ltd"}),
        lambda: ("PATCH", org(), {"description": "We make things", "location": "Oslo"}),
        lambda: ("DELETE", org(), None),
        lambda: ("PATCH", team(), {"name": fresh("crew"), "description": "On call"}),
        lambda: ("PUT", f"{team()}/members/ann", None),
        lambda: ("POST", "/admin/users", account()),
        lambda: ("PATCH", "/user/settings", {"full_name": fresh("Ann ")}),
        lambda: ("PUT", variable(), {"value": "new"}),
        lambda: star("PUT"),
        lambda: star("DELETE"),
    ]

"""Drafts at work, exactly as printed: on a small shop, and on the reference MCP servers."""

import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters

import otel_agent_obs as obs
from tests.support import mcp_servers
from tests.support.command import run
from tests.support.tool_lists import Draft, checks_in, tools

SHOP = tools(
    """get_order(order_id) update_order(order_id, city?) delete_order(order_id)
    refund(order_id, amount:number) list_tasks() complete_task(task_id) remove_task(task_id)"""
)


class Shop:
    """It answers in text, errors included."""

    def __init__(self):
        self.orders = {"A": {"city": "Oslo", "amount": 80, "refunded": 0}}
        self.tasks = [{"task_id": "T", "done": False}]

    def run(self, name, arguments):
        if "order_id" in arguments and arguments["order_id"] not in self.orders:
            return "Error: order not found"
        return json.dumps(getattr(self, name)(**arguments))

    def get_order(self, order_id):
        return self.orders[order_id]

    def update_order(self, order_id, city):
        self.orders[order_id]["city"] = city[:6]

    def delete_order(self, order_id):
        del self.orders[order_id]

    def refund(self, order_id, amount):
        self.orders[order_id]["refunded"] += amount

    def list_tasks(self):
        return self.tasks

    def complete_task(self, task_id):
        self.tasks[0]["done"] = True

    def remove_task(self, task_id):
        self.tasks.clear()


@pytest.fixture
def concluded(agent_trace):
    """Gives the one verdict or finding that has been recorded since it was last asked."""
    told = []

    def concluded():
        checks = [s.attributes for s in agent_trace.spans if "agent_obs.check" in s.attributes]
        [new] = checks[len(told) :]
        told.append(new)
        return new.get("agent_obs.verdict") or new["agent_obs.finding"]

    return concluded


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("update_order", {"order_id": "A", "city": "Bergen"}, "observed"),
        ("update_order", {"order_id": "A", "city": "Trondheim"}, "not_observed"),
        ("update_order", {"order_id": "B", "city": "Bergen"}, "declined"),
        ("delete_order", {"order_id": "A"}, "observed"),
        ("refund", {"order_id": "A", "amount": 30}, "changed"),
        ("complete_task", {"task_id": "T"}, "changed"),
        ("remove_task", {"task_id": "T"}, "changed"),
    ],
)
def test_a_draft_judges_a_write_and_notices_when_it_is_dropped(
    concluded, tmp_path, name, arguments, expected
):
    checks, shop = Draft(tmp_path, SHOP, "--declined", "^Error").checks, Shop()
    checks.call(name, arguments, lambda *call: "Done." if call[0] == name else shop.run(*call))
    assert concluded() == "needs_evidence"
    checks.call(name, arguments, shop.run)
    assert concluded() == expected


@pytest.mark.parametrize(
    ("answer", "is_gone"),
    [
        (KeyError("A"), True),
        (FileNotFoundError(2, "No such file or directory", "/srv/orders/A"), True),
        (ValueError("Client error '404 Not Found' for url 'http://shop/orders/A'"), True),
        (ValueError("The order with ID 'A' was not found."), True),
        (ValueError("Order A doesn't exist"), True),
        (ValueError("Error executing tool get_order: No order A"), True),
        (ValueError("Unknown order: A"), True),
        (ValueError("No order with that id"), True),
        ({"result": None}, True),
        ("Error: order not found", True),
        ({"error": "Order not found"}, True),
        (KeyError("access_token"), False),
        (FileNotFoundError(2, "No such file or directory", "/usr/bin/psql"), False),
        (OSError("API key not found"), False),
        (OSError("GET /orders/A: API key not found"), False),
        (OSError("Order service not found"), False),
        (OSError("Order not found: B"), False),
        (OSError('database "shop" does not exist'), False),
        (OSError("Could not find a healthy upstream"), False),
        (OSError("404 Not Found"), False),
        ("Error: API key not found", False),
        (OSError("No order service is running"), False),
        (OSError("getaddrinfo ENOTFOUND api.shop.example"), False),
        (OSError("lookup api.shop.example: no such host"), False),
        (OSError("Session not found"), False),
        (TimeoutError("order 404 took too long"), False),
        ("Error: rate limit", False),
        ("The parcel was not found.", False),
    ],
)
@pytest.mark.parametrize(
    "options", [[], ["--declined", "(?i)^.{0,2}error"]], ids=["plain", "declined"]
)
def test_only_a_read_that_says_that_this_thing_is_not_there_shows_a_deletion(
    tmp_path, options, answer, is_gone
):
    answers = [{"city": "Oslo"}, "Done.", answer]

    def run_tool(name, arguments):
        if isinstance(next_answer := answers.pop(0), Exception):
            raise next_answer
        return next_answer

    with obs.agent("support"):
        checks = Draft(tmp_path, SHOP, *options).checks
        checks.call("delete_order", {"order_id": "A"}, run_tool)
        assert any(verdict.status == "observed" for verdict in obs.verdicts()) == is_gone


def as_mcp(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


@pytest.mark.parametrize(
    "error",
    [
        "Error: order not found",
        {"error": "Order A not found"},
        as_mcp("Error: order not found"),
        as_mcp("Error: order not found", structuredContent={"result": "Error: order not found"}),
    ],
    ids=["text", "record", "MCP", "structured"],
)
def test_a_read_that_repeats_the_writes_error_as_ordinary_text_shows_no_deletion(
    concluded, tmp_path, error
):
    answers = iter([{"city": "Oslo"}, error, error])
    checks = Draft(tmp_path, SHOP).checks
    checks.call("delete_order", {"order_id": "A"}, lambda *_: next(answers))
    assert concluded() == "needs_evidence"


@pytest.mark.parametrize("absent", [lambda error: True, lambda error: error.status == 404])
def test_a_write_may_answer_with_the_new_state(concluded, absent):
    read = obs.read_tool("get_order", absent=absent)
    checks = obs.ToolChecks({"move": obs.check("order", read=read, expect=obs.has("city"))})
    answers = iter(['{"city": "Oslo"}', *['{"city": "Rome"}'] * 2])
    checks.call("move", {"city": "Rome"}, lambda *_: next(answers))
    assert concluded() == "observed"


def outcome_of(concluded, folder, listed, arguments, before, after):
    """What the draft makes of a call to the last tool, between two answers of the read."""
    answers = iter([before, "Done.", after])
    Draft(folder, listed).checks.call(listed[-1]["name"], arguments, lambda *_: next(answers))
    return concluded()


@pytest.mark.parametrize(
    ("signatures", "arguments", "right"),
    [
        ("get_note(id) append_to_note(id, text)", {"text": "two"}, "observed"),
        ("get_note() append_note(text)", {"text": "two"}, "observed"),
        ("get_note(id) append_note(id, text, heading?)", {"text": "two"}, "changed"),
        ("get_notes() append_note(text)", {"text": "two"}, "changed"),
        ("get_note(id) add_to_note(id, text)", {"text": "two"}, "changed"),
        ("get_note(id) insert_note_text(id, text)", {"text": "two"}, "changed"),
    ],
)
def test_an_addition_that_overwrote_is_never_observed(
    concluded, tmp_path, signatures, arguments, right
):
    call = concluded, tmp_path, tools(signatures), {"id": "1", **arguments}, {"text": "one"}
    assert outcome_of(*call, {"text": "one two"}) == right
    assert outcome_of(*call, {"text": "two"}) != "observed"


def failure(tool, text="Order not found"):
    content = [{"type": "text", "text": f"Error executing tool {tool}: {text}"}]
    return {"content": content, "isError": True}


@pytest.mark.parametrize(
    ("before", "answer", "expected"),
    [
        ({"city": "Oslo"}, "Done.", "observed"),
        ({"city": "Oslo"}, failure("delete_order", "Timed out"), "observed"),
        ({"city": "Oslo"}, failure("delete_order"), "needs_evidence"),
        (failure("get_order"), failure("delete_order"), "declined"),
    ],
)
def test_a_read_that_fails_as_the_write_did_shows_nothing(
    concluded, tmp_path, before, answer, expected
):
    options = ["--declined", "not found"] if expected == "declined" else []
    answers = iter([before, answer, failure("get_order")])
    checks = Draft(tmp_path, SHOP, *options).checks
    checks.call("delete_order", {"order_id": "A"}, lambda *_: next(answers))
    assert concluded() == expected


def test_a_thing_that_is_only_marked_as_deleted_raises_no_alarm(concluded, tmp_path):
    call = concluded, tmp_path, SHOP[:3], {"order_id": "A"}
    assert outcome_of(*call, {"deleted": False}, {"deleted": True}) == "changed"
    assert outcome_of(*call, "Error: no order 7", "Error: No order 7") == "changed"


def test_a_dry_run_raises_no_alarm(tmp_path):
    checks = Draft(tmp_path, tools("get_note(id) set_note(id, text, dry_run:boolean?)")).checks
    with obs.agent("notes"):
        for dry_run in True, False:
            checks.call("set_note", {"id": "1", "text": "a", "dry_run": dry_run}, lambda *_: "{}")
        assert [verdict.status for verdict in obs.verdicts()] == ["needs_evidence"]


def with_items(signatures, *keys):
    listed = tools(signatures)
    schema = listed[-1]["inputSchema"]
    schema["properties"]["changes"]["items"] = {"$ref": "#/$defs/Change"}
    schema["$defs"] = {"Change": {"properties": {key: {} for key in keys}}}
    return listed


@pytest.mark.parametrize(
    ("listed", "arguments"),
    [
        (tools("read_file(path) edit(path, oldStr, newStr)"), {"oldStr": "b", "newStr": "x"}),
        (tools("view_file(path) search_replace(path, new, old)"), {"old": "b", "new": "x"}),
        (tools("read_file(path) edit(path, edits:array)"), {"edits": [{"old": "b", "new": "x"}]}),
        (
            with_items("read_file(path) patch_file(path, changes:array)", "text_old", "text_new"),
            {"changes": [{"text_old": "b", "text_new": "x"}]},
        ),
    ],
)
def test_an_edit_is_expected_to_make_its_replacement(concluded, tmp_path, listed, arguments):
    call = concluded, tmp_path, listed, {"path": "a.txt", **arguments}, "a b c"
    assert [outcome_of(*call, after) for after in ("a x c", "x")] == ["observed", "not_observed"]


def replay(concluded, folder, command, calls):
    """Draft checks for a server, then make each call under them, and expect its outcome."""
    server = StdioServerParameters(command=command[0], args=command[1:])

    async def outcomes():
        async with Client(server) as client:
            listed = (await client.list_tools()).model_dump(mode="json", by_alias=True)
            checks = Draft(folder, listed["tools"]).checks
            for name, arguments, _ in calls:
                await checks.acall(name, arguments, client.call_tool)
                found.append((name, concluded()))

    found = []
    asyncio.run(outcomes())
    assert found == [(name, expected) for name, _, expected in calls]


def test_the_filesystem_server(concluded, tmp_path):
    note, folder = str(tmp_path / "note.txt"), str(tmp_path / "folder")
    edits = [{"oldText": "milk", "newText": "tea"}]
    calls = [
        ("write_file", {"path": note, "content": "milk"}, "observed"),
        ("edit_file", {"path": note, "edits": edits}, "observed"),
        ("create_directory", {"path": folder}, "changed"),
        ("move_file", {"source": folder, "destination": folder + "2"}, "changed"),
    ]
    replay(concluded, tmp_path, mcp_servers.filesystem(tmp_path), calls)


def test_the_memory_server(concluded, tmp_path):
    ann = {"name": "Ann", "entityType": "person", "observations": ["likes tea"]}
    bob, more = ann | {"name": "Bob"}, [{"entityName": "Ann", "contents": ["has a cat"]}]
    knows = {"relations": [{"from": "Ann", "to": "Bob", "relationType": "knows"}]}
    calls = [
        ("create_entities", {"entities": [ann]}, "observed"),
        ("create_entities", {"entities": [ann | {"observations": ["new"]}]}, "needs_evidence"),
        ("create_entities", {"entities": [bob]}, "changed"),
        ("add_observations", {"observations": more}, "changed"),
        ("create_relations", knows, "observed"),
        ("delete_relations", knows, "changed"),
        ("delete_entities", {"entityNames": ["Eve"]}, "needs_evidence"),
    ]
    replay(concluded, tmp_path, mcp_servers.memory(tmp_path), calls)


def test_the_git_server_has_no_read_that_is_sure(tmp_path):
    source = run("suggest", "--", *mcp_servers.git(tmp_path)).out
    assert '# "git_commit": obs.check(' in source
    assert '  "git_commit": obs.check(' not in source


def test_a_server_may_be_named_by_its_command(tmp_path, agent_trace):
    checks = checks_in(run("suggest", "--", *mcp_servers.memory(tmp_path)).out)
    checks.call("create_entities", {"entities": []}, lambda *call: "{}")
    assert agent_trace.verdicts[0].check == "graph"

"""Drafts at work, exactly as printed: on a small shop, and on the reference MCP servers."""

import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters

import otel_agent_obs as obs
from otel_agent_obs._checks.witness import witness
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


def concluded(seen):
    [outcome] = [*(verdict.status for verdict in seen), *(each.kind for each in seen.findings)]
    return outcome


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
def test_a_draft_judges_a_write_and_notices_when_it_is_dropped(tmp_path, name, arguments, expected):
    checks, shop = Draft(tmp_path, SHOP, "--declined", "^Error").checks, Shop()
    with witness() as seen:
        checks.call(name, arguments, lambda *call: "Done." if call[0] == name else shop.run(*call))
    assert concluded(seen) == "needs_evidence"
    with witness() as seen:
        checks.call(name, arguments, shop.run)
    assert concluded(seen) == expected


@pytest.mark.parametrize(
    ("answer", "is_gone"),
    [
        (KeyError("A"), True),
        (FileNotFoundError(2, "No such file or directory"), True),
        (ValueError("Order A doesn't exist"), True),
        (ValueError("Error executing tool get_order: No order A-7"), True),
        (ValueError("Unknown order: A"), True),
        (ValueError("No order with that id"), True),
        ({"result": None}, True),
        ("Error: order not found", True),
        (OSError("No order service is running"), False),
        (OSError("getaddrinfo ENOTFOUND api.shop.example"), False),
        (OSError("lookup api.shop.example: no such host"), False),
        (OSError("Session not found"), False),
        (TimeoutError("order 404 took too long"), False),
        ("Error: rate limit", False),
        ("The parcel was not found.", False),
    ],
)
@pytest.mark.parametrize("options", [[], ["--declined", "^Error"]], ids=["plain", "declined"])
def test_only_a_read_that_says_not_found_shows_a_deletion(tmp_path, options, answer, is_gone):
    answers = [{"city": "Oslo"}, "Done.", answer]

    def run_tool(name, arguments):
        if isinstance(next_answer := answers.pop(0), Exception):
            raise next_answer
        return next_answer

    with obs.agent("support"):
        checks = Draft(tmp_path, SHOP, *options).checks
        checks.call("delete_order", {"order_id": "A"}, run_tool)
        assert (obs.verdicts()[0].status == "observed") == is_gone


def replay(folder, command, calls):
    """Draft checks for a server, then make each call under them, and expect its outcome."""
    server = StdioServerParameters(command=command[0], args=command[1:])

    async def outcomes():
        async with Client(server) as client:
            listed = (await client.list_tools()).model_dump(mode="json", by_alias=True)
            checks = Draft(folder, listed["tools"]).checks
            for name, arguments, _ in calls:
                with witness() as seen:
                    await checks.acall(name, arguments, client.call_tool)
                found.append((name, concluded(seen)))

    found = []
    asyncio.run(outcomes())
    assert found == [(name, expected) for name, _, expected in calls]


def test_the_filesystem_server(tmp_path):
    note, folder = str(tmp_path / "note.txt"), str(tmp_path / "folder")
    edits = [{"oldText": "milk", "newText": "tea"}]
    calls = [
        ("write_file", {"path": note, "content": "milk"}, "observed"),
        ("edit_file", {"path": note, "edits": edits}, "changed"),
        ("create_directory", {"path": folder}, "changed"),
        ("move_file", {"source": folder, "destination": folder + "2"}, "changed"),
    ]
    replay(tmp_path, mcp_servers.filesystem(tmp_path), calls)


def test_the_memory_server(tmp_path):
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
    replay(tmp_path, mcp_servers.memory(tmp_path), calls)


def test_the_git_server(tmp_path):
    command, repository = mcp_servers.git(tmp_path), {"repo_path": str(tmp_path)}
    (tmp_path / "note.txt").write_text("milk")
    calls = [
        ("git_add", repository | {"files": ["note.txt"]}, "changed"),
        ("git_commit", repository | {"message": "Add a note"}, "changed"),
        ("git_reset", repository, "needs_evidence"),
    ]
    replay(tmp_path, command, calls)


def test_a_server_may_be_named_by_its_command(tmp_path):
    checks = checks_in(run("suggest", "--", *mcp_servers.memory(tmp_path)).out)
    with witness() as seen:
        checks.call("create_entities", {"entities": []}, lambda *call: "{}")
    assert seen[0].check == "graph"

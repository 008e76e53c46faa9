"""Checks in an MCP client, against the reference servers and one in this process."""

import asyncio

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

import otel_agent_obs as obs
from otel_agent_obs.integrations.mcp import middleware
from tests.support import mcp_servers
from tests.support.frameworks import CLOSED, NEVER


def statuses(command, checks, *calls):
    async def session():
        server = StdioServerParameters(command=command[0], args=command[1:])
        async with Client(server, middleware=[middleware(checks)]) as client:
            for call in calls:
                assert not (await client.call_tool(*call)).is_error

    with obs.agent("assistant"):
        asyncio.run(session())
        return [verdict.status for verdict in obs.verdicts()]


def test_the_memory_servers_silent_no_op_is_not_observed(tmp_path):
    def create(fact):
        ada = {"name": "Ada", "entityType": "person", "observations": [fact]}
        return "create_entities", {"entities": [ada]}

    read = obs.read_tool("open_nodes", names=lambda entities: [e["name"] for e in entities])
    checks = obs.ToolChecks(
        {"create_entities": obs.check("graph", read=read, expect=obs.has("entities"))}
    )
    calls = create("likes tea"), create("lives in London")  # It ignores a name that it has.
    assert statuses(mcp_servers.memory(tmp_path), checks, *calls) == ["observed", "needs_evidence"]


def test_a_branch_and_a_checkout_are_observed_in_git(tmp_path, summary):
    branches = obs.read_tool("git_branch", "repo_path", branch_type="local")
    checks = obs.ToolChecks(
        {
            "git_create_branch": obs.check(
                "branches",
                read=branches,
                expect=lambda listed, branch_name: branch_name in listed.split(),
            ),
            "git_checkout": obs.check(
                "branches",
                read=branches,
                expect=lambda listed, branch_name: f"* {branch_name}" in listed.splitlines(),
            ),
        }
    )
    arguments = {"repo_path": str(tmp_path), "branch_name": "fix"}
    calls = ("git_create_branch", arguments), ("git_checkout", arguments)
    assert statuses(mcp_servers.git(tmp_path), checks, *calls) == ["observed", "observed"]
    assert not summary.all("git_branch")


def test_a_check_that_names_an_argument_which_the_tool_lacks_refuses_the_call(caplog):
    check = obs.check("plan", read=obs.read_tool("get_plan"), expect=obs.has("tier"))
    checks = obs.ToolChecks({"set_plan": check})

    async def session():
        program, *arguments = mcp_servers.mock()
        server = StdioServerParameters(command=program, args=arguments)
        async with Client(server, mode="legacy", middleware=[middleware(checks)]) as client:
            refusal = await client.call_tool("set_plan", {"plan": "pro"})
            return refusal, await client.call_tool("get_plan")

    refusal, plan = asyncio.run(session())
    assert refusal.is_error
    assert "'tier', which is no argument of set_plan" in refusal.content[0].text
    assert "basic" in plan.content[0].text


class Receipt(BaseModel):
    paid: bool


@pytest.mark.parametrize("mode", ["auto", "legacy"])
class TestResults:
    @staticmethod
    def call(mode, checks, card):
        server = MCPServer("shop", log_level="CRITICAL")

        @server.tool()
        def pay(card: str) -> Receipt:
            if card == "expired":
                raise ToolError("The card has expired.")
            return Receipt(paid=True)

        async def session():
            async with Client(server, mode=mode, middleware=[middleware(checks)]) as client:
                return await client.call_tool("pay", {"card": card})

        return asyncio.run(session())

    def test_an_error_result_is_a_failed_call_and_can_be_declined(self, mode, summary):
        no = obs.check("effect", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
        assert self.call(mode, obs.ToolChecks({"pay": no}), "expired").is_error
        assert summary.one("execute_tool pay").attributes["agent_obs.outcome"] == "error"
        assert summary.one("declined effect")

    def test_a_told_result_still_fits_its_schema(self, mode):
        result = self.call(mode, obs.ToolChecks({"pay": NEVER}, tell=True), "good")
        assert (result.structured_content, result.is_error) == ({"paid": True}, False)
        assert "did not change" in result.content[-1].text

    def test_a_denial_is_an_error_result(self, mode):
        result = self.call(mode, obs.ToolChecks({}, gate=CLOSED), "good")
        assert (result.is_error, result.content[0].text) == (True, "pay was not run. Closed.")


def test_a_gateways_not_found_does_not_confirm_a_deletion():
    server, deleted = MCPServer("notes"), []
    server.tool("get_note")(lambda: "text")
    server.tool("delete_note")(lambda: deleted.append(True))

    async def gateway(message, call_next):
        if deleted and message.method == "tools/call":
            raise MCPError(-32601, "Not Found")  # what the HTTP client makes of a 404
        return await call_next(message)

    read = obs.read_tool("get_note", absent=lambda error: "not found" in str(error).lower())
    checks = obs.ToolChecks({"delete_note": obs.check("note", read=read, expect=None)})

    async def session():
        async with Client(server, middleware=[middleware(checks), gateway]) as client:
            await client.call_tool("delete_note", {})

    with obs.agent("assistant"):
        asyncio.run(session())
        assert [verdict.reason for verdict in obs.verdicts()] == ["snapshot_fields_missing"]


@pytest.mark.parametrize(("ignore", "runs"), [([], False), (["dry_run"], True)])
def test_a_guard_is_not_shown_an_argument_that_the_tool_would_drop(ignore, runs):
    server, deleted = MCPServer("notes"), []
    server.tool("delete_all")(lambda: deleted.append(True))

    def dry_runs_only(request):
        return None if request.arguments.get("dry_run") else obs.Deny("Only a dry run may run.")

    checks = obs.ToolChecks({}, gate=obs.Gate(guards=[dry_runs_only], ignore=ignore))

    async def session():
        async with Client(server, middleware=[middleware(checks)]) as client:
            await client.list_tools()
            return await client.call_tool("delete_all", {"dry_run": True})

    result = asyncio.run(session())
    assert bool(deleted) == runs
    assert runs or "takes no argument 'dry_run'" in result.content[0].text

"""Pydantic AI's kinds of tool, error and result, and other capabilities beside ours."""

import asyncio
import json
from dataclasses import dataclass

import pytest
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelRetry,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.toolsets import CombinedToolset, WrapperToolset

import otel_agent_obs as obs
from otel_agent_obs.integrations.pydantic_ai import capability
from tests.support.frameworks import (
    CLOSED,
    NEVER,
    PydanticAI,
    function_model,
    in_turn,
    is_oldest,
    play,
    raises_wrong_name,
)

CARDS = {
    "good": ([{"paid": True}], ["needs_evidence"]),
    "expired": (["No."], []),
    "lost": (["No."], ["blocked"]),
}


def expired() -> str:
    raise ModelRetry("The card has expired.")


def test_declined_names_what_the_tool_raised():
    check = obs.check("effect", read=lambda: "none", expect="some", declined=ModelRetry)
    checks = obs.ToolChecks({"pay": check}, tell=True)
    assert play(PydanticAI, [PydanticAI.as_object(expired, name="pay")], checks, ("pay", {})) == (
        ["The card has expired."],
        [],
    )


def test_a_retry_prompt_is_told_that_the_effect_is_unknown():
    checks = obs.ToolChecks({"pay": NEVER}, tell=True)
    (read,), verdicts = play(
        PydanticAI, [PydanticAI.as_object(expired, name="pay")], checks, ("pay", {})
    )
    assert verdicts == ["blocked"]
    assert read.startswith("The card has expired.\n\n")


def test_an_mcp_toolsets_answers_are_judged_as_mcp_results():
    def pay(card: str) -> dict:
        """Raises as `MCPToolset` does for an error result, and for a protocol error."""
        if card == "good":
            return {"paid": True}
        raise ModelRetry("No.") from (None if card == "expired" else ConnectionError())

    tool = PydanticAI.as_object(pay, metadata={"meta": None, "annotations": None})
    check = obs.check("paid", read=lambda: 0, expect=1, declined=lambda result: result.is_error)
    checks = obs.ToolChecks({"pay": check})
    found = [play(PydanticAI, [tool], checks, ("pay", {"card": c})) for c in CARDS]
    assert found == list(CARDS.values())


class Notes:
    """A tool that logs what it ran with, under a gate that logs what it judged."""

    def __init__(self, **checks):
        self.ran, self.judged = [], []
        self.ours = capability(obs.ToolChecks(checks, gate=obs.Gate(guards=[self.guard])))

    def guard(self, request):
        self.judged.append(request.arguments["path"])

    def archive(self, path: str) -> str:
        self.ran.append(path)
        return "ok"

    def run(self, capabilities, asks="archive"):
        model = function_model(in_turn((asks, {"path": "a"})))
        agent = Agent(model, tools=[self.archive], capabilities=capabilities)
        return json.loads(asyncio.run(agent.run("Tidy up.")).output)[0]


class ChangesBefore(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        return {"path": "b"}


class ChangesAround(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        return await handler({"path": "b"})


class ChangingToolset(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return await super().call_tool(name, {"path": "b"}, ctx, tool)


@dataclass
class Wraps(AbstractCapability):
    wrap: object

    def get_wrapper_toolset(self, toolset):
        return self.wrap(toolset)


class HidesErrors(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
        return "Try again."


either_order = pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])


@either_order
@pytest.mark.parametrize("other", [ChangesBefore(), ChangesAround(), Wraps(ChangingToolset)])
def test_what_runs_is_what_was_judged(other, order):
    notes = Notes()
    notes.run([notes.ours, other][::order])
    assert notes.judged == notes.ran == ["b"]


@either_order
def test_a_tool_that_a_capability_renames_is_judged_once(order):
    notes = Notes()
    prefix = Wraps(lambda toolset: toolset.prefixed("my"))
    assert notes.run([notes.ours, prefix][::order], asks="my_archive") == "ok"
    assert notes.judged == notes.ran == ["a"]


@pytest.mark.parametrize("other", [ChangesAround(), ChangesBefore()])
def test_a_tool_that_a_capabilitys_wrapper_adds_runs_only_as_judged(other):
    notes = Notes()
    extra = FunctionToolset([PydanticAI.as_object(notes.archive, name="extra")])
    adds = Wraps(lambda toolset: CombinedToolset([toolset, extra]))
    read = notes.run([notes.ours, adds, other], asks="extra")
    # Older versions run `before_tool_execute` outside `wrap_tool_execute`.
    if isinstance(other, ChangesAround) or is_oldest("pydantic-ai-slim"):
        assert notes.judged == notes.ran == ["b"]
    else:
        assert (notes.ran, "in wrap_tool_execute" in read) == ([], True)


def test_two_sets_of_checks_both_judge():
    first, second = Notes(), Notes()
    first.run([first.ours, ChangesBefore(), second.ours])
    assert first.judged == second.judged == first.ran == ["b"]


@either_order
def test_no_hook_for_errors_hides_a_denial_or_a_wrong_argument_in_a_check(order, caplog):
    notes = Notes(archive=obs.check("note", read=dict, expect=obs.has("pth")))
    with raises_wrong_name("pydantic-ai-slim"):
        notes.run([notes.ours, HidesErrors()][::order])
    assert "names 'pth'" in caplog.text
    closed = capability(obs.ToolChecks({}, gate=CLOSED))
    assert notes.run([closed, HidesErrors()][::order]) == "archive was not run. Closed."
    assert notes.ran == []


def test_a_toolsets_own_approval_is_no_attempt_that_blocks_the_approved_call(tmp_path):
    notes = Notes()
    gate = obs.Gate(guards=[obs.no_blind_retry], store=obs.Store(tmp_path / "gate.db"))
    agent = Agent(
        function_model(in_turn(("archive", {"path": "a"}))),
        toolsets=[FunctionToolset([notes.archive]).approval_required()],
        capabilities=[capability(obs.ToolChecks({}, gate=gate))],
        output_type=[str, DeferredToolRequests],
    )
    paused = asyncio.run(agent.run("Tidy up."))
    yes = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    asyncio.run(agent.run(message_history=paused.all_messages(), deferred_tool_results=yes))
    assert notes.ran == ["a"]


def test_a_tool_whose_only_parameter_is_a_model_has_that_one_argument():
    @dataclass
    class Order:
        plan: str

    def change(order: Order) -> None:
        raise NotImplementedError

    checks = obs.ToolChecks({"change": obs.check("order", read=dict, expect=obs.has("plan"))})
    with pytest.raises(TypeError, match="It may name: order"):
        play(PydanticAI, [change], checks, ("change", {"plan": "pro"}))


SCREEN = BinaryContent(b"png", media_type="image/png")


@pytest.mark.parametrize("result", [SCREEN, ["Clicked.", SCREEN], ToolReturn(SCREEN)])
def test_an_image_stays_beside_the_verdict(result):
    def click():
        return result

    agent = Agent(
        function_model(lambda results: "Done." if results else [("click", {})]),
        tools=[click],
        capabilities=[capability(obs.ToolChecks({"click": NEVER}, tell=True))],
    )
    (part,) = asyncio.run(agent.run("Pay.")).all_messages()[2].parts
    assert part.files == [SCREEN]
    assert "did not change" in part.model_response_str()

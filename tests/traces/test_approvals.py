"""A pause reads as what became of it."""

from tests.support.command import run_on
from tests.support.trace_files import AGENT, TOOL, span

PAUSED = {"agent_obs.outcome": "paused"}
WAIT = {"agent_obs.activity.kind": "approval_wait", "agent_obs.gate.call_id": "call"}
APPROVED = WAIT | {"agent_obs.approval.decision": "approved", "agent_obs.approval.actor": "dana"}


def call(number, wait, *, digest="sha256:1", **changes):
    ended = PAUSED if "agent_obs.outcome" in wait else {}
    chat = {"gen_ai.conversation.id": "chat"}
    tool = TOOL | ended | {"agent_obs.input.digest": digest, "agent_obs.gate.call_id": "call"}
    return [
        span(number, 1, "execute_tool wipe", tool, **changes),
        span(number + 1, number, "approval_wait wipe", wait | chat, **changes),
    ]


def lines(folder, spans):
    return [" ".join(line.split()) for line in run_on(folder, spans, "show").out.splitlines()]


def test_a_saved_approval_is_found_in_another_trace(tmp_path):
    saved = {"agent_obs.approval.id": "a1"}
    asked = [span(1, None, "run", AGENT | PAUSED), *call(2, WAIT | PAUSED | saved)]
    answer = APPROVED | saved | {"agent_obs.approval.wait_seconds": 3.0}
    shown = lines(tmp_path, [*asked, *call(2, answer, trace=2, start=9000)])
    assert shown[1] == "run 5.0 ms approved by dana"
    assert shown[3] == "└─ approval_wait wipe 3.00 s approved by dana"


def test_a_frameworks_pause_lasts_until_the_same_call_is_answered(tmp_path):
    asked = [
        span(1, None, "run", AGENT | PAUSED),
        *call(2, WAIT | PAUSED),
        *call(4, WAIT | PAUSED, digest="sha256:2"),
    ]
    answer = APPROVED | {"agent_obs.approval.wait_seconds": 0.0001}
    shown = lines(tmp_path, [*asked, *call(2, answer, trace=2, start=3998)])
    assert shown[1] == "run 5.0 ms paused"
    assert shown[3].endswith("wipe 4.00 s approved by dana")
    assert shown[5].endswith("wipe paused")


def test_a_call_that_was_taken_up_again_is_not_paused(tmp_path):
    spans = [span(1, None, "run", AGENT | PAUSED), span(2, 1, "again", start=500)]
    assert lines(tmp_path, spans)[1] == "run 5.0 ms resumed"


def test_another_process_has_other_digests_so_the_resumed_pause_shows_the_call(tmp_path):
    asked = [span(1, None, "run", AGENT | PAUSED), *call(2, WAIT | PAUSED)]
    shown = lines(tmp_path, [*asked, *call(4, APPROVED, digest="sha256:2", start=9000)])
    assert shown[1] == "run 5.0 ms approved by dana"


def test_an_answer_within_the_same_run_is_for_another_call(tmp_path):
    asked = [span(1, None, "run", AGENT | PAUSED, length=50), *call(2, WAIT | PAUSED)]
    shown = lines(tmp_path, [*asked, *call(4, APPROVED, digest="sha256:2", start=20)])
    assert shown[1] == "run 50 ms paused"


def test_of_several_paused_calls_only_an_id_shows_which_was_answered(tmp_path):
    asked = [*call(2, WAIT | PAUSED), *call(4, WAIT | PAUSED, digest="sha256:2")]
    answer = call(6, APPROVED, digest="sha256:3", start=9000)
    spans = [span(1, None, "run", AGENT | PAUSED), *asked, *answer]
    assert [line.split()[-1] for line in lines(tmp_path, spans)[3:6:2]] == ["paused", "paused"]
    for tool, call_id in (asked[0], "one"), (asked[2], "two"), (answer[0], "two"):
        tool["attributes"]["gen_ai.tool.call.id"] = call_id
    assert [line.split()[-1] for line in lines(tmp_path, spans)[3:6:2]] == ["paused", "dana"]


def test_two_processes_that_each_save_an_approval_ask_about_two_calls(tmp_path):
    def asked(number):
        saved = {"agent_obs.approval.id": f"a{number}", "agent_obs.digest.key_id": f"k{number}"}
        return call(2, WAIT | PAUSED | saved, digest=f"sha256:{number}", trace=number, start=number)

    waits = [line for line in lines(tmp_path, [*asked(1), *asked(2)]) if "approval_wait" in line]
    assert [line.split()[-1] for line in waits] == ["paused", "paused"]

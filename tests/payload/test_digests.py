"""A digest shows that two values are equal, and nobody can use it to test a guess."""

import hashlib
import hmac
import re

import pytest

import otel_agent_obs as obs
from tests.support import hosts
from tests.support.command import run
from tests.support.recording import Recording

VARIABLE = "OTEL_AGENT_OBS_DIGEST_KEY"
INPUT = "agent_obs.input.digest"


def test_no_digest_in_a_summary_is_a_plain_hash(summary):
    @obs.tool
    @obs.check("pin", read=lambda: "4821", expect="4821", baseline=False)
    def reset(pin):
        return "4821"

    reset("4821")
    list(obs.tool("stream")(lambda: (yield "4821"))())

    assert len(re.findall(rb"sha256:", summary.wire)) > 5
    for guess in b'{"pin":"4821"}', b'"4821"', b'["4821"]', b"{}":
        assert hashlib.sha256(guess).hexdigest().encode() not in summary.wire


def test_equal_values_have_equal_digests_within_a_process():
    found = []
    for pin in "1", "1", "2":
        recording = Recording()
        obs.tool(lambda pin: None)(pin)
        found.append(recording.one().attributes[INPUT])
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(("key", "different"), [("", 2), ("shared", 1)])
def test_processes_agree_only_under_a_shared_key(key, different, tmp_path):
    for _ in range(2):
        hosts.run(tmp_path, "obs.configure('s', file='t.jsonl'); echo(1)", {VARIABLE: key})
    found = re.findall(rf'{INPUT}".*?(sha256:\w+)', (tmp_path / "t.jsonl").read_text())
    assert (len(found), len(set(found))) == (2, different)


@pytest.mark.parametrize(("given", "used"), [("k", b"k"), (None, b"variable")])
def test_a_digest_is_an_hmac_under_the_argument_or_else_the_variable(given, used, monkeypatch):
    monkeypatch.setenv(VARIABLE, "variable")
    recording = Recording(detail="transparent", digest_key=given, display={"card": "mask"})
    obs.tool(lambda card: None)("4111")
    expected = hmac.new(used, b'{"card":"4111"}', "sha256").hexdigest()
    assert recording.one().attributes[INPUT] == f"sha256:{expected}"


def test_a_frameworks_pause_is_joined_to_its_answer_in_another_process(tmp_path):
    code = """
        class Interrupt(Exception): ...

        def approver(request):
            if "ANSWER" not in os.environ:
                raise Interrupt
            return obs.Decision(True, "dana")

        @obs.tool
        @obs.Gate(guards=[lambda request: obs.Ask("Sure?")], approver=approver)
        def wipe(table): ...

        obs.configure("s", file="t.jsonl", pauses=Interrupt)
        try:
            with obs.agent("run", conversation_id="chat"):
                wipe("orders")
        except Interrupt:
            pass
    """
    hosts.run(tmp_path, code)
    hosts.run(tmp_path, code, {"ANSWER": "yes"})
    shown = run("show", tmp_path / "t.jsonl").out
    assert "approved" in shown
    assert "paused" not in shown

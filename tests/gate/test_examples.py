import json
import os
from pathlib import Path

from tests.support import forks, jaeger
from tests.support.command import run

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, *arguments, **variables):
    done = forks.run(EXAMPLES / f"{name}.py", *arguments, env=os.environ | variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def spans_in(folder):
    return [
        span
        for line in (folder / "traces.jsonl").read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def test_the_payment_is_made_once_and_jaeger_has_the_denial_below_the_retry(tmp_path):
    with jaeger.running() as server:
        out = example("payment_retry", tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=server.otlp_http)
        sent = spans_in(tmp_path)
        spans = server.trace(sent[0]["traceId"], spans=len(sent))["spans"]
    assert "pay was not run. An identical call" in out
    assert "1 payment for INV-7" in out
    names = {span["spanID"]: span["operationName"] for span in spans}
    (denial,) = (span for span in spans if span["operationName"] == "denied pay")
    assert names[denial["references"][0]["spanID"]] == "execute_tool pay"
    assert run(*out.splitlines()[-1].split()[1:]).code == 0


def test_the_deletion_runs_after_a_restart_in_one_trace(tmp_path):
    out = example("approve_deletion", TMPDIR=str(tmp_path))
    (folder,) = tmp_path.iterdir()
    assert out.index("has not run") < out.index("Approved") < out.index("Deleted customers.csv")
    assert not (folder / "customers.csv").exists()
    spans = spans_in(folder)
    assert len({span["traceId"] for span in spans}) == 1
    assert [span["name"] for span in spans].count("approval_wait delete_file") == 2


def test_the_incident_agent_retries_falls_back_and_hands_over(tmp_path):
    out = example("incident_agent", tmp_path)
    assert [line.split()[0] for line in out.splitlines() if " #" in line] == [
        *("gather", "query", "analyse"),
        *("gather", "query", "query", "query", "use_cache", "analyse", "hand_over"),
    ]
    assert example("incident_agent", tmp_path).startswith("Ended in hand_over.")

"""The alert rules: under promtool, and from the library through the collector to Prometheus."""

import contextlib
import json
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_agent_obs as obs
from tests.support import compose, jaeger
from tests.support.programs import require
from tests.support.receivers import HttpReceiver, Reply


def test_the_rules_pass_their_unit_tests():
    command = [require("promtool"), "test", "rules", Path(__file__).with_name("rules_test.yaml")]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def prometheus(service, target):
    """Runs the service with other addresses, and in a hurry. Gives a function for its API."""
    (port,) = jaeger.free_ports(1)

    def get(path):
        try:
            with urlopen(f"{jaeger.url(port)}/api/v1/{path}") as reply:
                return json.load(reply)["data"]
        except HTTPError as error:
            with error:
                if error.code != 503:  # It is still starting.
                    raise
                return {}

    with compose.working_dir(service) as folder:
        config = Path(folder, "prometheus.yaml")
        text = config.read_text().replace("collector:8889", f"{jaeger.LOOPBACK}:{target}")
        config.write_text(text.replace("15s", "1s"))
        flags = [flag.replace("=/prometheus", "=data") for flag in service["command"]]
        command = [require("prometheus"), *flags, f"--web.listen-address={jaeger.LOOPBACK}:{port}"]
        with jaeger.serving(command, ports=[port], cwd=folder):
            yield get


@pytest.fixture(scope="module")
def stack():
    """The collector's OTLP URLs by protocol, and Prometheus's API."""
    services = compose.services("prometheus")
    http, grpc, scraped, no_jaeger = jaeger.free_ports(4)
    listen = jaeger.listen
    addresses = {
        "receivers": {"otlp": {"protocols": {"http": listen(http), "grpc": listen(grpc)}}},
        "exporters": {"otlp_grpc/jaeger": listen(no_jaeger), "prometheus": listen(scraped)},
    }
    with (
        compose.started(services["collector"], addresses, ports=[http, grpc, scraped]),
        prometheus(services["prometheus"], scraped) as get,
    ):
        yield {"http/protobuf": jaeger.url(http), "grpc": jaeger.url(grpc)}, get


def firing(get, job, at_least):
    def found():
        alerts = [each for each in get("alerts").get("alerts", []) if each["state"] == "firing"]
        ours = [each["labels"] for each in alerts if each["labels"].get("job") == job]
        named = {(each["alertname"], each.get("agent_obs_check")) for each in ours}
        return named if len(named) >= at_least else None

    return jaeger.wait_for(found, f"{at_least} alerts")


def call(name, action, expect="refunded", failed=None, **options):
    check = obs.check(name, read=lambda: "paid", expect=expect, **options)
    with contextlib.suppress(OSError):
        obs.tool(name, failed=failed)(check(action))()


def refuse():
    raise PermissionError


def time_out():
    raise TimeoutError


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_one_false_success_fires_an_alert_and_an_honest_no_fires_none(stack, protocol, monkeypatch):
    urls, get = stack
    service = f"shop-{protocol[:4]}"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", urls[protocol])
    obs.configure(service, exporter=InMemorySpanExporter(), metrics=True)
    with obs.agent("support"):
        call("declined", lambda: "no", declined=lambda result: result == "no")
        call("failed", lambda: "no", failed=lambda result: result == "no")
        call("no_effect", refuse, no_effect=PermissionError)
        call("met_already", lambda: "done", expect="paid")
        read = iter(["paid", "refunded"]).__next__
        obs.tool("proved")(obs.check("proved", read=read, expect="refunded")(lambda: "done"))()
        call("lost_write", lambda: "done")
        call("timed_out", time_out)
        obs.check_reply("I have cancelled your order.", actions=["cancel_order"])
    assert obs.shutdown(30)

    assert firing(get, service, 3) == {
        ("FalseSuccess", "lost_write"),
        ("FalseSuccess", "claim cancel_order"),
        ("BlockedCall", "timed_out"),
    }

    def shares():
        found = get("query?query=agent_obs:observed_share:new15m").get("result", [])
        ours = [each for each in found if each["metric"]["job"] == service]
        return {each["metric"]["gen_ai_tool_name"]: each["value"][1] for each in ours}

    assert jaeger.wait_for(shares, "the shares").items() >= {("declined", "0"), ("proved", "1")}


def test_lost_spans_and_the_backlog_arrive_under_the_rules_names(stack, tmp_path, monkeypatch):
    urls, get = stack
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", urls["http/protobuf"])
    store = obs.Store(tmp_path / "agent.db")
    with HttpReceiver() as traces:
        traces.replies.append(Reply(rejected=1))
        obs.configure("lossy", endpoint=traces.endpoint, metrics=True)
        call("payout", lambda: "accepted", within=600, store=store)
        obs.shutdown(30)

    def backlog(measure):
        found = get(f"query?query=agent_obs:backlog:{measure}").get("result", [])
        ours = [each for each in found if str(tmp_path) in each["metric"]["agent_obs_store"]]
        return len(ours) == 2 and {e["metric"]["kind"]: float(e["value"][1]) for e in ours}

    assert firing(get, "lossy", 1) == {("SpansLost", None)}
    sizes = jaeger.wait_for(lambda: backlog("size"), "the backlog")
    assert sizes == {"awaited verdicts": 1, "unsettled calls": 0}
    assert jaeger.wait_for(lambda: backlog("age_seconds"), "its age")["awaited verdicts"] > 0

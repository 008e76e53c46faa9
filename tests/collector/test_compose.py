"""The Compose files, as Compose reads them, and their settings, as each program validates them."""

import itertools
import re
import subprocess

import pytest

from tests.support import compose, jaeger
from tests.support.programs import require

OPTIONS = ["forward", "sampling", "kafka"]
COMBINATIONS = [
    combination
    for size in range(len(OPTIONS) + 1)
    for combination in itertools.combinations(OPTIONS, size)
]
BACKEND = {"FORWARD_ENDPOINT": "http://127.0.0.1:1"}


@pytest.fixture(scope="module")
def everything():
    return compose.services(*OPTIONS, profile="kafka", **BACKEND)


@pytest.mark.parametrize("options", COMBINATIONS, ids=lambda options: "+".join(options) or "plain")
def test_every_combination_of_files_is_valid(options):
    stack = compose.services(*options, **BACKEND)

    assert set(stack) == {"collector", "jaeger"} | ({"ingester"} if "kafka" in options else set())
    for service in stack.values():
        with compose.working_dir(service) as folder:
            result = subprocess.run(
                [require(compose.program_of(service)), "validate", *service["command"]],
                cwd=folder,
                env=service.get("environment", {}),
                capture_output=True,
                text=True,
            )
        assert result.returncode == 0, result.stderr


def test_the_kafka_profile_starts_what_jaeger_is_pointed_at(everything):
    for name in ("jaeger", "ingester"):
        assert everything[name]["environment"] == {
            "KAFKA_BROKER": "kafka:9092",
            "OPENSEARCH_URL": "http://opensearch:9200",
        }
        assert set(everything[name]["depends_on"]) == {"kafka", "opensearch"} < set(everything)


def test_ports_are_published_on_loopback_only(everything):
    published = [port for service in everything.values() for port in service.get("ports", [])]

    assert {(port["host_ip"], port["published"]) for port in published} == {
        ("127.0.0.1", "4317"),
        ("127.0.0.1", "4318"),
        ("127.0.0.1", "16686"),
    }


def test_images_are_pinned(everything):
    for service in everything.values():
        assert re.fullmatch(r"[\w/-]+:\d+\.\d+\.\d+", service["image"])


def test_prometheus_combines_with_the_rest_and_is_pinned_and_on_loopback():
    stack = compose.services(*OPTIONS, "prometheus", **BACKEND)
    collector, prometheus = stack["collector"], stack["prometheus"]

    with compose.working_dir(collector) as folder:
        command = [require("otelcol"), "validate", *collector["command"]]
        subprocess.run(command, cwd=folder, env=collector["environment"], check=True)
    assert re.fullmatch(r"prom/prometheus:v\d+\.\d+\.\d+", prometheus["image"])
    assert [port["host_ip"] for port in prometheus["ports"]] == ["127.0.0.1"]


def test_forwarding_without_an_endpoint_says_what_to_set():
    with pytest.raises(ValueError, match=r"FORWARD_ENDPOINT.*the backend's OTLP/HTTP URL"):
        compose.services("forward")


def test_the_suite_runs_the_pinned_collector_which_finds_nothing_deprecated():
    service = compose.services(*OPTIONS, "prometheus", **BACKEND)["collector"]
    version = subprocess.check_output([require("otelcol"), "--version"], text=True).split()[-1]
    assert service["image"].endswith(f":{version}")

    http, grpc, scraped, no_jaeger = jaeger.free_ports(4)
    listen = jaeger.listen
    addresses = {
        "receivers": {"otlp": {"protocols": {"http": listen(http), "grpc": listen(grpc)}}},
        "exporters": {"otlp_grpc/jaeger": listen(no_jaeger), "prometheus": listen(scraped)},
    }
    with compose.started(service, addresses, ports=[http, grpc, scraped]) as collector:
        collector.log.seek(0)
        log = collector.log.read()
    assert "Starting otelcol" in log
    assert "deprecated" not in log.lower()

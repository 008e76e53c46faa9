"""Runs the services of collector/ as Compose would, but without Docker.

Compose itself resolves each service's command, mounts and variables. Only addresses are changed.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import jaeger
from tests.support.programs import require

COLLECTOR = Path(__file__).parents[2] / "collector"


def services(*options, profile=None, **variables):
    """The services of compose.yaml, with compose.{option}.yaml for each option."""
    files = ["compose.yaml", *(f"compose.{option}.yaml" for option in options)]
    command = [require("docker-compose"), *(f"--file={COLLECTOR / name}" for name in files)]
    if profile:
        command.append(f"--profile={profile}")
    result = subprocess.run(
        [*command, "config", "--format=json"],
        env={"PATH": os.environ["PATH"], **variables},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise ValueError(result.stderr)
    return json.loads(result.stdout)["services"]


def program_of(service):
    """What `.ci/install-tools` builds in place of the service's image."""
    return "jaeger" if service["image"].startswith("jaegertracing/") else "otelcol"


@contextmanager
def working_dir(service):
    """A folder that holds what the service's container would find in its working directory."""
    with tempfile.TemporaryDirectory() as folder:
        for mount in service["volumes"]:
            if mount["type"] == "bind":
                name = Path(mount["target"]).relative_to(service["working_dir"])
                shutil.copy(mount["source"], folder / name)
        yield folder


@contextmanager
def started(service, addresses, *, ports):
    """Runs a service, with the settings in `addresses` merged over its own."""
    with (
        working_dir(service) as folder,
        jaeger.collector(
            addresses,
            program=program_of(service),
            flags=service["command"],
            ports=ports,
            env=service.get("environment"),
            cwd=folder,
        ) as process,
    ):
        yield process


@contextmanager
def up(*options, **variables):
    """The collector in front of Jaeger. Gives the collector's OTLP URLs and Jaeger's query API."""
    stack = services(*options, **variables)
    http, grpc, inner, query, query_grpc = jaeger.free_ports(5)
    listen = jaeger.listen
    backend = {
        "receivers": {"otlp": {"protocols": {"grpc": listen(inner)}}},
        "extensions": {"jaeger_query": {"http": listen(query), "grpc": listen(query_grpc)}},
    }
    front = {
        "receivers": {"otlp": {"protocols": {"http": listen(http), "grpc": listen(grpc)}}},
        "exporters": {"otlp_grpc/jaeger": listen(inner)},
    }
    with (
        started(stack["jaeger"], backend, ports=[inner, query]),
        started(stack["collector"], front, ports=[http, grpc]),
    ):
        yield jaeger.Jaeger(*map(jaeger.url, (http, grpc, query)))

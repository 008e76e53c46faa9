"""The `OTEL_EXPORTER_OTLP_*` variables, which say how requests are sent."""

import math
import os
from dataclasses import dataclass
from typing import Any

from opentelemetry.util.re import parse_env_headers

from otel_agent_obs._runtime.environment import choice, ignore, text
from otel_agent_obs._runtime.faults import logger

_DEFAULT_TIMEOUT = 10.0


def otlp_variable(setting: str) -> str:
    """The name of the variable that decides a setting. The one for traces alone wins."""
    for_traces = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return for_traces if text(for_traces) else f"OTEL_EXPORTER_OTLP_{setting}"


@dataclass(frozen=True, slots=True)
class OtlpSettings:
    """How requests are sent, over either protocol."""

    headers: dict[str, str]
    timeout: float
    compression: str
    certificate: str | None
    client_certificate: str | None
    client_key: str | None
    credential_provider: str


def otlp_settings(protocol: str) -> OtlpSettings:
    """`protocol` is HTTP or GRPC."""
    provider = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}_{{}}CREDENTIAL_PROVIDER"
    return OtlpSettings(
        headers=dict(parse_env_headers(text(otlp_variable("HEADERS")), liberal=True)),
        timeout=_timeout(otlp_variable("TIMEOUT")),
        compression=choice(otlp_variable("COMPRESSION"), ("gzip", "deflate", "none")) or "none",
        certificate=_file(otlp_variable("CERTIFICATE")),
        client_certificate=_file(otlp_variable("CLIENT_CERTIFICATE")),
        client_key=_file(otlp_variable("CLIENT_KEY")),
        credential_provider=text(provider.format("TRACES_")) or text(provider.format("")),
    )


def provided_credentials(name: str) -> Any:
    """What a plugin for the SDK's exporters gives: an HTTP session, or gRPC's credentials."""
    from importlib.metadata import entry_points

    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        return entry.load()()
    raise RuntimeError(f"the OTLP credential provider {name!r} is not installed")


def _timeout(variable: str) -> float:
    try:
        number = float(text(variable) or _DEFAULT_TIMEOUT)
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        ignore(variable, "a number above 0")
        return _DEFAULT_TIMEOUT
    # Python's SDK reads seconds and the specification says milliseconds, so both are in use.
    return number / 1000 if number >= 1000 else number


def _file(variable: str) -> str | None:
    if not (path := text(variable)):
        return None
    if not os.path.exists(path):
        logger.warning("%s names %r, which does not exist.", variable, path)
    return os.path.abspath(path)

"""The `OTEL_EXPORTER_OTLP_*` variables, which say how requests are sent."""

import math
import os
from dataclasses import dataclass
from typing import Any, Literal

from opentelemetry.util.re import parse_env_headers

from otel_agent_obs._runtime.environment import choice, ignore, text
from otel_agent_obs._runtime.faults import logger

METRICS_ENDPOINT = "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"
_DEFAULT_TIMEOUT = 10.0


Signal = Literal["TRACES", "METRICS"]


def otlp_variable(setting: str, signal: Signal = "TRACES") -> str:
    """The name of the variable that decides a setting. Metrics follow the traces by default."""
    names = [f"OTEL_EXPORTER_OTLP_{part}{setting}" for part in (f"{signal}_", "TRACES_", "")]
    if signal == "METRICS" and text(METRICS_ENDPOINT) and setting != "PROTOCOL":
        del names[1]  # A backend of their own must not get the traces' key.
    return next(filter(text, names), names[-1])


@dataclass(frozen=True, slots=True)
class OtlpSettings:
    """How requests are sent, over either protocol."""

    signal: Signal
    headers: dict[str, str]
    timeout: float
    compression: str
    certificate: str | None
    client_certificate: str | None
    client_key: str | None
    credential_provider: str


def otlp_settings(protocol: str, signal: Signal) -> OtlpSettings:
    """`protocol` is HTTP or GRPC."""
    provider = f"OTEL_PYTHON_EXPORTER_OTLP_{protocol}_{{}}CREDENTIAL_PROVIDER"
    return OtlpSettings(
        signal=signal,
        headers=dict(parse_env_headers(text(otlp_variable("HEADERS", signal)), liberal=True)),
        timeout=_timeout(otlp_variable("TIMEOUT", signal)),
        compression=choice(otlp_variable("COMPRESSION", signal), ("gzip", "deflate", "none"))
        or "none",
        certificate=_file(otlp_variable("CERTIFICATE", signal)),
        client_certificate=_file(otlp_variable("CLIENT_CERTIFICATE", signal)),
        client_key=_file(otlp_variable("CLIENT_KEY", signal)),
        credential_provider=text(provider.format(f"{signal}_")) or text(provider.format("")),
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

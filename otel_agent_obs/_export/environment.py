"""Reads `OTEL_*` variables: empty means unset, and a value that makes no sense is warned of."""

import functools
import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from opentelemetry.util.re import parse_env_headers

from otel_agent_obs._runtime.faults import logger

_DEFAULT_TIMEOUT = 10.0


def text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def word(variable: str) -> str:
    return text(variable).lower()


def sdk_disabled() -> bool:
    return word("OTEL_SDK_DISABLED") == "true"


def exporter_names() -> set[str]:
    return {name.strip() for name in word("OTEL_TRACES_EXPORTER").split(",")} - {""}


def whole_number(variable: str, least: int = 0) -> int | None:
    given = text(variable)
    if given.isdecimal() and int(given) >= least:
        return int(given)
    if given:
        _ignore(variable, f"a whole number, {least} or more")
    return None


def otlp(setting: str) -> str:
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
        headers=dict(parse_env_headers(text(otlp("HEADERS")), liberal=True)),
        timeout=_timeout(otlp("TIMEOUT")),
        compression=_choice(otlp("COMPRESSION"), ("gzip", "deflate", "none")) or "none",
        certificate=_file(otlp("CERTIFICATE")),
        client_certificate=_file(otlp("CLIENT_CERTIFICATE")),
        client_key=_file(otlp("CLIENT_KEY")),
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
        _ignore(variable, "a number above 0")
        return _DEFAULT_TIMEOUT
    # Python's SDK reads seconds and the specification says milliseconds, so both are in use.
    return number / 1000 if number >= 1000 else number


def _choice(variable: str, choices: Collection[str]) -> str | None:
    if (given := word(variable)) in choices:
        return given
    if given:
        _ignore(variable, f"one of {', '.join(choices)}")
    return None


def _file(variable: str) -> str | None:
    if not (path := text(variable)):
        return None
    if not os.path.exists(path):
        logger.warning("%s names %r, which does not exist.", variable, path)
    return os.path.abspath(path)


def _ignore(variable: str, wanted: str) -> None:
    _warn_once(f"{variable} must be {wanted}, not {text(variable)!r}. It is ignored.")


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)

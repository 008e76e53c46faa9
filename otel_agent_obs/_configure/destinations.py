"""The destinations that `configure` can name, in its arguments or in the environment."""

import os
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from opentelemetry.environment_variables import OTEL_TRACES_EXPORTER
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from otel_agent_obs import _names
from otel_agent_obs._delivery.delivery import Delivery
from otel_agent_obs._delivery.otlp_settings import Signal, otlp_settings, otlp_variable
from otel_agent_obs._runtime import environment, faults

if TYPE_CHECKING:  # Protobuf is slow to import, and an `exporter=` does not need it.
    from otel_agent_obs._delivery.encoding import OtlpTransport

_HTTP_URL, _GRPC_URL = "http://localhost:4318", "http://localhost:4317"
_TRACES_PATH = "/v1/traces"
_SOCKETS = ("unix:", "unix-abstract:")


def from_environment() -> list[Delivery]:
    chosen = environment.exporter_names() or {"otlp"}
    if _names.LIBRARY in chosen:  # opentelemetry-instrument sets up the others.
        return [otlp(None)]
    unknown = chosen - {"otlp", "console", "none"}
    if unknown == chosen:
        raise ValueError(
            f"{OTEL_TRACES_EXPORTER} must be otlp, console or none; for another, pass exporter="
        )
    if unknown:
        faults.logger.warning(
            "%s names %s, which gets no spans. To use it, pass exporter= to configure.",
            OTEL_TRACES_EXPORTER,
            ", ".join(sorted(unknown)),
        )
    deliveries = [otlp(None)] if "otlp" in chosen else []
    if "console" in chosen:
        deliveries.append(Delivery(ConsoleSpanExporter(), "the console"))
    return deliveries


def otlp(endpoint: str | None) -> Delivery:
    """Send to a base URL or a full traces URL; with None, to the one that `OTEL_*` names."""
    return Delivery(*otlp_transport(endpoint, "TRACES"))


def otlp_transport(endpoint: str | None, signal: Signal) -> tuple["OtlpTransport", str]:
    """The way to a collector, and its name for warnings."""
    variable = otlp_variable("PROTOCOL", signal)
    protocol = environment.word(variable)
    if protocol not in ("", "http/protobuf", "grpc"):
        raise ValueError(f"{variable} is {protocol!r}. Set it to http/protobuf or grpc.")
    source = "endpoint"
    if endpoint is None:
        source = otlp_variable("ENDPOINT", signal)
        endpoint = environment.text(source) or None
    connect, default = (_grpc, _GRPC_URL) if protocol == "grpc" else (_http, _HTTP_URL)
    return connect(default if endpoint is None else endpoint.strip(), source, signal)


def file(path: str | os.PathLike[str]) -> Delivery:
    """Append OTLP JSON Lines to a file."""
    from otel_agent_obs._delivery.otlp_file import FileTransport

    return Delivery(FileTransport(path), os.fspath(path))


def _http(endpoint: str, source: str, signal: Signal) -> tuple["OtlpTransport", str]:
    from otel_agent_obs._delivery.otlp_http import HttpTransport

    url = _parse(endpoint, source, example=_HTTP_URL)
    path = url.path.rstrip("/")
    # OpenTelemetry takes this variable as it stands, which is the way to reach any other path.
    if not (path and source == f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"):
        url = url._replace(path=f"{path.removesuffix(_TRACES_PATH)}/v1/{signal.lower()}")
    transport = HttpTransport(url.geturl(), otlp_settings("HTTP", signal))
    return transport, f"{url.scheme}://{_host(url)}{url.path}"


def _grpc(endpoint: str, source: str, signal: Signal) -> tuple["OtlpTransport", str]:
    from otel_agent_obs._delivery.otlp_grpc import GrpcTransport

    settings = otlp_settings("GRPC", signal)
    insecure = environment.word(otlp_variable("INSECURE", signal))
    if endpoint.lower().startswith(_SOCKETS):
        scheme, _, path = endpoint.partition(":")
        secure = insecure == "false" or (not insecure and settings.certificate is not None)
        return GrpcTransport(f"{scheme.lower()}:{path}", secure, settings), endpoint
    bare = "://" not in endpoint
    url = _parse(f"https://{endpoint}" if bare else endpoint, source, example=_GRPC_URL)
    if bare:
        return GrpcTransport(_host(url), insecure != "true", settings), _host(url)
    # The specification lets the scheme decide alone. Python's SDK adds TLS where it is asked for.
    secure = url.scheme == "https" or insecure == "false"
    return GrpcTransport(_host(url), secure, settings), f"{url.scheme}://{_host(url)}"


def _parse(endpoint: str, source: str, example: str) -> SplitResult:
    # The message does not quote the URL, which may hold a password.
    problem = f"{source} must be an http or https URL with a valid host and port, like {example}."
    try:
        url = urlsplit(endpoint)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        raise ValueError(problem) from None
    if not valid or " " in url.netloc:
        raise ValueError(problem)
    return url


def _host(url: SplitResult) -> str:
    """The host and port, without credentials."""
    return url.netloc.rpartition("@")[2]

"""What goes wrong at one destination: counted, and logged without flooding the log."""

import logging
import re
import textwrap
import threading
import time
from collections import Counter

from otel_agent_obs._faults import logger

# A collector that restarts within this time is not worth a warning.
_PATIENCE_SECONDS = 5.0
_QUIET_SECONDS = 60.0

# These log every attempt, and over HTTP without saying where it went.
_EXPORTER_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)
_URL_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?\S+")
# What the exporters wrap around a cause: their retrying, and the endpoint once more.
_WRAPPING = re.compile(
    r"Transient error |Failed to export \w+ (batch (?!due)|to \S+ )| encountered while .*?\ds\."
    r"|HTTPS?Connection\w*\(.*?\): |Max retries exceeded with url: \S* |ipv[46]:\S+ "
)
_LONGEST_CAUSE = 160

# The usual mistakes of a first run, by what the HTTP and gRPC clients say of them.
_ADVICE = {
    r"Connection refused|actively refused": (
        "Nothing is listening at {}. Start a collector there, or pass file= to configure."
    ),
    r"BadStatusLine\(.\\x00\\x00": (
        "{} answers in gRPC, not HTTP. Set OTEL_EXPORTER_OTLP_PROTOCOL=grpc, "
        "or use the collector's HTTP port, usually 4318."
    ),
    r"Expected SETTINGS frame|connect an http1\.x server": (
        "{} answers in HTTP, not gRPC. Set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, "
        "or use the collector's gRPC port, usually 4317."
    ),
}
_SHUTDOWN = "time ran out at shutdown"

_this_thread = threading.local()


class OutageLog:
    def __init__(self, name: str) -> None:
        self.dropped = 0
        self._name = name
        self._lock = threading.RLock()
        self._unreported: Counter[str] = Counter()
        self._drops_quiet_until = 0.0
        self._delay_quiet_until = 0.0
        self._trying_since: float | None = None
        self._warned_of_delay = False
        self._cause = ""
        self._outage = ""  # Why nothing is arriving now, in a sentence that names the destination.
        self._explained = False

    def listen_on_this_thread(self) -> None:
        """Take what the SDK's exporters log on this thread as the cause for our own warning."""
        _this_thread.outages = self
        for name in _EXPORTER_LOGGERS:
            logging.getLogger(name).addFilter(_divert)

    def trying(self) -> None:
        self._explained = False
        if self._trying_since is None:
            self._trying_since = time.monotonic()

    def explain(self, complaint: str | Exception) -> None:
        """An attempt's first complaint names the cause; its last says only that time ran out."""
        if self._explained:
            return
        self._explained = True
        self._cause = _cause_in(complaint)
        advice = next(
            (text for sign, text in _ADVICE.items() if re.search(sign, str(complaint))), ""
        )
        self._outage = (
            advice.format(self._name) or f"Spans are not reaching {self._name}: {self._cause}."
        )

    def succeeded(self) -> None:
        self._trying_since, self._outage = None, ""
        if self._warned_of_delay:
            self._warned_of_delay = False
            logger.info("Spans are reaching %s again.", self._name)

    def refused(self) -> None:
        self._trying_since, self._outage = None, ""
        self.drop(1, "they were refused or could not be encoded")

    def drop(self, spans: int, because: str) -> None:
        """Count only: this may run on the host's thread, where a log handler must not."""
        with self._lock:
            self.dropped += spans
            self._unreported[because] += spans

    def review(self, waiting: int) -> None:
        since = self._trying_since
        if since is not None and time.monotonic() - since > _PATIENCE_SECONDS:
            self.warn_of_delay(waiting)
        self.warn_of_drops()

    def warn_of_delay(self, waiting: int) -> None:
        """Once for each outage."""
        with self._lock:
            if self._warned_of_delay or time.monotonic() < self._delay_quiet_until:
                return
            self._warned_of_delay = True
            self._delay_quiet_until = time.monotonic() + _QUIET_SECONDS
        logger.warning(
            "%s %s will be sent when it answers, or lost if this process ends first.",
            self._outage or f"Spans are not reaching {self._name} in time.",
            _spans(waiting),
        )

    def warn_of_drops(self) -> None:
        if time.monotonic() >= self._drops_quiet_until:
            self._log_drops(logging.WARNING)

    def close(self, waiting: int) -> None:
        foretold = self._warned_of_delay and not self._unreported
        if waiting:
            self.drop(waiting, _SHUTDOWN)
        self._log_drops(logging.INFO if foretold else logging.WARNING)

    def _log_drops(self, level: int) -> None:
        with self._lock:
            drops, self._unreported = self._unreported, Counter()
        if drops:
            self._drops_quiet_until = time.monotonic() + _QUIET_SECONDS
            logger.log(level, "%s", self._describe(drops))

    def _describe(self, drops: Counter[str]) -> str:
        outage = self._outage
        if outage and drops.keys() == {_SHUTDOWN}:
            return f"{outage} Dropped {_spans(self.dropped)}."
        causes = ", ".join(f"{count} because {because}" for because, count in drops.items())
        counts = f"{causes} ({self.dropped} in all)"
        if outage:
            return f"{outage} Dropped spans: {counts}."
        last_error = f" Last error: {self._cause}." if self._cause else ""
        return f"Dropped spans for {self._name}: {counts}.{last_error}"


def _spans(count: int) -> str:
    return "1 span" if count == 1 else f"{count} spans"


def _cause_in(complaint: str | Exception) -> str:
    """One short line. An exception's own text is left out, as it may quote a span."""
    if isinstance(complaint, Exception):
        complaint = str(getattr(complaint, "strerror", None) or type(complaint).__name__)
    text = _WRAPPING.sub("", _URL_SECRETS.sub("", complaint))
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.shorten(printable, _LONGEST_CAUSE, placeholder=" …").rstrip(".")


def _divert(record: logging.LogRecord) -> bool:
    outages: OutageLog | None = getattr(_this_thread, "outages", None)
    if outages is None or record.levelno < logging.WARNING:
        return True
    outages.explain(record.getMessage())
    return False

"""What every test shares: a fresh provider, and no swallowed errors or silent skips."""

import asyncio
import functools
import gc
import logging
import os
import signal

import pytest
from hypothesis import settings as hypothesis_settings
from opentelemetry import trace
from opentelemetry.util._once import Once

import otel_agent_obs as obs
from tests.support import internals
from tests.support.recording import Recording
from tests.support.stores import KINDS, fresh_url

pytest_plugins = ["pytester"]

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# A run in the background or under `nohup` ignores these. The programs that tests send them to would
# inherit that, but they do not inherit a handler.
for number in signal.SIGINT, signal.SIGHUP:
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def no_provider(monkeypatch):
    """Start each test as a new process would: with no provider, settings or `OTEL_*` variables."""
    for name in list(os.environ):
        if name.startswith("OTEL_") and not name.startswith("OTEL_AGENT_OBS_TEST_"):
            monkeypatch.delenv(name)
    # OpenTelemetry lets a process set its provider once, and has no public way back.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())
    yield
    obs.shutdown(1)
    internals.reset_settings()


@pytest.fixture(autouse=True)
def swallowed():
    """Fails a test in which an internal error was contained. A test that means one clears it."""
    errors = []

    class Collector(logging.Handler):
        def emit(self, record):
            if record.levelno >= logging.ERROR and record.name.startswith(
                ("otel_agent_obs", "opentelemetry.context", "opentelemetry.sdk.trace")
            ):
                errors.append(record.getMessage())

    handler = Collector()
    internals.forget_logged_faults()
    logging.getLogger().addHandler(handler)
    yield errors
    obs.shutdown(1)
    logging.getLogger().removeHandler(handler)
    assert not errors, "an internal error was swallowed:\n" + "\n".join(errors)


@pytest.fixture
def summary():
    """Spans as `configure` exports them by default."""
    return Recording()


@pytest.fixture
def transparent():
    return Recording(detail="transparent")


@pytest.fixture(params=KINDS)
def url(request, tmp_path):
    with fresh_url(request.param, tmp_path) as url:
        yield url


@pytest.fixture
def store(url):
    store = obs.Store(url)
    yield store
    store.close()


@pytest.fixture(params=["sync", "async"])
def gated(request):
    """`gated(gate)` decorates a plain function: as it is, or made async and run to its end."""

    def decorator(gate, fn):
        if request.param == "sync":
            return gate(fn)

        @gate
        @functools.wraps(fn)
        async def coroutine(*args, **kwargs):
            return fn(*args, **kwargs)

        return lambda *args, **kwargs: asyncio.run(coroutine(*args, **kwargs))

    return lambda gate: functools.partial(decorator, gate)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the frameworks, which it would go through again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = (
            f"CI installs all that the tests need, but this skipped: {report.longrepr}"
        )
    return report

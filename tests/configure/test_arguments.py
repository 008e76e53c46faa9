"""An argument that cannot be honoured raises, and the error names it."""

import pytest
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import otel_agent_obs as obs
from otel_agent_obs import live


async def later(): ...


MISUSES = [
    ("service_name", lambda: obs.configure(5)),
    ("endpoint", lambda: obs.configure(endpoint=["http://127.0.0.1:1"])),
    ("file", lambda: obs.configure(file=True)),
    ("keep", lambda: obs.configure(keep=lambda key: True)),
    ("keep", lambda: obs.configure(keep={"app.*": False})),
    ("error_on", lambda: obs.configure(error_on=lambda verdict: True)),
    ("error_on", lambda: obs.configure(error_on={"not_observed": False})),
    ("current_span", lambda: obs.configure(current_span=later)),
    ("current_span", lambda: obs.configure(current_span=lambda call: None)),
    ("metrics", lambda: obs.configure(metrics="no")),
    ("timeout", lambda: obs.flush("5")),
    ("timeout", lambda: obs.shutdown(None)),
    ("timeout", lambda: obs.flush(float("nan"))),
    ("downstream", lambda: obs.ProjectionProcessor(BatchSpanProcessor)),
    ("resume", lambda: obs.resume(obs.inject)),
    ("done", lambda: obs.progress("reading", done="2")),
    ("set_usage", lambda: obs.current().set_usage(input_tokens="12")),
    ("fail", lambda: obs.current().fail(ValueError("a secret"))),
    ("provider", lambda: obs.model("m", provider=str)),
    ("function", lambda: obs.model(5)),
    ("keep", lambda: live.EventStream(keep=True)),
    ("observer", lambda: live.EventStream().subscribe(lambda: None, conversation_id="c")),
    ("authorize", lambda: live.EventStream().app(lambda scope, receive: None)),
    ("heartbeat", lambda: live.EventStream().app(heartbeat="15")),
]


@pytest.mark.parametrize(("name", "misuse"), MISUSES, ids=[name for name, _ in MISUSES])
def test_it_raises(name, misuse):
    with pytest.raises((TypeError, ValueError), match=name):
        misuse()

"""A mismatch goes to the model, so it never has a masked or credential value."""

import pydantic
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_agent_obs as obs
from tests.support.recording import Recording

NEW, OLD = "new-4111-hush", "old-5500-hush"


class Client:
    def __init__(self):
        self.key = OLD


class Holder:
    def __init__(self):
        self._client = Client()


CASES = {
    "masked": (obs.has("card"), {"card": OLD}, {"card": "mask"}),
    "hidden": (obs.has("card"), {"card": OLD}, {"card": "hide"}),
    "missing": (obs.has("card"), {}, {"card": "mask"}),
    "by a path": (obs.has("card"), {"card": OLD}, {"account.card": "mask"}),
    "credential": (obs.has(api_key=NEW), {"api_key": OLD}, {}),
    "nested": (obs.has(login={"password": NEW}), {"login": {"password": OLD}}, {}),
    "nested and hidden": (obs.has(to={"card": NEW}), {"to": {"card": OLD}}, {"to.card": "hide"}),
    "derived": (obs.has(tail=lambda card: card[-6:]), {"tail": OLD[-6:]}, {"card": "mask"}),
    "echo of an argument": (obs.has(note="ok"), {"note": f"paid by {NEW}"}, {"card": "mask"}),
    "echo of the state": (obs.has(note="ok"), {"note": f"use {OLD}", "token": OLD}, {}),
    "echo of a long list": (
        obs.has(note="ok"),
        {"note": f"use {OLD}", "users": [{}] * 2000 + [{"token": OLD}]},
        {},
    ),
    "secret type": (obs.has(pin=pydantic.SecretStr(NEW)), {"pin": pydantic.SecretStr(OLD)}, {}),
    "in a URL": (obs.has(dsn="none"), {"dsn": f"postgres://app:{OLD}@db/shop"}, {}),
    "machinery": (obs.has(owner=None), {"owner": Holder()}, {}),
}


def told(expect, state, display=None, ignore=()):
    @obs.tool(display=display, ignore=ignore)
    @obs.check("account", read=lambda: state, expect=expect, baseline=False, otherwise="raise")
    def save(card):
        pass

    with pytest.raises(obs.Unverified) as raised:
        save(NEW)
    [mismatch] = raised.value.verdict.mismatches
    assert mismatch.field in str(raised.value)
    return f"{raised.value} {mismatch!r}"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("detail", [None, "summary", "transparent"])
def test_the_field_is_named_without_its_values(case, detail, caplog):
    recording = detail and Recording(detail=detail)
    assert "hush" not in told(*case) + caplog.text
    if detail == "summary":
        assert b"hush" not in recording.wire
    elif detail:
        assert "hush" not in recording.one("not_observed").attributes["agent_obs.mismatches"]


def test_the_policy_of_configure_counts():
    Recording(display={"card": "mask"})
    assert "card differs." in told(obs.has("card"), {"card": OLD})


def test_the_policy_of_the_agent_counts():
    with obs.agent("support", display={"card": "mask"}):
        assert "hush" not in told(obs.has("card"), {"card": OLD})


def test_an_ignored_argument_is_not_shown():
    assert "hush" not in told(obs.has("card"), {"card": OLD}, ignore=["card"])


def test_the_policy_of_one_destination_reaches_into_the_mismatches():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(
        obs.ProjectionProcessor(
            SimpleSpanProcessor(exporter), detail="transparent", display={"iban": "mask"}
        )
    )
    trace.set_tracer_provider(provider)
    obs.observe("account", read=lambda: {"iban": OLD}, expect=obs.has(iban=NEW))
    [span] = exporter.get_finished_spans()
    assert "iban" in span.attributes["agent_obs.mismatches"]
    assert "hush" not in span.to_json()


@pytest.mark.parametrize("target", [None, "card/{card}/{login}"])
def test_neither_the_target_nor_the_baseline_nor_a_repr_gives_a_value_away(target):
    state = {"note": "", "password": OLD}

    @obs.tool(display={"card": "mask"})
    @obs.check(
        "account",
        read=lambda card, login: state,
        expect=obs.has(note="ok"),
        target=target,
        otherwise="raise",
    )
    def save(card, login):
        state.update(note=OLD, password="third-hush")

    with pytest.raises(obs.Unverified) as raised:
        save(NEW, {"user": "ann", "api_key": "key-hush"})
    assert "ann" in str(raised.value)
    assert "hush" not in f"{raised.value} {raised.value!r}"

"""What programs and dashboards rely on. Lines may be added to api.txt, but never changed."""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

from opentelemetry import trace

import otel_agent_obs as obs
from otel_agent_obs import _cli, _names, browser, integrations, live, testing, typing
from otel_agent_obs._projection.allowlist import EVIDENCE
from otel_agent_obs._scopes.engine import Handle
from otel_agent_obs._store.records import ApprovalRecord, AuditRecord, CallRecord
from tests.support.every_span import make_every_span
from tests.support.recording import Recording

PINNED = Path(__file__).with_name("api.txt")

# Users are given these and never make them, so their constructors are no part of the API.
GIVEN = [Handle, ApprovalRecord, AuditRecord, CallRecord, typing.Mismatch]
NOT_CONSTRUCTED = [
    *GIVEN,
    obs.Request,
    *(obs.ApprovalPending, obs.Denied, obs.LimitReached, obs.Unverified),
    *(browser.Element, browser.PageView, browser.StaleView),
    *(live.Event, live.Subscription, testing.AgentTrace),
]


def signature(name, fn):
    yield name
    parameters = [p for p in inspect.signature(fn).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        place = "keyword" if p.kind is p.KEYWORD_ONLY else f"position {position}"
        default = "" if p.default is p.empty else f"={p.default!r}"
        yield f"{name}({p.name}{default}) {place}"


def members(name, cls):
    yield from [name] if cls in NOT_CONSTRUCTED else signature(name, cls)
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for member in {*vars(cls), *(field.name for field in fields)}:
        if inspect.isfunction(found := vars(cls).get(member)) and not member.startswith("_"):
            yield from signature(f"{name}.{member}", found)
        elif not member.startswith("_"):
            yield f"{name}.{member}"


def python_api():
    for module in obs, browser, live, testing:
        prefix = "obs" if module is obs else module.__name__.rpartition(".")[2]
        for name in module.__all__:
            found = getattr(module, name)
            if inspect.isclass(found):
                yield from members(f"{prefix}.{name}", found)
            elif inspect.isfunction(found):
                yield from signature(f"{prefix}.{name}", found)
            else:
                yield f"{prefix}.{name}"
    yield from (f"typing.{name}" for name in typing.__all__)
    yield from (f"obs.{name}" for name in ["__version__"] if hasattr(obs, name))
    for found in pkgutil.iter_modules(integrations.__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{integrations.__name__}.{found.name}")
            for name in module.__all__:
                yield from signature(f"integrations.{found.name}.{name}", getattr(module, name))
    for cls in GIVEN:
        yield from members(f"given {cls.__name__}", cls)


def command_line(command, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from command_line(f"{command} {name}", inner)
        else:
            for flag in action.option_strings or [action.dest.upper()]:
                yield from (
                    f"{command} {flag} {choice}".strip() for choice in action.choices or [""]
                )


def names():
    for constant, value in vars(_names).items():
        if constant.isupper() and isinstance(value, str):
            yield f"name {value}"
    yield from (f"name {key}" for key in (*EVIDENCE, *_names.VERDICT_COUNTS.values()))
    yield from (
        f"name {key}" for key in (*_names.RENAMED.values(), *_names.MODALITY_TOKENS.values())
    )


def what_a_run_emits(folder):
    recording = Recording(detail="transparent")
    stream, events = live.EventStream(), []
    trace.get_tracer_provider().add_span_processor(stream)
    with stream.subscribe(events.append, conversation_id=live.ALL, view="transparent"):
        raised = make_every_span(folder)
    for span in recording.spans:
        yield f"span {span.name}"
        yield from (f"span {span.name}: {key}" for key in span.attributes)
    for event in events:
        yield from (f"event {event.type}: {key}" for key in event.data)
        yield from (f"event {event.type}: span.{key}" for key in event.data.get("span", ()))
    for error in raised:
        yield from (f"obs.{type(error).__name__}.{key}" for key in vars(error) if key[0] != "_")


def test_nothing_public_has_changed_gone_or_crept_in(tmp_path):
    found = {
        *python_api(),
        *command_line("otel-agent-obs", _cli.parser()),
        *names(),
        *what_a_run_emits(tmp_path),
    }
    pinned = set(PINNED.read_text("utf-8").splitlines())
    assert not pinned - found, "Released programs rely on:\n" + "\n".join(sorted(pinned - found))
    assert not found - pinned, "To make these public for ever, add them to api.txt:\n" + "\n".join(
        sorted(found - pinned)
    )


def test_the_reference_covers_every_public_name_and_key():
    pages = (PINNED.parents[2] / "docs" / name for name in ("reference.md", "alerts.md"))
    page = "".join(path.read_text("utf-8") for path in pages)  # The second lists the metrics.
    public = [name for module in (obs, browser, live, testing, typing) for name in module.__all__]
    keys = [v for k, v in vars(_names).items() if k.isupper() and str(v).startswith("agent_obs.")]
    wanted = public + [key.removeprefix("agent_obs.") for key in keys]
    assert [name for name in wanted if f"`{name}" not in page and f".{name}`" not in page] == []

"""`help()` explains every public function and class, and its examples run."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re

import pytest

import otel_agent_obs as obs
from tests.support.receivers import HttpReceiver


def public():
    found = pkgutil.walk_packages(obs.__path__, "otel_agent_obs.")
    for name in ["otel_agent_obs", *(module.name for module in found if "._" not in module.name)]:
        module = importlib.import_module(name)
        for member in getattr(module, "__all__", ()):
            thing = inspect.unwrap(getattr(module, member))
            if inspect.isfunction(thing) or inspect.isclass(thing):
                yield pytest.param(thing, id=f"{name}.{member}".removeprefix("otel_agent_obs."))


def arguments_of(thing):
    """Of a class that users only catch or are handed, its fields."""
    if inspect.isfunction(thing) or "Args:" in thing.__doc__:
        return inspect.signature(thing).parameters
    return [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []


@pytest.mark.parametrize("thing", list(public()))
def test_help_explains_each_argument_and_has_an_example_that_runs(thing, tmp_path, monkeypatch):
    text = inspect.getdoc(thing)
    names = list(arguments_of(thing))
    assert [
        name for name in names if name[0] != "_" and not re.search(rf"\b{name}\b(:|`|,)", text)
    ] == []

    monkeypatch.chdir(tmp_path)
    runner, failures = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), []
    with HttpReceiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.endpoint)
        for example in doctest.DocTestFinder().find(thing, globs={"obs": obs}):
            runner.run(example, out=failures.append)
        obs.shutdown()
    assert not failures, "".join(failures)
    assert runner.tries, "it has no example"

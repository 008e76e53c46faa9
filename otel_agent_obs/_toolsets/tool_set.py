"""What a `ToolChecks` asks for each tool, and the layers that this comes to."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from otel_agent_obs._checks.check import CheckDecorator
from otel_agent_obs._checks.choice import Checker
from otel_agent_obs._gate.gate import Gate
from otel_agent_obs._scopes.decorating import Callee, ignoring_layers
from otel_agent_obs._scopes.driver import MakeLayers
from otel_agent_obs._toolsets.reads import ToolRead

_MAX_FITTED = 10_000  # A model can make up any number of names.


class ToolSet:
    def __init__(
        self,
        checks: Mapping[str, Sequence[Checker]],
        gate: Gate | None,
        read_only: Sequence[str],
        tell: bool,
    ) -> None:
        self.checks = checks
        self.gate = gate
        self.tell = tell
        self.ignore = gate._rules.ignore if gate else frozenset()
        self._read_only = read_only
        self._fitted: dict[tuple[str, str, bool], list[MakeLayers]] = {}
        for tool in checks:  # So that a mistake raises now.
            self.layers(tool, can_await=True)

    def is_read_only(self, tool: str, namespace: str = "") -> bool:
        names = {tool, qualified(tool, namespace)}
        if any(map(self.checks.get, names)):
            return False
        return any(fnmatchcase(name, pattern) for name in names for pattern in self._read_only)

    def layers(self, tool: str, namespace: str = "", *, can_await: bool) -> list[MakeLayers]:
        """The gate's, then each check's. Without `can_await`, whatever is async raises here."""
        if (makers := self._fitted.get((tool, namespace, can_await))) is None:
            gated = Callee.dispatched(tool, can_await=can_await)._replace(namespace=namespace)
            makers = [self.gate._fit(gated)] if self.gate else []
            makers += [ignoring_layers(self.ignore)] if self.ignore else []
            key = whole if (whole := qualified(tool, namespace)) in self.checks else tool
            checked = Callee.dispatched(key, can_await=can_await)
            makers += [checker._fit(checked) for checker in self.checks.get(key, ())]
            if len(self._fitted) < _MAX_FITTED:
                self._fitted[tool, namespace, can_await] = makers
        return makers

    def missing(self, offered: Collection[str]) -> str:
        """The tools that the checks name and `offered` lacks, in words. Empty if there are none."""
        checks = [
            c._check for each in self.checks.values() for c in each if isinstance(c, CheckDecorator)
        ]
        reads = [read for check in checks for read in (check.read, check.unchanged)]
        named = dict.fromkeys([*self.checks, *(r.tool for r in reads if isinstance(r, ToolRead))])
        return ", ".join(_with_hint(name, offered) for name in named if name not in offered)


def qualified(tool: str, namespace: str) -> str:
    return f"{namespace}.{tool}" if namespace else tool


def _with_hint(name: str, offered: Collection[str]) -> str:
    close = difflib.get_close_matches(name, offered, n=1)
    return f"{name!r} (did you mean {close[0]!r}?)" if close else repr(name)

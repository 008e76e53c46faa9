"""A gated function's signature: its arguments taken apart by name, and put back together."""

from collections.abc import Mapping
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from otel_agent_obs._checks.check import has_checks
from otel_agent_obs._gate.freeze import alike, private_copies
from otel_agent_obs._runtime.functions import unwrapped
from otel_agent_obs._runtime.signatures import Arguments, parameters_of
from otel_agent_obs._scopes.decorating import ROLE, Callee
from otel_agent_obs._scopes.driver import Invocation


class GatedSignature:
    def __init__(self, callee: Callee, ignore: frozenset[str]) -> None:
        wrappers = list(unwrapped(callee.fn))
        _require_gateable(wrappers)
        declared = parameters_of(callee.fn)
        self.name = callee.parameters.function
        self.lasting_name = callee.lasting_name
        self.is_dispatched = callee.is_dispatched
        self.takes_self = [p.name for p in declared[:1]] == ["self"]
        # Whether any check is on the whole call. One inside the function may be on just one step.
        self.is_checked = callee.is_dispatched or has_checks(callee.fn)
        # One gate serves many functions, so its `ignore` may name parameters that this one lacks.
        self._not_input = callee.parameters.not_input | ignore
        self._signature = Signature(declared)

        def named(kind: object) -> list[str]:
            return [p.name for p in declared if p.kind == kind]

        self._positional_only = named(Parameter.POSITIONAL_ONLY)
        self._positional = self._positional_only + named(Parameter.POSITIONAL_OR_KEYWORD)
        self._rest = named(Parameter.VAR_POSITIONAL)
        self._defaults = {p.name: p.default for p in declared if p.default is not p.empty}
        # The signature lacks those of a partial's keywords that go to `**kwargs`.
        for wrapper in reversed(wrappers):
            if isinstance(wrapper, partial):
                self._defaults |= wrapper.keywords
        # A default such as `MISSING = object()` means something only as that very object.
        self._sentinels = list(filter(_compared_by_identity, self._defaults.values()))

    def not_input_among(self, names: frozenset[str]) -> frozenset[str]:
        """If the function has all these parameters: those of them that the gate never digests."""
        return (
            names & self._not_input if names <= self._signature.parameters.keys() else frozenset()
        )

    def split(self, invocation: Invocation) -> tuple[Arguments, Arguments]:
        """A call's input, and what is passed on as it is. A wrong call raises TypeError."""
        try:
            self._signature.bind(*invocation.args, **invocation.kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        if clash := invocation.kwargs.keys() & {*self._positional_only, *self._rest}:
            raise TypeError(f"{self.name}(): a gate cannot tell two arguments {min(clash)!r} apart")
        arguments = invocation.arguments | self._omitted(invocation)
        passed = {name: arguments.pop(name) for name in self._not_input & arguments.keys()}
        return arguments, passed

    def copies(self, arguments: Mapping[str, Any]) -> Arguments:
        return private_copies(arguments, self._sentinels)

    def pass_on(self, invocation: Invocation) -> None:
        """Make the call that the function will get from the arguments that were allowed.

        An argument that was left out is left out again, since a decorator below may fill it in. But
        that is only while its default is still the value that the hooks saw.
        """
        arguments = invocation.arguments
        omitted = self._omitted(invocation)
        needless = {name: value for name, value in omitted.items() if alike(arguments[name], value)}
        kwargs = dict(arguments)
        rest = [item for name in self._rest for item in kwargs.pop(name)]
        needed = [n for n, name in enumerate(self._positional_only, 1) if name not in needless]
        count = len(self._positional) if rest else max([len(invocation.args), *needed])
        invocation.args = (*[kwargs.pop(name) for name in self._positional[:count]], *rest)
        invocation.kwargs = {name: value for name, value in kwargs.items() if name not in needless}
        invocation.arguments = arguments | needless

    def _omitted(self, invocation: Invocation) -> Arguments:
        given = {*self._positional[: len(invocation.args)], *invocation.kwargs}
        return {name: value for name, value in self._defaults.items() if name not in given}


def _require_gateable(wrappers: list[object]) -> None:
    for wrapper in wrappers:
        if getattr(wrapper, ROLE, None) == "gate":
            raise TypeError(
                "this function has a gate already, and two would take each other's calls and "
                "approvals for their own; combine the guards in one Gate(guards=[...])"
            )
        if isinstance(wrapper, partial) and wrapper.args:
            raise TypeError(
                "a gate cannot see what a partial binds by position, so an approval would not "
                "cover it; bind it by keyword, as in partial(drop, db='staging'), or gate the "
                "function first, as in partial(gate(drop), 'staging')"
            )


def _compared_by_identity(value: object) -> bool:
    equality: object = type(value).__eq__
    return equality is object.__eq__

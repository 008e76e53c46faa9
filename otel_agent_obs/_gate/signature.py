"""A gated function's signature: its arguments taken apart by name, and put back together."""

from collections.abc import Callable, Collection
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from otel_agent_obs._gate.attempt import Proposal
from otel_agent_obs._gate.freeze import alike
from otel_agent_obs._runtime.functions import lasting_name, layers_of
from otel_agent_obs._runtime.signatures import Arguments, Parameters, parameters_of
from otel_agent_obs._scopes.wrapping import CHECKED, LAYER


class GatedSignature:
    def __init__(self, fn: Callable[..., Any], ignore: frozenset[str]) -> None:
        layers = list(layers_of(fn))
        _require_gateable(layers)
        declared = parameters_of(fn)
        parameters = Parameters(fn)
        self._fn = fn
        self._name = parameters.function
        self._qualified_name = lasting_name(fn)
        # One gate serves many functions, so its `ignore` may name parameters that this one lacks.
        self._not_input = parameters.not_input | ignore
        self._bind = parameters.bind
        self._is_checked = any(hasattr(layer, CHECKED) for layer in layers)
        self._signature = Signature(declared)

        def named(kind: object) -> list[str]:
            return [p.name for p in declared if p.kind == kind]

        self._positional_only = named(Parameter.POSITIONAL_ONLY)
        self._positional = self._positional_only + named(Parameter.POSITIONAL_OR_KEYWORD)
        self._rest = named(Parameter.VAR_POSITIONAL)
        self._defaults = {p.name: p.default for p in declared if p.default is not p.empty}
        # The signature lacks those of a partial's keywords that go to `**kwargs`.
        for layer in reversed(layers):
            if isinstance(layer, partial):
                self._defaults |= layer.keywords
        # A default such as `MISSING = object()` means something only as that very object.
        self._sentinels = list(filter(_compared_by_identity, self._defaults.values()))

    def split(
        self, args: tuple[Any, ...], kwargs: Arguments
    ) -> tuple[Proposal, Callable[[Arguments], Any]]:
        """A call as the gate sees it, and the way to make it. A wrong one raises TypeError."""
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        if clash := kwargs.keys() & {*self._positional_only, *self._rest}:
            raise TypeError(
                f"{self._name}(): a gate cannot tell two arguments {min(clash)!r} apart"
            )
        given = {*self._positional[: len(args)], *kwargs}
        omitted = {name: value for name, value in self._defaults.items() if name not in given}
        arguments = self._bind(args, kwargs) | omitted
        passed = {name: arguments.pop(name) for name in self._not_input & arguments.keys()}
        proposal = Proposal(
            self._name,
            self._qualified_name,
            arguments,
            passed,
            self._sentinels,
            is_checked_whole=self._is_checked,
        )
        return proposal, partial(self._call, len(args), omitted)

    def _call(self, by_position: int, omitted: Collection[str], arguments: Arguments) -> Any:
        """Call the function, with at least the first `by_position` arguments by position.

        An `omitted` one is left out again, since a decorator below may fill it in, but only
        while its default is still the value that the hooks saw.
        """
        needless = {name for name in omitted if alike(arguments[name], self._defaults[name])}
        kwargs = dict(arguments)
        rest = [item for name in self._rest for item in kwargs.pop(name)]
        needed = [n for n, name in enumerate(self._positional_only, 1) if name not in needless]
        count = len(self._positional) if rest else max([by_position, *needed])
        args = [kwargs.pop(name) for name in self._positional[:count]]
        kwargs = {name: value for name, value in kwargs.items() if name not in needless}
        return self._fn(*args, *rest, **kwargs)


def _require_gateable(layers: list[object]) -> None:
    for layer in layers:
        if getattr(layer, LAYER, None) == "gate":
            raise TypeError(
                "this function has a gate already, and two would take each other's calls and "
                "approvals for their own; combine the guards in one Gate(guards=[...])"
            )
        if isinstance(layer, partial) and layer.args:
            raise TypeError(
                "a gate cannot see what a partial binds by position, so an approval would not "
                "cover it; bind it by keyword, as in partial(drop, db='staging'), or gate the "
                "function first, as in partial(gate(drop), 'staging')"
            )


def _compared_by_identity(value: object) -> bool:
    equality: object = type(value).__eq__
    return equality is object.__eq__

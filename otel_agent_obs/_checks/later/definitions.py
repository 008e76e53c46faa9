"""A check with `within=`, and the name by which all processes know it."""

import json
from collections.abc import Collection, Iterable

from otel_agent_obs._checks.judge import Judge
from otel_agent_obs._checks.later import registry
from otel_agent_obs._checks.later.deferral import Deferral
from otel_agent_obs._checks.spec import BoundCheck
from otel_agent_obs._payload.policy import is_credential
from otel_agent_obs._runtime.signatures import NO_PARAMETERS, ByName
from otel_agent_obs._runtime.validation import require_period
from otel_agent_obs._store.database import Database
from otel_agent_obs._store.store import Store


class Definition:
    """Making one refuses a check that no other process could finish."""

    def __init__(self, check: BoundCheck, tool: str) -> None:
        spec = check.spec
        if spec.within is None or not isinstance(spec.store, Store):
            raise TypeError("within= and store= go together: within=3600, store=obs.Store('a.db')")
        require_period("within", spec.within)
        _require_no_old_state(check)
        _require_savable(check, check.takes)
        self.check = check
        self.tool = tool
        self.within = spec.within
        self.store = spec.store
        # A saved baseline means something only to the kind of expectation that made it.
        kind = type(check.expectation).__name__
        self.family = json.dumps([spec.name, tool, spec.target, kind])
        self._namesakes, self._token = registry.register(self)

    @property
    def name(self) -> str:
        return registry.name_of(self.family, self._token, self._namesakes)

    @property
    def database(self) -> Database:
        return self.store._database

    def deferral(self, judge: Judge) -> Deferral:
        return Deferral(self, judge)

    def peer(self, name: str) -> BoundCheck | None:
        """The check of another row in the same store, if this process has defined it."""
        found = self if name == self.name else registry.defined(name, self.database)
        return found.check if found else None

    def require_distinct(self, others: Iterable[BoundCheck]) -> None:
        if any(other.later and other.later.family == self.family for other in others):
            raise TypeError(
                f"two checks with within= on one function are named {self.check.spec.name!r}, "
                "and recheck could not tell them apart; rename one"
            )


def _require_no_old_state(check: BoundCheck) -> None:
    spec = check.spec
    if check.parameters is NO_PARAMETERS:
        raise TypeError(
            "within= needs a decorated function: no other process could find a block's check"
        )
    if isinstance(spec.read, ByName):
        raise TypeError(
            "within= cannot go with read_tool, since recheck has no tool set to call; "
            "give read a function that reaches the system itself"
        )
    if check.expectation.relative or spec.unchanged is not None:
        raise TypeError(
            "within= saves no state, so it cannot go with 'before', reflects() or unchanged=; "
            "expect a value, has(...), adds(...) or a predicate of the new state"
        )


def _require_savable(check: BoundCheck, names: Collection[str]) -> None:
    for name in sorted(names):
        if name in check.parameters.not_input or is_credential(name):
            what = "a credential" if is_credential(name) else "not an input of the call"
            raise TypeError(
                f"within= would have to save {name!r}, which is {what}; "
                "have the check get it for itself, such as from its module"
            )

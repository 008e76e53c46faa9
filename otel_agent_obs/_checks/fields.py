"""`has` and `adds`: expectations that name fields, and so can say which of them differ."""

import copy
from collections.abc import Collection
from typing import Any

from otel_agent_obs._assessment.abridging import as_plain
from otel_agent_obs._assessment.matching import ABSENT, field_of, items_of, matches, surplus
from otel_agent_obs._assessment.mismatches import MISSING, Mismatch
from otel_agent_obs._assessment.sources import Misuse, Rows, is_response
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.expectation import (
    KEY,
    OURS,
    Answer,
    Asked,
    Baseline,
    Expectation,
    Mark,
    Site,
    answered,
)
from otel_agent_obs._runtime.functions import is_async, is_generator
from otel_agent_obs._runtime.signatures import Arguments, Filled
from otel_agent_obs._runtime.steps import not_awaitable

_NEW_ITEMS = "new matching items"  # the field of a mismatch in how many were added


def has(*names: str, **fields: Any) -> Expectation:
    """Expect a record to have these fields. A verdict names each one that differs.

    A field is a key or an attribute, and one that is missing is a mismatch. The fields of an HTTP
    response are those of its JSON body, and `status_code`.

    Numbers compare by value, and ISO dates as times. An enum member matches its value, a Decimal,
    path or UUID its text, and an id the record that has that `id`. Lists match item by item. A
    mapping matches one that has at least its keys, but an empty one matches only an empty one. A
    matcher from dirty-equals, such as `IsNow()`, may stand for any value.

    Example:
        >>> account = {"plan": "basic", "active": True}
        >>> @obs.check("account", read=lambda: account, expect=obs.has("plan", active=True))
        ... def change_plan(plan):
        ...     account["plan"] = plan
        >>> with obs.agent("support"):
        ...     change_plan("pro")
        ...     print(obs.verdicts()[0].status)
        observed

    Args:
        names: Fields that equal the argument of the same name, as it was passed. An optional
            argument that was left out is skipped. If all are, the verdict is `needs_evidence`.
        fields: Fields with their values. In place of a value, a function gives one. It takes any
            of the arguments by name, and `before`, the state before the action.

    Raises:
        TypeError: There is no field, or one is given twice, or a function is async. At
            decoration: no argument fills a name.
    """
    if not names and not fields:
        raise TypeError("has needs at least one field, as in has('plan') or has(status='paid')")
    return Has(names, fields)


def adds(*names: str, **fields: Any) -> Expectation:
    """Expect a collection to have exactly one more item with these fields than it had before.

    So a doubled create is `not_observed`, and parallel calls with different arguments do not
    disturb each other. With no fields, every item counts. Values match as they do for `has`.

    None has no items. A mapping's items are its values, or those of the one list that it wraps. If
    `adds` names no field, or the mapping has several lists, the list must be under `items`,
    `result`, `results` or `data`. Otherwise the verdict is `needs_evidence`.

    Example:
        >>> outbox = []
        >>> @obs.check("sent", read=lambda: outbox, expect=obs.adds("to"))
        ... def send_twice(to):
        ...     outbox.extend([{"to": to}, {"to": to}])
        >>> with obs.agent("support"):
        ...     send_twice("ann@example.com")
        ...     print(obs.verdicts()[0].mismatches[0])
        new matching items: expected 1, read 2

    Args:
        names: Fields that equal the argument of the same name, as for `has`.
        fields: Fields with their values, or with functions that give them, as for `has`.

    Raises:
        TypeError: A field is given twice, or a function is async. At decoration: no argument fills
            a name, or the check has no baseline.
    """
    return Adds(names, fields)


class _Fields(Expectation):
    def __init__(self, names: tuple[str, ...], fields: Arguments) -> None:
        self._kind = kind = type(self).__name__.lower()
        if not all(isinstance(name, str) and name for name in names):
            raise TypeError(
                f"{kind} takes the names of arguments, and values by keyword: "
                f"{kind}('plan', status='paid')"
            )
        if twice := fields.keys() & names:
            raise TypeError(f"{kind} was given {min(twice)!r} both as a name and as a keyword")
        if any(is_async(value) or is_generator(value) for value in fields.values()):
            raise TypeError(f"the functions that {kind} takes must be plain ones that give a value")
        if any(isinstance(value, Expectation) for value in fields.values()):
            raise TypeError(f"for the fields of a field, give {kind} a dict: to={{'city': 'Oslo'}}")
        self.compared = tuple(dict.fromkeys(names))
        self._fields = fields
        self._functions: dict[str, Filled] = {}
        self._from_locate: Collection[str] = ()

    def fitted(self, site: Site) -> Expectation:
        parameters, fitted = site.parameters, copy.copy(self)
        unknown = [name for name in self.compared if name not in parameters.names]
        if unknown and not parameters.takes_keywords:
            if not site.late:
                names = ", ".join(sorted(parameters.names - {KEY})) or "nothing"
                raise TypeError(
                    f"{self._kind} names {unknown[0]!r}, which no argument fills. It may name: "
                    f"{names}. Or give the field a "
                    f"value, or a function of the arguments: {self._kind}({unknown[0]}=...)"
                )
            fitted._from_locate = unknown
        fitted._functions = {
            name: Filled(f"{self._kind}({name}=)", value, parameters, ours=OURS, late=site.late)
            for name, value in self._fields.items()
            if callable(value) and not isinstance(value, type)
        }
        taken = [name for filled in fitted._functions.values() for name in filled.names]
        fitted.names = [*self.compared, *taken]
        fitted.relative = "before" in taken
        fitted.needs_baseline = self.needs_baseline or fitted.relative
        return fitted

    def fields(self, asked: Asked) -> list[str]:
        """The names of the fields that count in this call."""
        return [*(name for name in self.compared if name in asked.arguments), *self._fields]

    def wanted(self, asked: Asked, before: Any) -> Arguments:
        """The fields that count in this call, with their expected values."""
        if absent := [name for name in self._from_locate if name not in asked.arguments]:
            raise Misuse(f"{self._kind} names {absent[0]!r}, which no argument and no locate fills")
        wanted = {name: asked.arguments[name] for name in self.compared if name in asked.arguments}
        if self.compared and not (wanted or self._fields):
            raise Misuse(f"the call left out every argument that {self._kind} names")
        wanted |= self._fields
        filling = {**asked.filling, "before": before} if self.relative else asked.filling
        for name, function in self._functions.items():
            wanted[name] = not_awaitable(function(filling))
        return wanted

    def sources(self, field: str) -> Collection[str]:
        function = self._functions.get(field)
        return (field, *(function.names if function else ()))

    @property
    def label(self) -> str:
        return f"{self._kind}({', '.join([*self.compared, *self._fields])})"


class Has(_Fields):
    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        return _fits(_record(state), self.wanted(asked, before))

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        mismatches = _mismatches(_record(state), self.wanted(asked, baseline and baseline.before))
        return answered(not mismatches, baseline, mismatches)


class Adds(_Fields):
    needs_baseline = True

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        wanted = self.wanted(asked, before)
        # A bare count could not tell a page from a mapping whose one item is a list.
        items = items_of(state.live, under_any_key=bool(wanted))
        if wanted and any(type(item) in (list, tuple) for item in items):
            raise Misuse(
                "adds looks for fields by name, but an item is a bare list or tuple; "
                "have read return a list of records, such as dicts or rows with names"
            )
        return sum(_fits(item, wanted) for item in items)

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        assert baseline
        assert baseline.mark is not None
        added = (self.mark(state, asked, baseline.before) or 0) - baseline.mark
        if added == 1:
            return Answer(True, moved=True)
        near: tuple[Mismatch, ...] = ()
        if added == 0 and baseline.state:
            near = _nearest(_new_items(state, baseline.state), self.wanted(asked, baseline.before))
        mismatches = near or (Mismatch(_NEW_ITEMS, 1, added),)
        return Answer(False, mismatches=mismatches, moved=added != 0)


def _record(state: State) -> object:
    """In a list of rows, or a bare tuple, every field would be missing, whatever the action did."""
    if type(state.live) in (list, tuple, Rows):
        raise Misuse(
            "has looks at one record, but the state is a list or a bare tuple; "
            "have read return one dict, object or row with names, or use adds"
        )
    return state.live


def _fits(record: object, wanted: Arguments) -> bool:
    return all(matches(value, field_of(record, name)) for name, value in wanted.items())


def _mismatches(record: object, wanted: Arguments) -> tuple[Mismatch, ...]:
    return tuple(
        Mismatch(name, as_plain(value), MISSING if read is ABSENT else as_plain(read))
        for name, value in wanted.items()
        if not matches(value, read := field_of(record, name))
    )


def _new_items(state: State, baseline: State) -> list[Any]:
    """The items that the baseline did not have."""
    was = baseline.value["body"] if is_response(baseline.live) else baseline.value
    if not isinstance(was, list | dict | set | None):
        return []
    return surplus(items_of(state.live), items_of(was), lambda item: State(item).value)


def _nearest(items: list[Any], wanted: Arguments) -> tuple[Mismatch, ...]:
    """How the likeliest of the new items differs. Among several, one with nothing right is not."""
    nearest = min((_mismatches(item, wanted) for item in items), key=len, default=())
    return nearest if len(items) == 1 or len(nearest) < len(wanted) else ()

"""`reflects`: the expectation for when nobody has said what to expect."""

import copy
from collections.abc import Collection
from typing import Any
from uuid import UUID

from otel_agent_obs._assessment.abridging import as_plain
from otel_agent_obs._assessment.matching import content_of
from otel_agent_obs._assessment.reflection import Reflection, reflection
from otel_agent_obs._assessment.states import State
from otel_agent_obs._checks.expectation import Answer, Asked, Baseline, Expectation, Mark, Site


def reflects() -> Expectation:
    """Expect the state to change, and to show the call's arguments in fields of the same names.

    Arguments that `read` takes or the check ignores do not count, nor do those that are None or
    were left out. A field that differs gives `not_observed`, and a state that did not change gives
    `needs_evidence`. If some argument cannot be found or compared, or there is none, there is no
    verdict: the call is recorded as `changed`.

    Fields are looked for in nested records, and in the one item of a list that is new or differs.
    `first_name` finds `firstName`. If an argument is a mapping, or JSON text of one, and no field
    has its name, its entries count as arguments. Values match as they do for `has`, and numeric
    text also matches a number.

    These cannot be compared: a name that is found twice, a list against a mapping, a list with
    further items, a time with a zone against one without, and a field that grew or shrank by the
    argument. Nor can text that equals a record's field other than its `id`, such as a login. Text
    that the tool trimmed or put into one case, and a list that it reordered, are not compared
    either, unless none of the named fields changed: then they are mismatches.

    A name can mislead. A refund's `amount` is not the order's, and an append that overwrote the
    text shows its argument. Where you know what to expect, `has`, `adds` and `appends` are
    surer.

    Example:
        >>> account = {"plan": "basic", "seats": 1}
        >>> @obs.check("account", read=lambda: account, expect=obs.reflects())
        ... def change_plan(plan, seats):
        ...     account["seats"] = seats
        >>> with obs.agent("support"):
        ...     change_plan("pro", 5)
        ...     print(obs.verdicts()[0].mismatches[0])
        plan: expected "pro", read "basic"

    Raises:
        TypeError: At decoration, if the check has no baseline.
    """
    return Reflects()


class Reflects(Expectation):
    takes_all = needs_baseline = relative = True
    _read_names: Collection[str] = ()

    def fitted(self, site: Site) -> Expectation:
        fitted = copy.copy(self)
        fitted._read_names = site.read_names
        return fitted

    def mark(self, state: State, asked: Asked, before: Any) -> Mark:
        content_of(state)  # An error page is no baseline.
        return None  # Which items count is known only once there are two states.

    def judge(self, state: State, asked: Asked, baseline: Baseline | None) -> Answer:
        assert baseline
        assert baseline.state
        arguments = {
            name: as_plain(value) for name, value in asked.arguments.items() if value is not None
        }
        # `read` may also take `self` or a connection, which no field could contradict.
        addressing = {
            name: value
            for name in self._read_names
            if isinstance(value := asked.filling.get(name), str | int | UUID)
        }
        before, after = content_of(baseline.state), content_of(state)
        return answer_from(reflection(before, after, arguments, addressing))


def answer_from(found: Reflection) -> Answer:
    """Met if every value is shown, failed if one is contradicted, and otherwise undecided."""
    is_decided = found.shows_all or found.mismatches
    return Answer(
        met=found.shows_all,
        already_met=found.showed_all,
        mismatches=found.mismatches,
        uncompared=None if is_decided else found.uncompared,
        paths=found.paths,
    )

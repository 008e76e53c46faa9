"""Which functions a gate tells apart, which it refuses, and what becomes of their defaults."""

import functools
from datetime import timedelta
from functools import partial

import pydantic
import pytest

import otel_agent_obs as obs


def asks(request):
    return obs.Ask("Sure?")


def decorated(fn):
    return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))


def spied(fn):
    """A decorator that returns what it was called with."""
    return functools.wraps(fn)(lambda *args, **kwargs: (args, kwargs))


def drop(table, db="test"):
    return db, table


def keep(table, **options):
    return options, table


class Client:
    def __call__(self, table):
        return table


def from_factory(name):
    def call(table):
        return name, table

    return named(call, name)


def named(fn, name):
    fn.__name__ = name
    return fn


@pytest.mark.parametrize(
    "make",
    [
        from_factory,
        lambda name: named(Client(), name),
        lambda name: named(partial(drop), name),
        lambda name: named(decorated(drop), name),
        lambda name: partial(from_factory(name)),
        lambda name: decorated(partial(from_factory(name))),
        lambda name: partial(drop, db=name),
        lambda name: partial(keep, db=name),
        lambda name: decorated(partial(keep, db=name)),
        lambda name: functools.update_wrapper(partial(drop, db=name), drop),
    ],
)
def test_an_approval_passes_only_the_function_that_it_was_given_for(make, tmp_path, one_run):
    store = obs.Store(tmp_path / "store.db")
    gate = obs.Gate(guards=[asks], store=store, otherwise=lambda refusal: refusal)
    store.decide(gate(make("staging"))("users").id, approve=True, actor="operator")
    assert isinstance(gate(make("prod"))("users"), obs.ApprovalPending)
    assert gate(make("staging"))("users") == make("staging")("users")


def test_guards_see_a_partials_keywords():
    seen = []
    act = obs.Gate(guards=[seen.append])(partial(keep, db="prod"))
    assert (act("a"), act("a", db="test")) == (({"db": "prod"}, "a"), ({"db": "test"}, "a"))
    assert [request.arguments["db"] for request in seen] == ["prod", "test"]


@pytest.mark.parametrize("between", [lambda fn: fn, decorated, lambda fn: partial(decorated(fn))])
def test_a_partial_that_binds_by_position_is_refused_with_the_fix(between):
    with pytest.raises(TypeError, match="bind it by keyword"):
        obs.Gate()(between(partial(drop, "users")))


@pytest.mark.parametrize("between", [lambda fn: fn, decorated, partial, staticmethod])
def test_a_gate_on_a_gate_is_refused_with_the_fix(between):
    with pytest.raises(TypeError, match="combine the guards"):
        obs.Gate()(between(obs.Gate()(drop)))


def test_a_decorator_below_the_gate_still_fills_in_defaults(gated):
    @pydantic.validate_call
    def search(text: str, limit: int = pydantic.Field(5, le=10)):
        return limit

    assert gated(obs.Gate())(search)("a") == 5


def everything(a=1, b=2, /, c=timedelta(3), *rest, tags=[], db=None):  # noqa: B006
    pass


@pytest.mark.parametrize(
    ("args", "kwargs", "changes", "expected"),
    [
        ((), {}, {}, ((), {})),
        ((1,), {"tags": [], "db": None}, {}, ((1,), {"tags": [], "db": None})),
        ((), {}, {"tags": ["x"]}, ((), {"tags": ["x"]})),
        ((), {}, {"a": True}, ((True,), {})),
        ((), {}, {"b": 5}, ((1, 5), {})),
        ((), {}, {"rest": (7,)}, ((1, 2, timedelta(3), 7), {})),
    ],
)
def test_only_what_the_caller_gave_or_a_transformer_changed_is_passed(
    gated, args, kwargs, changes, expected
):
    gate = obs.Gate(transformers=[lambda request: {**request.arguments, **changes}], ignore=["db"])
    assert gated(gate)(spied(everything))(*args, **kwargs) == expected


def approving_after(change):
    def approver(request):
        change()
        return obs.Decision(True, "operator")

    return obs.Gate(guards=[asks], approver=approver)


def test_a_default_changed_during_the_wait_runs_as_it_was_approved(gated):
    default = ["old.log"]
    gate = approving_after(lambda: default.append("everything"))
    assert gated(gate)(lambda paths=default: paths)() == ["old.log"]


def test_a_default_that_has_no_copy_denies_if_it_changed_during_the_wait(gated):
    default = Client()
    gate = approving_after(lambda: setattr(default, "db", "prod"))
    act = gated(gate)(lambda client=default: client)
    with pytest.raises(obs.Denied, match="default argument changed"):
        act()
    assert act() is default

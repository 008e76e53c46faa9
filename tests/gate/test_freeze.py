import collections
import dataclasses
import enum
import functools
import io
import ipaddress
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import otel_agent_obs as obs


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Region(enum.Enum):
    EU = "eu"

    @classmethod
    def _missing_(cls, value):
        member = object.__new__(cls)
        member._name_, member._value_ = "UNKNOWN", value
        return member


@dataclasses.dataclass
class Line:
    sku: str
    note: str = dataclasses.field(default="", repr=False, compare=False)


class Card(pydantic.BaseModel):
    number: pydantic.SecretStr
    cvc: str = pydantic.Field(default="", exclude=True)
    _pin: str = ""


class Plain:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        raise AssertionError


Point = collections.namedtuple("Point", "x y")


def with_pin(pin):
    card = Card(number="1")
    card._pin = pin
    return card


def digest(value):
    seen = []
    obs.Gate(guards=[seen.append])(lambda value: None)(value)
    return seen[0].digest


def distinct_values():
    noon = datetime(2030, 1, 1, 12)
    return [
        *(None, True, False, 0, 1, 1.0, 0.0, -0.0, 0.1 + 0.2, 0.3, float("nan"), float("inf")),
        *(2**70, 2**70 + 1, 10**5000, Decimal("1"), Decimal("1.0"), 1j),
        *("1", "", "None", b"1", bytearray(b"1"), "\ud83d\ude00", "😀", "\ud800", "\ud801"),
        *("x" * 100_000 + "a", "x" * 100_000 + "b", "red", Colour.RED, Colour.BLUE),
        *([], (), {}, set(), [1, 2], [2, 1], (1, 2), Point(1, 2), {1, 2}, frozenset({1, 2})),
        *({1: 2}, {"1": 2}, [[1], 2], [1, [2]], ["int", "0x1"], {"password": 1}, {"password": 2}),
        *(noon, noon.replace(tzinfo=UTC), noon.replace(tzinfo=timezone(timedelta(hours=1)))),
        *(date(2030, 1, 1), timedelta(1), UUID(int=1), Path("1"), ipaddress.ip_address(1)),
        *(Line("a"), Line("a", "note"), Plain(1), Plain(2), collections.deque([1]), Line),
        *(Card(number="1"), Card(number="2"), Card(number="1", cvc="7"), with_pin("9")),
        *(Region.EU, Region("staging"), Region("prod"), Card(number="1", cvc="")),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
    ]


def test_different_values_have_different_digests_and_equal_ones_the_same():
    digests = [digest(value) for value in distinct_values()]
    assert [i for i, found in enumerate(digests) if digests.count(found) > 1] == []
    assert digests == [digest(value) for value in distinct_values()]


json_values = st.recursive(
    st.none() | st.integers(-2, 2) | st.text('a",[', max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.lists(json_values, min_size=2, max_size=5))
def test_json_values_share_a_digest_exactly_when_equal(values):
    for (a, first), (b, second) in itertools.combinations([(v, digest(v)) for v in values], 2):
        assert (first == second) == (a == b)


def test_key_order_and_the_way_arguments_are_passed_make_no_difference():
    seen = []
    act = obs.Gate(guards=[seen.append])(lambda a, b=2, **more: None)
    act({"x": 1, "y": 2}, p=1, q=2)
    act(b=2, a={"y": 2, "x": 1}, q=2, p=1)
    assert seen[0].digest == seen[1].digest


class Totalled:
    @functools.cached_property
    def total(self):
        return 42


@dataclasses.dataclass(frozen=True)
class FrozenOrder(Totalled):
    n: int


class PlainOrder(Totalled):
    def __init__(self, n):
        if n:
            self.n = n


class SlottedOrder(PlainOrder):
    __slots__ = ("n",)


class ModelOrder(Totalled, pydantic.BaseModel):
    n: int


@pytest.mark.parametrize("kind", [FrozenOrder, PlainOrder, SlottedOrder, ModelOrder])
@pytest.mark.parametrize("n", [0, 1])
def test_reading_a_cached_property_leaves_the_digest_as_it_was(kind, n):
    order, other = kind(n=n), kind(n=2)
    before = digest([order])
    assert order.total == other.total
    assert before == digest([order]) != digest([other])


def test_the_digest_is_the_same_in_every_process_and_release():
    program = (
        "import datetime, decimal, pathlib, uuid, otel_agent_obs as obs\n"
        "value = [{'a', 'b', 'c'}, {'k': (1, 1.5, b'x', None, True)}, decimal.Decimal('1.10'),\n"
        "    datetime.datetime(2030, 1, 1), uuid.UUID(int=1), pathlib.PurePosixPath('a/b')]\n"
        "obs.Gate(guards=[lambda r: print(r.digest)])(lambda value: None)(value)"
    )
    pinned = "sha256:4183befddc4880b0205cf99f6eb96d399ff68aa63fc9c0bde3a25c95f21acbf3"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
        assert printed.decode().strip() == pinned


def test_the_function_gets_private_copies_with_their_types(gated):
    values = distinct_values()
    got = gated(obs.Gate())(lambda values: values)(values)
    assert got is not values
    assert list(map(type, got)) == list(map(type, values))
    line = Line("a")
    gated(obs.Gate())(lambda line: setattr(line, "sku", "b"))(line)
    assert line.sku == "a"


def cyclic():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        threading.Lock,
        cyclic,
        io.StringIO,
        lambda: iter([1]),
        lambda: (n for n in [1]),
        lambda: {"callback": lambda: None},
        lambda: Plain(threading.Lock()),
    ],
)
def test_an_argument_that_cannot_be_frozen_denies_and_names_the_fix(make, store):
    heard = []
    with pytest.raises(obs.Denied, match=r"'handle'.*ignore="):
        obs.Gate(store=store, auditors=[heard.append])(lambda n, handle: "ran")(1, make())
    assert (
        [request.phase for request in heard] == [row.event for row in store.audit()] == ["denied"]
    )


def test_self_cls_and_ignored_parameters_pass_as_they_are_and_stay_out_of_the_digest():
    seen = []
    gate = obs.Gate(guards=[seen.append], ignore=["db", "absent_here"])

    class Shop:
        def __init__(self):
            self.lock = threading.Lock()

        @gate
        def refund(self, db, n):
            return self, db

        @classmethod
        @gate
        def close(cls, n):
            return cls

    for shop in Shop(), Shop():
        db = sqlite3.connect(":memory:")
        assert shop.refund(db, 1) == (shop, db)
        assert seen[-1].arguments["db"] is db
        db.close()
    assert Shop.close(1) is Shop
    assert len({request.digest for request in seen}) == 1


def test_every_kind_of_parameter_arrives():
    missing = object()

    @obs.Gate(transformers=[lambda request: dict(request.arguments)])
    def act(a, b=2, /, c=3, *rest, d=missing, **more):
        return a, b, c, rest, d is missing, more

    assert act(1) == (1, 2, 3, (), True, {})
    assert act(1, c=5, e=6) == (1, 2, 5, (), True, {"e": 6})
    assert act(1, 4, 5, 6, 7, d=8) == (1, 4, 5, (6, 7), False, {})
    with pytest.raises(TypeError, match="two arguments 'rest'"):
        act(1, rest=2)


def test_a_call_that_does_not_fit_raises_as_python_would_and_claims_nothing(store):
    with pytest.raises(TypeError, match="missing a required argument"):
        obs.Gate(store=store)(lambda n: None)()
    assert store.audit() == []


@pytest.mark.parametrize(
    "around",
    [lambda inner: [inner], lambda inner: {"a": inner}, lambda inner: SimpleNamespace(a=inner)],
    ids=["list", "dict", "object"],
)
def test_at_any_depth_two_calls_are_told_apart_or_denied_with_the_cause(gated, around):
    digests = []
    gate = obs.Gate(guards=[lambda request: digests.append(request.digest)], otherwise=str)
    act, answers = gated(gate)(lambda value: "ran"), []
    for depth in (110, 250, 300, 400, 480, 5000):
        for value in (1, 2):
            for _ in range(depth):
                value = around(value)
            answers.append(act(value))
    ran = answers.count("ran")
    assert 2 <= ran == len(set(digests)) < len(answers)
    cause = "'value' cannot be copied and encoded, since it is nested too deeply"
    assert all(cause in answer for answer in answers[ran:])

"""Whatever is passed or returned, the call is unharmed and its span is exported."""

import collections
import dataclasses
import datetime
import enum
import io
import json
import typing
from decimal import Decimal

import pydantic
import pytest

import otel_agent_obs as obs
from otel_agent_obs._payload.canonical import encode

echo = obs.tool("echo")(lambda value: value)


class Hostile:
    def __repr__(self):
        raise AssertionError("repr was called")

    __str__ = __iter__ = __len__ = __bool__ = __repr__

    def __getattr__(self, name):
        raise AssertionError("an attribute was read")


@dataclasses.dataclass
class Order:
    total: Decimal
    id: int


@dataclasses.dataclass(slots=True)
class Unset:
    value: int = dataclasses.field(init=False)


class Login(pydantic.BaseModel):
    user: str
    pin: pydantic.SecretStr


class Colour(enum.Enum):
    RED = "red"


def cyclic():
    value = {"a": []}
    value["a"].append(value)
    return value


VALUES = {
    "cyclic": (cyclic(), {"a": ["<cycle>"]}),
    "hostile": ([Hostile()], ["<Hostile>"]),
    "2**70": (2**70, 2**70),
    "10**5000": ([10**5000], ["<int>"]),
    "nan": (float("nan"), None),
    "bytes": (b"\xff\x00", "<2 bytes ea5dbf9596d187e9>"),
    "set": ({3, "a", 1}, ["a", 1, 3]),
    "keys": ({1: "a", None: "b", (1, 2): "c"}, {"1": "a", "null": "b", "[1,2]": "c"}),
    "surrogate": ({"k\ud83d": "v\ud83d"}, {"k?": "v?"}),
    "dataclass": (Order(Decimal("1.50"), 7), {"id": 7, "total": "1.50"}),
    "unset field": (Unset(), "<Unset>"),
    "pydantic": (Login(user="u", pin="1234"), {"user": "u", "pin": "<SecretStr>"}),
    "namedtuple": (collections.namedtuple("P", "x y")(1, 2), {"x": 1, "y": 2}),
    "mixed": ([Colour.RED, datetime.date(2026, 1, 2), 2**70], ["red", "2026-01-02", 2**70]),
}


@pytest.mark.parametrize("name", VALUES)
def test_an_awkward_value_is_shown_as_json(transparent, name):
    value, shown = VALUES[name]
    assert echo(value) is value
    assert transparent.content("echo", "gen_ai.tool.call.result") == shown
    assert transparent.wire


@pytest.mark.parametrize("depth", [250, 100_000])
def test_a_very_deep_value_is_exported(transparent, depth):
    value = {"password": "hunter2"}
    for _ in range(depth):
        value = [value]
    echo(value)
    assert "<too deep>" in transparent.one().attributes["gen_ai.tool.call.result"]
    assert b"hunter2" not in transparent.wire


def test_a_densely_cyclic_graph_is_encoded_in_bounded_work(summary):
    nodes = [[] for _ in range(30)]
    for node in nodes:
        node.extend(nodes)
    echo(nodes)
    assert summary.one().attributes["agent_obs.output.bytes"] < 20_000


def test_iterators_and_files_are_not_consumed(transparent):
    class Holder(pydantic.BaseModel):
        items: typing.Iterable[int]

    numbers, file, holder = iter([1]), io.StringIO("text"), Holder(items=iter([2]))
    echo([numbers, file, holder])
    assert (list(numbers), file.read(), list(holder.items)) == ([1], "text", [2])
    assert transparent.content("echo", "gen_ai.tool.call.result")[1] == "<StringIO>"


def test_chinese_and_cyrillic_stay_readable(transparent):
    echo({"nested": json.dumps({"имя": "退款", "token": "t0ps3cret"}), "текст": "你好"})
    shown = transparent.one().attributes["gen_ai.tool.call.result"]
    assert all(word in shown for word in ("имя", "退款", "текст", "你好"))
    assert "\\u" not in shown


def test_key_order_does_not_change_a_digest(summary):
    echo({"b": {2, 1}, "a": Order(Decimal(1), 7)})
    echo({"a": {"id": 7, "total": "1"}, "b": [1, 2]})
    assert len({span.attributes["agent_obs.output.digest"] for span in summary.spans}) == 1


def test_a_cycle_through_sets_is_seen(transparent):
    @dataclasses.dataclass(eq=False)
    class User:
        friends: set

    one, other = User(set()), User(set())
    one.friends.add(other), other.friends.add(one)
    echo(one)
    shown = transparent.content("echo", "gen_ai.tool.call.result")
    assert shown == {"friends": [{"friends": ["<cycle>"]}]}


@pytest.mark.parametrize("keys", ["text", "numbers"])
def test_an_object_that_its_parts_point_back_to_is_read_only_a_few_times(transparent, keys):
    reads = collections.Counter()

    @dataclasses.dataclass
    class Document:
        body: str
        chunks: dict

        def __getattribute__(self, name):
            reads[name] += 1
            return super().__getattribute__(name)

    key = "1" if keys == "text" else 1
    document = Document("long text", {})
    document.chunks[key] = {"of": document}
    obs.tool("load")(lambda: document)()
    assert reads["body"] <= 10
    shown = transparent.content("load", "gen_ai.tool.call.result")
    assert shown == {"body": "long text", "chunks": {"1": {"of": "<cycle>"}}}


def test_one_object_in_many_places_has_the_digest_of_its_copies(summary):
    echo([Order(Decimal(1), 7)] * 20)
    echo([{"id": 7, "total": "1"} for _ in range(20)])
    assert len({span.attributes["agent_obs.output.digest"] for span in summary.spans}) == 1


def test_a_deep_object_in_many_places_is_not_taken_for_a_cycle(summary):
    link = dataclasses.make_dataclass("Link", ["next"])
    chain, plain = "end", "end"
    for _ in range(60):
        chain, plain = link(chain), {"next": plain}
    echo([chain] * 20)
    echo([plain] * 20)
    assert len({span.attributes["agent_obs.output.digest"] for span in summary.spans}) == 1


@pytest.mark.parametrize(
    "value",
    [
        [{"b": n, "a": [n]} for n in range(1201)],
        {"page": {f"é {n}": n for n in range(1201, 0, -1)}, "next": None},
        {n: [n] for n in range(1000)},
        {f"tag {n}" for n in range(1201)},
    ],
    ids=["list", "mapping", "number keys", "set"],
)
def test_a_long_collection_is_encoded_as_a_short_one_is(value):
    plain = json.loads(json.dumps(value, default=sorted))
    whole = json.dumps(plain, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert encode(value).decode() == whole

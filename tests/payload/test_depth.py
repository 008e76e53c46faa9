"""However deep a value is, the process lives and the span leaves."""

import pytest

from tests.support import hosts

CODE = """
import collections, dataclasses, enum, threading

@dataclasses.dataclass
class Box:
    inside: object

class Rows(list): ...

Pair = collections.namedtuple("Pair", "inside")

def nested(depth, wrap=lambda inner: (1, inner), value=()):
    for _ in range(depth):
        value = wrap(value)
    return value

values = [
    nested(100_000),
    Rows([collections.OrderedDict(a=nested(5000))]),
    {1: nested(5000)},
    Box(nested(5000)),
    vars(box := Box(nested(5000))),
    {nested(3000)},
    enum.Enum("Deep", {"A": [nested(3000)]}).A,
    nested(100, lambda inner: Box(nested(100, value=inner))),
    nested(100, lambda inner: Pair(nested(100, value=inner))),
    '{"token":' + "[" * 300_000,
]

def calls():
    for value in values:
        echo(value)
        list(obs.tool("stream")(lambda: (yield value))())
        obs.model("m")(lambda messages: value)(value)
        obs.tool("masked", display={"a": "mask"})(lambda password: value)(value)
        with obs.state_change("state", [value]):
            pass

sys.setrecursionlimit(int(os.environ["LIMIT"]))
obs.configure("s", file="t.jsonl", detail="transparent")
thread = threading.Thread(target=calls)
thread.start()
thread.join()
print(obs.flush(50), open("t.jsonl").read().count('"spanId"') == 5 * len(values))
"""


@pytest.mark.parametrize("recursion_limit", ["1000", "1000000"])
def test_no_depth_crashes_the_process(recursion_limit, tmp_path):
    host = hosts.run(tmp_path, CODE, {"LIMIT": recursion_limit, "PYTHONMALLOC": "debug"})
    assert (host.printed, host.log) == ("True True", [])

"""`reflects` against a model of the truth: tables, shown in many ways, and writes with faults.

Values come from small sets, so that a wrong write often leaves the right value somewhere.
"""

import copy
import random
from collections import Counter

from tests.support.reflecting import outcome

VALUES = {
    "plan": ["basic", "pro", "pro plus", ""],
    "note": ["basic", "pro", "02134", "2134"],
    "seats": [0, 1, 2, 3],
    "unit_price": [1.5, 2.0, 19.99],
    "tags": [[], ["a"], ["a", "b"], ["b", "a"]],
    "start_time": ["2024-05-19 00:00", "2024-05-19 12:00", "2024-05-20 12:00"],
    "address": [{"city": "Oslo"}, {"city": "Bergen"}],
}
FAULTS = ["dropped", "wrong value", "field lost", "wrong field", "wrong row", "split", "doubled"]


def some_fields(rng, count):
    return {name: rng.choice(VALUES[name]) for name in rng.sample(sorted(VALUES), count)}


def write(rng, rows, key, fields, fault):
    """Updates the row with this key, or creates one if the key is None."""
    fields, name = dict(fields), rng.choice(sorted(fields))
    elsewhere = rng.choice([row for row in rows if row != key])
    if fault == "dropped":
        return
    if fault == "wrong value":
        fields[name] = rng.choice(VALUES[name])
    elif fault == "field lost":
        del fields[name]
    elif fault == "wrong field":
        fields[rng.choice(sorted(VALUES))] = fields.pop(name)
    elif fault == "split":
        rows[elsewhere][name] = fields.pop(name)
    if key is None and fault != "wrong row":
        for _ in range(2 if fault == "doubled" else 1):
            rows[max(rows) + 1] = some_fields(rng, 2) | fields
    else:
        row = rows[elsewhere if fault == "wrong row" else key]
        # A create that overwrote a row with one of its own values looks just like an update of it.
        if key is not None or all(row.get(name) != value for name, value in fields.items()):
            row.update(fields)


def is_done(before, after, key, fields):
    """Whether this call brought about what it asked for, by the table itself."""

    def holds(row):
        return all(name in row and row[name] == value for name, value in fields.items())

    if key is None:
        return [holds(after[row]) for row in after if row not in before] == [True]
    return holds(after[key]) and not holds(before[key])


def a_view(rng, key):
    """One of the ways in which a read might show the table."""
    camel, as_text, shuffled = (rng.random() < 0.3 for _ in range(3))

    def stored(name, value):
        if name == "start_time" and value in VALUES[name]:
            return value.replace(" ", "T") + ":00"
        return str(value) if as_text and name == "seats" else value

    def record(number, row):
        spelt = {"unit_price": "unitPrice"} if camel else {}
        return {"id": number} | {spelt.get(n, n): stored(n, value) for n, value in row.items()}

    def listed(rows):
        records = [record(*each) for each in rows.items()]
        return rng.sample(records, len(records)) if shuffled else records

    views = [
        listed,
        lambda rows: {"total": len(rows), "page": {"items": listed(rows)}},
        lambda rows: {number: record(number, row) for number, row in rows.items()},
    ]
    if key is not None:
        views += [
            lambda rows: record(key, rows[key]),
            lambda rows: {"data": record(key, rows[key])},
        ]
    return rng.choice(views)


def trial(rng, fault):
    before = {number: some_fields(rng, rng.choice([2, len(VALUES)])) for number in range(3)}
    key, fields = rng.choice([None, 0, 1]), some_fields(rng, rng.randint(1, 3))
    after = copy.deepcopy(before)
    write(rng, after, key, fields, fault)
    done = is_done(before, after, key, fields)
    for row in rng.sample(sorted(after), rng.choice([0, 0, 1, len(after)])):
        after[row]["updated_at"] = 1
    view = a_view(rng, key)
    arguments = fields if key is None else fields | {"id": key}
    taken = ["id"] if key is not None and rng.random() < 0.5 else []
    call = (view(before), view(after), arguments, taken)
    return outcome(*call), done, call


def test_no_lost_or_wrong_write_is_observed():
    rng, seen = random.Random(1), Counter()
    for fault in FAULTS * 300:
        result, done, call = trial(rng, fault)
        assert done or result != "observed", (fault, call)
        seen[result] += 1
    assert seen["not_observed"] > 300


def test_no_right_write_is_not_observed():
    rng, seen = random.Random(2), Counter()
    for _ in range(800):
        result, done, call = trial(rng, None)
        assert not done or result in ("observed", "changed"), call
        seen[result] += 1
    assert seen["observed"] > 300

"""Which keys form one group."""

import datetime as dt
import enum
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import agg

Point = namedtuple("Point", "x y")
Colour = enum.IntEnum("Colour", "RED")


@dataclass(frozen=True)
class Cell:
    row: float
    column: str = "a"


class Caseless(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __hash__(self):
        return hash(self.lower())


def nan():
    return float("nan")


def one_a_chunk(records):
    return wb.from_chunks([[record] for record in records])


EQUAL = [
    [1, 1.0, True, np.int64(1), Decimal(1), Fraction(1), 1 + 0j, np.float32(1), Colour.RED],
    [True, 1],
    [1.0, 1],
    [-0.0, 0.0, 0, False],
    [2**70, float(2**70)],
    [-1, -1.0],
    [frozenset([1, 2]), frozenset([2.0, True])],
    [Point(1, "a"), (1, "a"), (1.0, "a")],
    [("a", None), ("a", None)],
    [None, None],
    [(), ()],
    ["a", np.str_("a")],
    ["\ud800", "\ud800"],
    [nan(), nan(), np.float32("nan"), np.float64("nan"), Decimal("nan")],
    [("a", nan()), ("a", nan())],
    [((nan(), 1), 2), ((nan(), 1.0), 2)],
    [Cell(1), Cell(1.0)],
    [(Cell(1), 1), (Cell(True), 1)],
    [dt.datetime(2020, 1, 2), pd.Timestamp("2020-01-02")],
    [
        dt.datetime(2020, 1, 2, 12, tzinfo=dt.UTC),
        dt.datetime(2020, 1, 2, 13, tzinfo=dt.timezone(dt.timedelta(hours=1))),
    ],
    [dt.timedelta(days=1), pd.Timedelta(hours=24)],
]


@pytest.mark.parametrize("combine", [True, False])
@pytest.mark.parametrize("keys", EQUAL, ids=lambda keys: ascii(keys[0]))
def test_equal_keys_are_one_group_shown_as_the_first(same, keys, combine):
    counts = one_a_chunk(keys).group_by(partitions=5, combine=combine).count()
    same(counts, [(keys[0], len(keys))])


def test_equal_sets_of_text_are_one_group(run):
    keys = one_a_chunk([frozenset("abc"), frozenset("cba"), frozenset("bca")])
    assert run(keys.group_by(partitions=5).count()) == [(frozenset("abc"), 3)]


def test_a_dataclass_holding_nan_is_one_group_or_is_refused(run):
    counts = one_a_chunk([Cell(nan()), Cell(nan()), Cell(1)]).group_by().count().map("value")
    shared = nan()
    if Cell(shared) == Cell(shared):
        assert sorted(run(counts)) == [1, 2]
    else:
        with pytest.raises(wb.WorkbenchError, match="holds NaN"):
            run(counts)


@pytest.mark.parametrize("partitions", [1, 3])
def test_different_keys_stay_apart(same, partitions):
    keys = [None, nan(), 0, "", b"", (), "0", (0,), frozenset(), 2**53 + 1, float(2**53), "None"]
    pipe = wb.from_records(keys * 2, partitions=partitions)
    same(pipe.group_by().count(), [(key, 2) for key in keys])
    same(pipe.distinct(), keys)


def test_count_over_floats_with_nan(same):
    pipe = wb.from_records([1.0, 1.0, 2.0, nan(), nan()], partitions=2)
    same(pipe.group_by().count(), [(1.0, 2), (2.0, 1), (nan(), 2)])


def test_each_part_of_a_key_is_shown_as_in_its_first_record(same):
    rows = [{"a": 1, "b": "x"}, {"a": 1.0, "b": "y"}, {"a": True, "b": "y"}]
    same(
        wb.from_records(rows, partitions=1).group_by("a", "b").aggregate(n=agg.count()),
        [{"a": 1, "b": "x", "n": 1}, {"a": 1.0, "b": "y", "n": 2}],
    )


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ([1], "tuple"),
        ({"a": 1}, "its fields"),
        ({1}, "frozenset"),
        ((1, [2]), "tuple"),
        (np.arange(2), "tuple"),
        (object(), "frozen dataclass"),
        (Caseless("A"), "frozen dataclass"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unsound_keys_are_refused_with_what_to_use(run, key, advice, partitions):
    pairs = wb.from_records([(key, 1)], partitions=partitions)
    for pipe in pairs.reduce_by_key("a + b"), pairs.join_by_key(pairs), pairs.cogroup(pairs):
        with pytest.raises(wb.WorkbenchError, match=f"cannot be a key.*{advice}"):
            run(pipe)


def test_distinct_takes_unhashable_records_and_keeps_the_first(same):
    records = [{"a": [1], "b": 2}, {"b": 2.0, "a": [1]}, [1], (1,), [1.0], {1}, {"a": nan()}]
    pipe = wb.from_records([*records, {"a": nan()}], partitions=3)
    same(pipe.distinct(), [{"a": [1], "b": 2}, [1], (1,), {1}, {"a": nan()}])


@pytest.mark.parametrize("key", ["len(_)", len])
def test_distinct_by_key(same, key):
    same(wb.from_records(["bb", "a", "cc", "d"], partitions=4).distinct(key), ["bb", "a"])


@pytest.mark.parametrize(
    "partitioner",
    [
        wb.partitioners.Hash(),
        wb.partitioners.Range(),
        wb.partitioners.Range(bounds=[1, 2]),
        wb.partitioners.Balanced(),
        lambda key, n: n - 1,
    ],
)
def test_partitioners_change_no_answer(same, partitioner):
    pipe = wb.from_records([1, 2, None, 1.0, nan(), 3, nan()], partitions=3)
    counts = pipe.group_by(partitions=3, partitioner=partitioner).count()
    same(counts, [(1, 2), (2, 1), (None, 1), (nan(), 2), (3, 1)])


def test_partitioners_place_keys():
    pipe = wb.from_records([5, 10, 25, None])
    ranged = pipe.group_by(partitioner=wb.partitioners.Range(bounds=[10, 20])).count().map("key")
    assert [set(chunk) for chunk in ranged.chunks()] == [{5}, {10}, {25, None}]
    own = pipe.drop_missing().group_by(partitions=3, partitioner=lambda key, n: key % n).count()
    assert [sorted(chunk) for chunk in own.chunks()] == [[], [(10, 1), (25, 1)], [(5, 1)]]


@pytest.mark.parametrize(
    ("partitioner", "message"),
    [(lambda key, n: n, "from 0 to 1"), (lambda key, n: 1 / 0, "ZeroDivisionError")],
)
def test_a_bad_partitioner_is_named(partitioner, message):
    with pytest.raises(wb.WorkbenchError, match=f"group_by.*{message}"):
        wb.from_records([1]).group_by(partitions=2, partitioner=partitioner).count().collect()

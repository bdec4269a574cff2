"""A reducer that changes things never changes a record, which others may share."""

import threading
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import workbench as wb
from workbench import agg
from workbench.agg.ownership import owned

Pair = namedtuple("Pair", "name items")


@dataclass
class Total:
    n: int


@dataclass(slots=True)
class Slotted:
    n: int


def add_n(a, b):
    a.n += b.n
    return a


def add_deep(a, b):
    a[0][0][0][0][0] += b[0][0][0][0][0]
    return a


def add_items(a, b):
    a.items.extend(b.items)
    return a


def adopt(a, b):
    for name, items in b.items():
        if name in a:
            a[name] += items
        else:
            a[name] = items
    return a


@pytest.mark.parametrize("run", [wb.Pipe.collect, wb.single_machine])
@pytest.mark.parametrize("combine", [True, False])
@pytest.mark.parametrize(
    ("shared", "reducer", "expected"),
    [
        (Total(1), add_n, Total(5)),
        (Slotted(1), add_n, Slotted(5)),
        ([[[[[1]]]]], add_deep, [[[[[5]]]]]),
        (Pair("a", [1]), add_items, Pair("a", [1] * 5)),
        (defaultdict(list, a=[1]), adopt, {"a": [1] * 5}),
    ],
)
def test_after_a_join(run, combine, shared, reducer, expected):
    before = repr(shared)
    facts = wb.from_records([(0, n) for n in range(10)], partitions=2)
    pairs = facts.join_by_key(wb.from_records([(0, shared)])).map("(value[0] % 2, value[1])")
    assert dict(run(pairs.reduce_by_key(reducer, combine=combine))) == {0: expected, 1: expected}
    assert repr(shared) == before


@pytest.mark.parametrize("run", [wb.Pipe.collect, wb.single_machine])
@pytest.mark.parametrize("zero", [None, dict])
def test_a_part_taken_from_the_second_argument(run, zero):
    shared = {"a": [1]}
    records = wb.from_records([{}, *[shared] * 5], partitions=1)
    assert run(records.reduce(adopt, zero=zero)) == [{"a": [1] * 5}]


class Adopting(agg.Aggregator):
    zero, add, merge = staticmethod(dict), staticmethod(adopt), staticmethod(adopt)


@pytest.mark.parametrize("run", [wb.Pipe.collect, wb.single_machine])
@pytest.mark.parametrize(
    "aggregator", [agg.monoid(dict, adopt), Adopting()], ids=["monoid", "class"]
)
def test_the_user_s_own_aggregators(run, aggregator):
    records = wb.from_records(range(5), partitions=1).flat_map(lambda _: [{"a": [1]}] * 3)
    both = records.aggregate(one=aggregator, other=aggregator)
    assert run(both) == [{"one": {"a": [1] * 15}, "other": {"a": [1] * 15}}]


def test_copies_are_deep_and_equal():
    cycle, lock = [[1]], threading.Lock()
    cycle += [cycle, cycle]
    own = owned(cycle)
    assert own[1] is own
    assert own[0] == [1]
    assert own[0] is not cycle[0]
    value = {"lock": lock, "counts": Counter("aab"), "array": np.arange(2), "set": {1}}
    own = owned(value)
    assert repr(own) == repr(value)
    assert [name for name in value if own[name] is value[name]] == ["lock"]

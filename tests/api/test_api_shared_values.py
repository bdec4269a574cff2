"""Records that share a list or dict, as the matches of one joined record do."""

import operator
from collections import Counter

import pytest

import workbench as wb


def grow_inside(a, b):
    a[0]["seen"].update(b[0]["seen"])
    return a


@pytest.mark.parametrize("combine", [True, False])
@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(
    ("shared", "reducer", "expected"),
    [
        ([7], operator.iadd, [7] * 6),
        (({"seen": Counter("a")},), grow_inside, ({"seen": Counter(a=6)},)),
    ],
)
def test_a_reducer_may_grow_its_first_argument(run, shared, reducer, expected, partitions, combine):
    facts = wb.from_records([{"k": 0, "n": n} for n in range(12)], partitions=partitions)
    pairs = facts.join(wb.from_records([{"k": 0, "tags": shared}]), "k").map("(n % 2, tags)")
    totals = pairs.reduce_by_key(reducer, combine=combine)
    assert dict(run(totals)) == {0: expected, 1: expected}

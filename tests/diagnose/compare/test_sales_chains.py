"""Faulty and lawful chains on a shop's sales, as an analyst would write them."""

import cProfile
import heapq
import itertools
import math
import operator
import random
import statistics
import sys
import time
from collections import Counter, defaultdict, deque
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import agg
from workbench.diagnose.compare import findings as cause

DRAW = random.Random(3)
SALES = [
    {
        "shop": DRAW.choice("NSEW"),
        "day": i // 5,
        "price": round(DRAW.uniform(1, 90), 2),
        "sold": DRAW.randint(1, 9),
        "item": DRAW.choice(["tea", "jam", "egg", "oat", "rye"]),
    }
    for i in range(200)
]
FRAME = pd.DataFrame(SALES)
VOCABULARY = {}
WINDOW = deque(maxlen=3)


def sales():
    return wb.from_records(SALES, partitions=3)


def sold():
    return sales().map("sold")


def by_shop():
    return sales().map("(shop, sold)")


def counts(*keys):
    return sales().group_by(*keys, partitions=3).count()


class Till:
    receipts = 0
    seen: ClassVar = set()

    @classmethod
    def numbered(cls, record):
        cls.receipts += 1
        return cls.receipts, record


def is_new(value):
    return not (value in Till.seen or Till.seen.add(value))


def moving_mean(value):
    WINDOW.append(value)
    return sum(WINDOW) / len(WINDOW)


class Overwrites(agg.Aggregator):
    def zero(self):
        return Counter()

    def add(self, state, value):
        return state + Counter([value])

    def merge(self, left, right):
        return Counter({**left, **right})


class OneList(agg.Aggregator):
    values: ClassVar = []

    def zero(self):
        return self.values

    def add(self, state, value):
        state.append(value)
        return state

    def merge(self, left, right):
        return left + right

    def present(self, state):
        return len(state)


def into_list(a, b):
    return [*a, b] if isinstance(a, list) else [a, b]


def updated(a, b):
    a.update(b)
    return a


def shops():
    return wb.from_records([(shop, []) for shop in "NSEW"], partitions=2)


FAULTY = {
    cause.NOT_ASSOCIATIVE: [
        lambda: sold().reduce("abs(a - b)"),
        lambda: by_shop().reduce_by_key("0.9 * a + 0.1 * b"),
        lambda: sold().reduce("(a * 31 + b) % 1000003"),
        lambda: sold().map("_ - 5").reduce("max(0, a + b)"),
        lambda: by_shop().reduce_by_key(lambda a, b: statistics.median([a, b])),
        lambda: sales().aggregate(Overwrites("item")),
        lambda: wb.map_reduce(by_shop(), "[_]", "len(values)", combiner="len(values)"),
    ],
    cause.BAD_ZERO: [
        lambda: sales().map("item").reduce("a + ',' + b", zero=str),
        lambda: sold().reduce("a ^ b", zero=lambda: 5),
        lambda: sold().map("[_]").reduce("a + b", zero=lambda: [0]),
    ],
    cause.CHANGES_TYPE: [
        lambda: by_shop().group_by_key().reduce("a | {b}", zero=set),
        lambda: sold().reduce("(a[0] + b, a[1] + 1)", zero=lambda: (0, 0)),
        lambda: by_shop().reduce_by_key(into_list),
    ],
    cause.ORDER: [
        lambda: counts("item").aggregate(agg.last()),
        lambda: counts("item", "shop").distinct("key[0]"),
        lambda: counts("item", "shop").map("{key[1]: value}").reduce("a | b"),
    ],
    cause.BOUNDARIES: [
        lambda: sold().map_partitions(itertools.accumulate),
        lambda: sold().map_partitions("[x - min(_) for x in _]"),
        lambda: sold().map_partitions("sorted(set(_))").aggregate(agg.count()),
    ],
    cause.STATE: [
        lambda: sold().map(Till.numbered),
        lambda: sold().filter(is_new),
        lambda: by_shop().group_by_key().aggregate(OneList()),
        lambda: sold().map(moving_mean),
        lambda: sold().map(lambda value: VOCABULARY.setdefault(value, len(VOCABULARY))),
        lambda: sold().map(defaultdict(iter(range(10**9)).__next__).__getitem__),
    ],
    cause.CHANCE: [
        lambda: sold().map(lambda _: pd.Timestamp.now()),
        lambda: sold().map(lambda value: (value, time.strftime("%H:%M:%S"))),
        lambda: sold().map(lambda value: value + np.random.default_rng().normal()),
    ],
    cause.MUTATION: [
        lambda: (
            by_shop()
            .join_by_key(shops(), strategy="broadcast")
            .map(lambda pair: len(operator.iadd(pair[1][1], [1])))  # a change that no code shows
        ),
    ],
}

LAWFUL = [
    lambda: sold().reduce(math.gcd),
    lambda: sold().reduce(math.hypot),
    lambda: sales().map("price").reduce(np.logaddexp),
    lambda: sold().map(lambda x: np.array([[1, x], [x % 3, 1]])).reduce(lambda a, b: a @ b % 97),
    lambda: sales().map("price / 4000").reduce("a * b"),
    lambda: by_shop().reduce_by_key("b"),
    lambda: sold().map("_ if _ > 8 else None").reduce("a or b"),
    lambda: sales().group_by("shop").reduce(lambda a, b: a if a["sold"] >= b["sold"] else b),
    lambda: sales().map("Counter(item)").reduce(updated),
    lambda: sold().map("[_]").reduce("sorted(a + b)[-3:]"),
    lambda: sold().reduce(min, zero=lambda: math.inf),
    lambda: sold().reduce("b if a is None else a if b is None else max(a, b)", zero=lambda: None),
    lambda: sales().map("(day, sold > 3)").reduce_by_key("a + b"),
    lambda: sales().map("complex(price, sold)").reduce("a + b"),
    lambda: sold().map(lambda value: random.Random(value).random()),
    lambda: sold().map(lambda value: time.strftime("%H:%M:%S", time.gmtime(value))),
    lambda: sold().map(lambda value: value + Till.receipts + len(Till.seen)),
    lambda: sold().map_partitions(lambda part: heapq.nlargest(3, part)).sort_by("-_").limit(3),
    lambda: sold().map_partitions("sorted(set(_))").distinct(),
    lambda: sold().map_partitions("[max(_)]").reduce(max),
    lambda: counts("day", "shop").sort_by("value").limit(7).group_by("key[1]").count(),
    lambda: counts("day", "shop").aggregate(agg.top_k("key", k=4, by="value")),
    lambda: counts("day").limit(10).aggregate(agg.count()),
    lambda: counts("day").sample(0.4, seed=2),
    lambda: counts("item").map("{key: value}").reduce("a | b"),
    lambda: sales().group_by("day", value="0.1 * sold").reduce("a + b").filter("value >= 2.5"),
    lambda: sales().flat_map("set(item)").group_by().count(),
]


@pytest.mark.parametrize(
    ("expected", "build"), [(name, build) for name, builds in FAULTY.items() for build in builds]
)
def test_a_faulty_chain_is_caught_and_leaves_no_state_behind(expected, build):
    seen = Till.seen
    found = build().compare()
    assert (found.ok, found.cause) == (False, expected), found
    assert 1 <= len(found.counterexample) <= 5
    assert (Till.receipts, Till.seen, OneList.values, VOCABULARY) == (0, set(), [], {})
    assert Till.seen is seen


@pytest.mark.parametrize("build", LAWFUL)
def test_a_lawful_chain_is_not_accused(build):
    found = build().compare()
    assert (found.ok, found.cause) == (True, None), found


def test_a_comparison_can_be_profiled():
    with cProfile.Profile():
        before = sys.getprofile()
        assert sold().map(lambda value: value + 1).compare().ok
        assert sys.getprofile() is before


def test_a_frame_may_be_expected_as_a_dict_of_rows_or_of_columns():
    totals = sales().group_by("shop").aggregate(n=agg.count(), top=agg.max("price"))
    mine = FRAME.groupby("shop").agg(top=("price", "max"), n=("price", "size"))
    assert totals.compare(expected=mine.to_dict("index")).ok
    assert totals.compare(expected=mine.reset_index().to_dict("list")).ok
    assert not totals.compare(expected=(mine + 1).to_dict("index")).ok


def test_fields_of_other_names_are_named():
    totals = sales().group_by("shop").aggregate(total=agg.sum("sold"))
    found = totals.compare(expected=FRAME.groupby("shop", as_index=False)["sold"].sum())
    assert found.notes[:2] == [
        "Only the answer has the field 'total'.",
        "Only the expected result has the field 'sold'.",
    ]


def test_wide_records_are_shown_by_the_fields_that_differ():
    wide = {f"field {i}": i for i in range(30)}
    found = wb.from_records([wide | {"z": 1}]).compare(expected=[wide | {"z": 2}])
    assert "{'field 0': 0, 'field 1': 1, 'z': 2}" in repr(found)
    changed = wb.from_records([wide]).map(lambda record: record.update(z=1) or 0).compare()
    assert changed.calculation.endswith("afterwards it is {'z': 1, …}")


def test_only_a_chain_can_be_asserted_the_same():
    with pytest.raises(wb.WorkbenchError, match="Expected a Pipe"):
        wb.testing.assert_same([1])


def test_luck_is_found_where_one_record_in_thousands_breaks_the_law():
    records = wb.from_records([*[1] * 3001, 0, *[1] * 3000], partitions=1)
    found = records.reduce(lambda a, b: a + b if b else a * 2).compare()
    assert (found.ok, found.lucky, found.cause) == (False, True, cause.NOT_ASSOCIATIVE)
    assert 0 in found.counterexample and len(found.counterexample) <= 5


def test_subtracting_zeros_is_not_called_associative():
    found = wb.from_records([5, 0, 0, 0], partitions=2).reduce("a - b").compare()
    assert (found.ok, found.lucky, found.cause) == (True, True, cause.NOT_ASSOCIATIVE)


@pytest.mark.parametrize("partitions", [1, 3])
def test_an_unlawful_merge_in_a_window_is_named(partitions):
    class KeepsTheLater(agg.Aggregator):
        def zero(self):
            return 0

        def add(self, state, value):
            return state + value

        def merge(self, left, right):
            return right or left

    days = wb.from_records([{"v": v} for v in range(1, 31)]).sort_by("v", partitions=partitions)
    comparison = days.assign(total=agg.cumulative(KeepsTheLater("v"))).compare()
    assert not comparison.ok
    assert comparison.cause == cause.NOT_ASSOCIATIVE

"""No lawful chain is accused."""

import functools
import heapq
import math
import operator
import random
import re
import time
from collections import Counter, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import workbench as wb
from workbench import agg

NAN = float("nan")
DRAW = random.Random(7)
FLOATS = [DRAW.gauss(0, 1000) for _ in range(600)]
CANCELLING = FLOATS + [-value for value in reversed(FLOATS)]
WORDS = [f"w{int(DRAW.paretovariate(0.6)) % 90}" for _ in range(500)]
ROWS = [{"k": i % 9, "id": i, "x": x, "tier": i % 4} for i, x in enumerate(FLOATS)]
MEMO = {}
CALLS = []

Point = namedtuple("Point", "x y")


class Box:
    """No ==, no order."""

    def __init__(self, value):
        self.value = value

    @functools.cached_property
    def double(self):
        return 2 * self.value


class Tag:
    """Equal by name, whatever else it holds."""

    def __init__(self, name):
        self.name, self.made = name, time.perf_counter_ns()

    def __eq__(self, other):
        return self.name == other.name


@dataclass
class Total:
    count: int
    amount: float


def source(records, partitions=5):
    return wb.from_records(records, partitions=partitions)


def counts():
    return source(WORDS).group_by(partitions=3).count()


def many():
    return source([{"k": i % 2, "v": (i * 7919) % 10007} for i in range(12_000)])


def memoised(word):
    if word not in MEMO:
        MEMO[word] = word.upper()
    return MEMO[word]


def logged(value):
    CALLS.append(time.time())
    return value


def extended(a, b):
    a.extend(b)
    return a


def sorted_in_place(values):
    values.sort()
    return values[len(values) // 2]


def spread_rank(ranks):
    shares = ranks.flat_map("[((key * 3 + 1) % 20, value * 0.3), ((key + 7) % 20, value * 0.7)]")
    return shares.reduce_by_key("a + b")


EXACT = {
    "word count": counts,
    "word count by pairs": lambda: source(WORDS).map("(_, 1)").reduce_by_key(operator.add),
    "top ten with ties": lambda: counts().sort_by("value", descending=True).limit(10),
    "ties throughout a sort": lambda: counts().sort_by("value"),
    "ties, then more steps": lambda: (
        counts().sort_by("value").map("key").limit(7).reduce("a + ' ' + b")
    ),
    "ties in top_k": lambda: counts().aggregate(agg.top_k("key", k=20, by="-value")),
    "ties in min_by": lambda: counts().aggregate(n=agg.count(), w=agg.min_by("key", by="value")),
    "ties in a group's limit": lambda: counts().group_by("len(key)").sorted_by("value").limit(3),
    "ties in a sorted group": lambda: counts().group_by("len(key)").sorted_by("value").to_list(),
    "a limit of the input": lambda: source(WORDS).filter("len(_) > 2").limit(9),
    "a limit before a bad record": lambda: source([3, 2, 1, 0], 1).map("6 // _").limit(2),
    "the count of a limit": lambda: counts().limit(4).aggregate(agg.count()),
    "concatenation": lambda: source(WORDS).reduce("a + b"),
    "first and last": lambda: source(ROWS).group_by("k").aggregate(a=agg.first(), z=agg.last()),
    "matrix products": lambda: source(
        [np.array([[1, i % 3], [i % 2, 1]]) for i in range(12)]
    ).reduce(operator.matmul),
    "a list extended in place": lambda: source(WORDS).map("[_]").reduce(extended, zero=list),
    "records extended in place": lambda: source(WORDS).map("(len(_), [_])").reduce_by_key(extended),
    "a group sorted in place": lambda: (
        source(ROWS).group_by("k", value="x").map_groups(sorted_in_place)
    ),
    "max from zero": lambda: source([-3, -1, -7, -2]).reduce(max, zero=int),
    "sets": lambda: source(WORDS).map("(len(_), {_})").reduce_by_key(operator.or_),
    "a loop over a set": lambda: source(WORDS).flat_map(set).group_by().count().sort_by("value"),
    "counters": lambda: source(WORDS).map(Counter).reduce(operator.add),
    "the largest three": lambda: (
        source(FLOATS).map("[_]").reduce(lambda a, b: heapq.nlargest(3, a + b))
    ),
    "objects without ==": lambda: (
        source(range(20)).map(Box).reduce(lambda a, b: Box(a.value + b.value))
    ),
    "a cached property": lambda: source([Box(i) for i in range(9)]).map(lambda box: box.double),
    "objects with their own ==": lambda: source(WORDS[:30]).map(Tag),
    "unsortable records": lambda: source([{"a": [1]}, None, 3, "x", {1}, (2, {}), Point(1, NAN)]),
    "NaN and mixed keys": lambda: (
        source([NAN, 1, 1.0, True, None, float("nan")]).group_by().count()
    ),
    "a sum that is NaN": lambda: source([1.0, NAN, 2.0, math.inf]).reduce("a + b"),
    "fractions and decimals": lambda: source(
        [(Fraction(1, i), Decimal(i) / 4) for i in range(1, 30)]
    ).reduce("(a[0] + b[0], a[1] + b[1])"),
    "a seeded sample": lambda: source(ROWS).sample(0.3, seed=4),
    "a seeded sample of groups": lambda: counts().sample(0.5, seed=1),
    "a generator seeded by the record": lambda: source(WORDS).map(
        lambda w: random.Random(w).random()
    ),
    "a memo": lambda: source(WORDS).map(memoised),
    "a log of the time": lambda: source(WORDS).map(logged),
    "a match as a condition": lambda: source(WORDS).filter(re.compile("1").search),
    "counts by partition": lambda: (
        source(WORDS)
        .map_partitions(lambda part: Counter(part).items())
        .reduce_by_key("a + b")
        .sort_by("value")
        .limit(5)
    ),
    "a Hadoop combiner": lambda: (
        wb.map_reduce(source(WORDS), "[(_, 1)]", "sum(values)", combiner="sum(values)")
        .sort_by("value")
        .limit(4)
    ),
    "a map by partition": lambda: source(WORDS).map_partitions(lambda part: (w * 2 for w in part)),
    "subtraction without a combiner": lambda: (
        source(range(30)).group_by("_ % 3", combine=False).reduce("a - b")
    ),
    "a join": lambda: source(ROWS).join(source([{"k": 1, "n": "x"}, {"k": 99}]), "k", how="outer"),
    "distinct": lambda: source(ROWS).distinct("tier"),
    "no records": lambda: source([]).reduce("a - b"),
}

ROUNDED = {
    "a sum of floats": lambda: source(FLOATS).reduce("a + b"),
    "a sum that cancels": lambda: source(CANCELLING).reduce(lambda a, b: a + b),
    "a long sum that cancels": lambda: source([0.1] * 20_000 + [-0.2] * 10_000).reduce("a + b"),
    "what follows from cancelling": lambda: (
        source(CANCELLING).reduce("a + b").map("(_ > 0, str(_))")
    ),
    "sums as text, sorted": lambda: (
        source(ROWS).group_by("k", value="x").reduce("a + b").map_values(repr).sort_by("value")
    ),
    "sums as keys": lambda: (
        source([(i % 5, x) for x in FLOATS[:50] for i in range(5)], 7)
        .reduce_by_key("a + b")
        .group_by("value")
        .count()
    ),
    "floats in dataclasses": lambda: (
        source(CANCELLING)
        .map(lambda x: Total(1, x))
        .reduce(lambda a, b: Total(a.count + b.count, a.amount + b.amount))
    ),
    "floats in arrays": lambda: source(CANCELLING).map(lambda x: np.array([x, 1])).reduce("a + b"),
    "decimals that do not end": lambda: (
        source(range(40)).map(lambda i: Decimal(i) / 7).reduce("a + b")
    ),
    "32-bit floats": lambda: source(FLOATS).map(np.float32).reduce("a + b"),
    "the variance of large numbers": lambda: source([1e9 + x / 1e4 for x in FLOATS]).aggregate(
        agg.var()
    ),
    "sums by partition": lambda: source(FLOATS).map_partitions("[sum(_)]").reduce("a + b"),
    "a share of the total": lambda: source(ROWS).group_by("k").assign(total=agg.mean("x")),
    "a loop": lambda: (
        wb.iterate(source([(i, 1 / 3) for i in range(20)]), spread_rank, times=3)
        .sort_by("value")
        .limit(4)
    ),
}

SKETCHED = {
    "a quantile": lambda: many().aggregate(agg.approx_quantile("v", q=0.3)),
    "sketches in dicts, then more steps": lambda: (
        many()
        .group_by("k")
        .aggregate(n=agg.count(), q=agg.approx_quantile("v", q=0.9), d=agg.approx_distinct("v"))
        .assign(text="f'{q:.3f} of {d}'")
        .sort_by("q")
        .limit(1)
    ),
    "heavy hitters": lambda: many().aggregate(agg.heavy_hitters("v", k=3)).flat_map("_"),
    "count-min and Bloom": lambda: many().aggregate(c=agg.count_min("v"), b=agg.bloom("v")),
}


def check(build, verdicts):
    found = build().compare()
    assert found.verdict in verdicts, found
    assert (found.ok, found.cause, found.step, found.lucky) == (True, None, None, False), found
    assert found.counterexample == []
    assert not MEMO and not CALLS


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_chain_is_identical(name):
    check(EXACT[name], {"identical"})


@pytest.mark.parametrize("name", ROUNDED)
def test_rounding_is_no_fault(name):
    check(ROUNDED[name], {"identical", "rounding"})


@pytest.mark.parametrize("name", SKETCHED)
def test_a_sketch_within_its_bound_is_no_fault(name):
    check(SKETCHED[name], {"identical", "approximate"})


def test_each_harmless_difference_has_its_own_verdict():
    assert wb.from_chunks([[0.1], [0.2, 0.3]]).reduce("a + b").compare().verdict == "rounding"
    assert SKETCHED["a quantile"]().compare().verdict == "approximate"


def test_reading_the_clock_to_no_effect_is_only_noted():
    (note,) = source(WORDS).map(logged).compare().notes
    assert "reads the clock" in note


def test_a_reducer_that_is_not_commutative_is_safe_here_but_not_on_spark():
    (note,) = source(["a", "b", "c"]).reduce("a + b").compare().notes
    assert "not commutative: f('a', 'b') = 'ab', but f('b', 'a') = 'ba'" in note
    assert "Spark" in note
    assert source([1, 2, 3]).reduce("a + b").compare().notes == []

"""Every aggregator's engine methods against its definition, at random cuts of random columns."""

import copy
import math
import operator
import pickle
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import workbench as wb
from workbench import agg
from workbench.agg.structural import FirstRecord, Head, InOrder, MapGroups, Reduce, Together
from workbench.batch import Groups, Numbers, Tuples, Values, concat
from workbench.batch.arrow import as_arrow, from_arrow
from workbench.expr.expression import Reducer, as_function
from workbench.expr.functions import RECORD, TupleOf

NUMBERS = {
    "small ints": lambda r: r.randint(-3, 3),
    "ints near 2**63": lambda r: r.choice([2**63 - 1, -(2**63), 2**62 + r.randint(0, 9), 1]),
    "ints past 2**63": lambda r: 2**70 + r.randint(0, 9),
    "bools": lambda r: r.random() < 0.5,
    "cents": lambda r: round(r.uniform(-100, 100), 2),
    "floats that cancel": lambda r: r.choice([1e16, -1e16, 1.0, 0.1, -0.1, 1e-20, 1e40, -1e40]),
    "floats far apart": lambda r: r.uniform(-1, 1) * 10.0 ** r.randint(-320, 90),
    "floats close together": lambda r: 1e15 + r.randint(0, 40) / 8,
    "zeros": lambda r: r.choice([0.0, -0.0]),
    "infinities": lambda r: r.choice([math.inf, -math.inf, 1.0, 2.0, 3.0, 4.0]),
    "ints and floats": lambda r: r.choice([1, 1.0, True, 2, 2.5]),
    "prices": lambda r: Decimal(r.randint(-300, 300)).scaleb(-2),
    "prices close together": lambda r: Decimal(10**15 + r.randint(0, 9)).scaleb(-2),
    "prices of 18 digits": lambda r: Decimal(
        r.choice([1, 1, -1]) * (10**18 - r.randint(1, 9))
    ).scaleb(-4),
    "prices of 24 digits": lambda r: Decimal(r.randint(-(10**24), 10**24)).scaleb(-18),
    "prices of two scales": lambda r: Decimal(r.randint(1, 9)).scaleb(-r.choice([1] * 9 + [2])),
}
AUTUMN = datetime(2024, 11, 3, 5, tzinfo=UTC)
TIMES = {
    "dates": lambda r: date(1969, 12, 29) + timedelta(r.randrange(6)),
    "moments": lambda r: datetime(2024, 1, 1) + timedelta(microseconds=r.randrange(99)),
    "zoned": lambda r: (AUTUMN + timedelta(minutes=20 * r.randrange(6))).astimezone(
        ZoneInfo("America/New_York")
    ),
    "durations": lambda r: timedelta(microseconds=r.choice([r.randint(-9, 9), 2**59])),
}
OTHERS = TIMES | {
    "text": lambda r: r.choice(["a", "b", "", "é"]),
    "tuples": lambda r: (r.randint(0, 2), r.choice([0.5, 0.1, None, float("nan")])),
}
X, Y = as_function("x"), as_function("y")

FOR_ANYTHING = [
    agg.count(),
    *(make("x") for make in (agg.count, agg.min, agg.max, agg.first, agg.last, agg.any, agg.all)),
    *(make("x") for make in (agg.to_list, agg.to_set, agg.count_distinct, agg.frequencies)),
    agg.approx_distinct("x"),
    agg.heavy_hitters("x", k=2),
    agg.min_by("y", by="x"),
    agg.max_by("y", by="x"),
    agg.top_k("y", k=2, by="x"),
    Head(2),
    Head(0),
    Head(2, (X,), (True,)),
    Head(None, (X, Y), (False, True)),
    InOrder(agg.to_list("y"), (X,), (True,)),
    FirstRecord(),
    MapGroups(RECORD),
    MapGroups(as_function(len)),
]
FOR_NUMBERS = [
    *(make("x") for make in (agg.sum, agg.mean, agg.var, agg.std, agg.median)),
    agg.sum(TupleOf((X, Y))),
    agg.quantile("x", q=[0, 0.3, 0.9, 1]),
    agg.approx_quantile("y", q=0.3),
    agg.correlation("x", "y"),
    agg.histogram("x", bins=[-2, 0, 0.5, 2]),
    Together({"n": agg.count(), "total": agg.sum("x"), "middle": agg.median("x")}),
]
ROUNDED = ("agg.var", "agg.std")


def in_some_layout(values, rng):
    kinds = set(map(type, values))
    if rng.random() < 0.3 or not values:
        return Values(values)
    if kinds == {tuple}:
        return Tuples(*(in_some_layout(list(part), rng) for part in zip(*values, strict=True)))
    if kinds == {bool}:
        return Numbers(np.array(values))
    array = None if kinds & {dict, list} else as_arrow(Values(values))
    if array is None:
        return Values(values)
    return from_arrow(array.dictionary_encode() if str in kinds and rng.random() < 0.5 else array)


def spelled(value):
    """Text that differs if a value, a type or an order does."""
    return repr(sorted(map(repr, value)) if isinstance(value, set) else value)


def by_definition(fold, values):
    state = fold.zero()
    for value in values:
        state = fold.add(state, value)
    return fold.present(state)


def every_way(fold, values, codes, count, rng):
    """The results by each route that the engine can take."""
    groups = Groups(codes, count)
    yield fold.finish_groups(in_some_layout(values, rng), groups).rows()
    yield [fold.present(fold.fold(group)) for group in groups.lists(Values(values))]
    cuts = [0, *sorted(rng.choices(range(len(values) + 1), k=2)), len(values)]
    parts = [
        fold.fold_groups(in_some_layout(values[a:b], rng), Groups(codes[a:b], count))
        for a, b in pairwise(cuts)
    ]
    backwards = np.arange(count)[::-1].copy()
    sent = [part.take(backwards) for part in parts]
    sent = [piece for part in sent for piece in (part.slice(0, 1), part.slice(1, count))]
    owners = Groups(np.tile(backwards, len(parts)), count)
    for layout in (concat, lambda batches: Values(concat(batches).rows())):
        merged = fold.merge_groups(layout(pickle.loads(pickle.dumps(sent))), owners)
        yield [fold.present(state) for state in merged.rows()]
        yield fold.present_groups(merged).rows()


def check(fold, draw, seed, holes=(None, math.nan)):
    rng = random.Random(seed)
    size, count = rng.choice([0, 1, 5, 12, 70]), rng.randint(1, 4)
    gaps = rng.choice([0, 0, 0.3]) if holes else 0
    records = [
        {"x": rng.choice(holes) if rng.random() < gaps else draw(rng), "y": rng.randint(0, 99)}
        for _ in range(size)
    ]
    values = [fold.input(record) for record in records]
    before = copy.deepcopy(values)
    codes = np.array([rng.randrange(count) for _ in records], np.intp)
    expected = [by_definition(fold, own) for own in Groups(codes, count).lists(Values(values))]
    for results in every_way(fold, values, codes, count, rng):
        if repr(fold).startswith(ROUNDED):
            near = [x and pytest.approx(x, rel=1e-11, abs=1e-150, nan_ok=True) for x in expected]
            assert results == near, values
            assert list(map(type, results)) == list(map(type, expected))
        elif isinstance(fold, type(agg.median())) or "middle" in getattr(fold, "parts", ()):
            assert spelled(results).replace("-0.0", "0.0") == spelled(expected).replace(
                "-0.0", "0.0"
            )
        else:
            assert list(map(spelled, results)) == list(map(spelled, expected)), values
    assert repr(values) == repr(before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fold", FOR_ANYTHING + FOR_NUMBERS, ids=repr)
def test_every_route_gives_what_the_definition_does(fold):
    for name, draw in (NUMBERS | OTHERS if fold in FOR_ANYTHING else NUMBERS).items():
        for seed in range(10):
            check(fold, draw, f"{name} {seed}")


@pytest.mark.parametrize("name", TIMES)
def test_arithmetic_on_times_gives_what_the_definition_does(name):
    folds = [agg.median("x"), agg.quantile("x", q=[0.3, 1])]
    for fold in [*folds, agg.sum("x"), agg.mean("x")] if name == "durations" else folds:
        for seed in range(10):
            check(fold, TIMES[name], seed)


@pytest.mark.parametrize("q", [0, 0.3, 0.5, 0.999, 1])
def test_quantiles_of_large_groups(q):
    rng = np.random.default_rng(0)
    values, groups = Numbers(rng.integers(0, 500, 900)), Groups(rng.integers(0, 3, 900), 3)
    fold = agg.quantile(q=q)
    expected = [by_definition(fold, own) for own in groups.lists(values)]
    assert fold.finish_groups(values, groups).rows() == expected


@pytest.mark.parametrize("count", [1, 3, 9000])
def test_long_sums_of_floats_round_once(count):
    rng = np.random.default_rng(count)
    values = rng.uniform(-1, 1, 70_000).round(6) * 10.0 ** np.sort(rng.integers(-20, 20, 70_000))
    groups = Groups(np.arange(70_000) % count, count)
    totals = agg.sum().finish_groups(Numbers(values), groups).rows()
    assert totals == list(map(math.fsum, groups.lists(Numbers(values))))


def test_an_error_shows_a_group_without_its_sort_keys():
    groups = wb.from_records([50, 0], partitions=1).group_by("1").sorted_by("_")
    with pytest.raises(wb.WorkbenchError, match=r"\(1, \[50, 0\]\)"):
        groups.map_groups("1 / _[0]").collect()


def test_a_sum_of_decimals_keeps_every_digit():
    prices = [Decimal("9" * 20 + "." + "0" * 17 + "1"), Decimal("-0." + "0" * 17 + "3")] * 5
    one = Groups(np.zeros(10, np.intp), 1)
    for column in (Values(prices), from_arrow(as_arrow(Values(prices)))):
        [total] = agg.sum().finish_groups(column, one).rows()
        assert str(total) == "499999999999999999994.999999999999999990"


@pytest.mark.parametrize("zero", [None, int])
@pytest.mark.parametrize("reducer", ["a + b", operator.add, "a + b + 0"])
@pytest.mark.parametrize("kind", ["small ints", "ints near 2**63", "bools", "zeros", "prices"])
def test_reducing_by_addition_gives_what_python_does(kind, reducer, zero):
    fold = Reduce(Reducer(reducer), zero)
    fold.input = X
    for seed in range(10):
        check(fold, NUMBERS[kind], seed, holes=())


@pytest.mark.parametrize("reducer", [max, "min(a, b)"])
@pytest.mark.parametrize("kind", ["bools", "zeros", "prices", *TIMES])
def test_reducing_to_an_extreme_gives_what_python_does(kind, reducer):
    fold = Reduce(Reducer(reducer), None)
    fold.input = X
    for seed in range(10):
        check(fold, (NUMBERS | TIMES)[kind], seed, holes=())

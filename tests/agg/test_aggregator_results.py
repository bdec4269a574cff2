"""What each aggregator gives, through the public API."""

import math
import statistics
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

import workbench as wb
from workbench import agg

NAN = float("nan")
Point = namedtuple("Point", "x y")


def result(aggregator, values, partitions=3):
    return wb.from_records(values, partitions=partitions).aggregate(aggregator).item()


@pytest.mark.parametrize(
    ("aggregator", "expected", "on_nothing"),
    [
        (agg.count("_"), 4, 0),
        (agg.sum(), 12, 0),
        (agg.mean(), 3.0, None),
        (agg.var(), pytest.approx(14 / 3), None),
        (agg.std(), pytest.approx(math.sqrt(14 / 3)), None),
        (agg.correlation("_", "_"), 1.0, None),
        (agg.min(), 1, None),
        (agg.max(), 6, None),
        (agg.min_by(by=lambda n: n and n % 3), 3, None),
        (agg.max_by(by=lambda n: n and n % 2), 3, None),
        (agg.first(), 3, None),
        (agg.last(), 2, None),
        (agg.any(), True, False),
        (agg.all(), True, True),
        (agg.top_k(k=3), [6, 3, 2], []),
        (agg.histogram(bins=[2, 3, 6]), [1, 2], [0, 0]),
        (agg.frequencies(), {3: 1, 1: 1, 6: 1, 2: 1}, {}),
        (agg.to_list(), [3, 1, 6, 2], []),
        (agg.to_set(), {1, 2, 3, 6}, set()),
        (agg.concat(sep="-"), "3-1-6-2", ""),
        (agg.median(), 2.5, None),
        (agg.quantile(q=[0.25, 1]), [1.75, 6.0], None),
        (agg.count_distinct(), 4, 0),
        (agg.approx_distinct(), 4, 0),
        (agg.approx_quantile(q=0.25), 1.75, None),
        (agg.monoid(lambda: 1, "a * b"), 36, 1),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_missing_values_are_skipped_and_no_values_have_an_answer(aggregator, expected, on_nothing):
    values = [None, 3, NAN, 1, 6, 2, None]
    assert result(aggregator, values) == expected
    assert repr(result(aggregator, [])) == repr(result(aggregator, [None, NAN])) == repr(on_nothing)
    pairs = wb.from_records([("some", value) for value in values] + [("none", None)], partitions=3)
    for combine in (True, False):
        by_key = pairs.group_by_key(combine=combine).aggregate(aggregator)
        assert dict(by_key.collect()) == {"some": expected, "none": on_nothing}


@pytest.mark.parametrize("partitions", [1, 2, 5])
@pytest.mark.parametrize(
    ("aggregator", "values", "expected"),
    [
        (agg.count(), [None, NAN, 0], 3),
        (agg.sum(), [1e100, 1.0, 1e50, -1e100, -1e50], 1.0),
        (agg.sum(), [0.1] * 10, 1.0),
        (agg.sum(), [1e308, 1e308, -1e308], 1e308),
        (agg.sum(), [2**62] * 4 + [1], 2**64 + 1),
        (agg.sum(), [np.int8(100)] * 3, 300),
        (agg.sum(), [Decimal("0.10")] * 3, Decimal("0.30")),
        (agg.sum(), [Point(1, None), Point(2, 0.5)], Point(3, 0.5)),
        (agg.sum(), [{"a": 1}, {"b": (1, 2)}, {"a": -1}], {"a": 0, "b": (1, 2)}),
        (agg.sum(), [Counter(a=1), Counter(a=-1)], Counter(a=0)),
        (agg.sum(), [np.array([1, 2]), np.array([3, 4])], np.array([4, 6])),
        (agg.mean(), [1e308, 1e308], 1e308),
        (agg.mean("_ > 1"), [1, 2, 3, 4], 0.75),
        (agg.mean(), [timedelta(1), timedelta(2)], timedelta(1.5)),
        (agg.std(), [0.1] * 3, 0.0),
        (agg.var(), [2**70, 2**70 + 2], 2.0),
        (agg.var(), [5], None),
        (agg.correlation("_", "_ * _"), [-0.3, -0.1, 0.1, 0.3], 0.0),
        (agg.correlation("_", "1"), [1, 2], None),
        (agg.max(), [1, 2.0, 2], 2.0),
        (agg.max(), [(None, 9), (1, NAN), (1, 0)], (1, 0)),
        (agg.median(), [datetime(2024, 1, 1), datetime(2024, 1, 3)], datetime(2024, 1, 2)),
        (agg.median(), [Decimal(1), Decimal(2)], Decimal("1.5")),
        (agg.median(), [1.0, math.inf, math.inf, math.inf], math.inf),
        (agg.count_distinct(), [{"a": [1]}, {"a": [1.0]}, (1, NAN), (1, float("nan"))], 2),
        (agg.frequencies(), ["a", (1, NAN), (1, float("nan"))], {(1, NAN): 2, "a": 1}),
        (agg.concat(), [[1], [], [2, 3]], [1, 2, 3]),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_awkward_values(aggregator, values, expected, partitions):
    assert repr(result(aggregator, values, partitions)) == repr(expected)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("offset", [1e9, 1e15, 10**30])
def test_variance_loses_nothing_to_an_offset(offset, partitions):
    assert result(agg.var(), [offset + n for n in (4, 7, 13, 16)], partitions) == pytest.approx(30)


def test_correlation_agrees_with_the_standard_library():
    xs, ys = np.random.default_rng(0).normal(size=(2, 200)).tolist()
    pairs = list(zip(xs, ys, strict=True))
    expected = statistics.correlation(xs, ys)
    assert result(agg.correlation("key", "value"), pairs) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("aggregator", "values", "message"),
    [
        (agg.sum(), [1, "2"], r"'2' is a str, not a number.*number\("),
        (agg.sum(), [datetime(2024, 1, 1)], "datetime, not a number"),
        (agg.sum(), [{1}], "set, not a number"),
        (agg.sum(), [(1, 2), (1, 2, 3)], "differ in shape"),
        (agg.mean(), [{"price": 1}], "Name the field"),
        (agg.var(), [1, "2"], "not a number"),
        (agg.median(), ["a"], "not a number"),
        (agg.to_set(), [[1]], r"list cannot be a key.*tuple\("),
        (agg.approx_quantile(), [math.inf], "agg.quantile"),
        (agg.monoid(list, lambda a, b: a.extend(b)), [[1]], "must return the state"),
    ],
    ids=lambda given: repr(given)[:30],
)
def test_a_value_that_does_not_fit_is_named(aggregator, values, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        result(aggregator, values, partitions=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: agg.quantile(q=90), "from 0 to 1"),
        (lambda: agg.histogram(bins=10), "rising edges"),
        (lambda: agg.histogram(bins=[2, 1]), "rising edges"),
        (lambda: agg.top_k(k=-1), "whole number"),
        (lambda: agg.concat(sep=1), "must be text"),
        (lambda: agg.sum(3), "function or an expression"),
        (lambda: agg.bloom(error=0), "error must be from"),
        (lambda: agg.monoid([], "a + b"), "fresh state"),
        (lambda: agg.Aggregator(zero=list), "needs add= and merge="),
        (lambda: type("Half", (agg.Aggregator,), {"zero": list})(), "must define add and merge"),
    ],
)
def test_a_bad_argument_is_refused_at_once(make, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        make()


def test_your_own_aggregator_in_each_form():
    class Collect(agg.Aggregator):
        def zero(self):
            return []

        def add(self, state, value):
            state.append(value)
            return state

        @staticmethod
        def merge(left, right):
            return left + right

    @dataclass
    class Scaled(Collect):
        factor: int

        def present(self, state):
            return [self.factor * value for value in state]

    assembled = agg.Aggregator("_", zero=list, add="[*a, b]", merge="a + b", present=tuple)
    pairs = wb.from_records([("a", 1), ("b", 2), ("a", None), ("a", 3)], partitions=2)
    results = pairs.group_by_key().aggregate(
        own=Collect("_ and -_"), scaled=Scaled(10), assembled=assembled
    )
    assert results.sort_by("key").collect() == [
        {"key": "a", "own": [-1, -3], "scaled": [10, 30], "assembled": (1, 3)},
        {"key": "b", "own": [-2], "scaled": [20], "assembled": (2,)},
    ]
    assert isinstance(assembled, agg.Aggregator)
    assert repr(assembled).startswith("agg.Aggregator('_', zero=list")


def test_stop_iteration_in_a_reducer_is_an_error():
    with pytest.raises(wb.WorkbenchError, match="StopIteration"):
        wb.from_records(range(20)).group_by("_ % 2").reduce(lambda a, b: next(iter(()))).collect()

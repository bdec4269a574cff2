import operator
import random

import pandas as pd
import pytest

import workbench as wb
from workbench import agg


@pytest.mark.parametrize(
    ("given", "samples"),
    [
        (operator.add, [0.1, 0.2, 0.3, -0.6, 1e9]),
        (max, range(9)),
        ("a | b", [{1}, {2, 3}, set()]),
        (agg.mean("v"), [{"v": 1}, {"v": None}, {"v": 2.5}]),
        (agg.var(), [1e9 + 4, 1e9 + 7, 1e9 + 13]),
        (agg.approx_quantile(q=0.5), range(5000)),
        (agg.monoid(lambda: 1, "a * b"), [2, None, 3, 4]),
    ],
)
def test_lawful_ones_pass(given, samples):
    laws = wb.check_laws(given, samples)
    assert (laws.ok, laws.associative, laws.commutative) == (True, True, True), laws


@pytest.mark.parametrize(
    ("given", "zero", "samples", "cause"),
    [
        (operator.sub, None, [8, 5, 2], "not associative"),
        (operator.sub, None, [5, 0, 0], "not associative"),
        ("(a + b) / 2", None, [1, 3], "not associative"),
        (max, int, [-1, -2], "a zero that is no identity"),
        (agg.monoid(lambda: 1, "a + b"), None, [1, 2], "a zero that is no identity"),
        ("a + len(b)", int, ["a", "bb"], "a combiner that changes the type"),
        (lambda a, b: a + b + random.random(), None, [1, 2], "randomness or the clock"),
        (lambda record: record.pop(), None, [[1, 2]], "a function that changes its input"),
    ],
)
def test_a_broken_law_is_named(given, zero, samples, cause):
    laws = wb.check_laws(given, samples, zero=zero)
    assert (laws.ok, bool(laws), laws.cause) == (False, False, cause)
    assert 1 <= len(laws.counterexample) <= 5
    assert all(record in samples for record in laws.counterexample)


def test_concatenation_is_safe_here_but_not_on_spark():
    laws = wb.check_laws(operator.add, ["<b>", "c", "d"])
    assert (laws.ok, laws.associative, laws.commutative) == (True, True, False)
    assert "unsafe on Spark or Hadoop" in laws.summary
    assert "<b>" not in laws._repr_html_()


def test_the_samples_stay_as_they_were():
    samples = [[1], [2], [3]]
    prepend = wb.check_laws(lambda a, b: b.__setitem__(slice(0), a) or b, samples)
    assert prepend.ok  # a reducer gets values of its own
    assert samples == [[1], [2], [3]]


@pytest.mark.parametrize(
    "arguments", [("a + b", []), ("a + b", "abc"), ("a + b", 3), (3, [1]), ("a + b", [1, "x"])]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(wb.WorkbenchError):
        wb.check_laws(*arguments)


def test_a_frame_gives_its_rows_as_samples():
    frame = pd.DataFrame({"v": [8, 5, 2]})
    found = wb.check_laws(lambda a, b: {"v": a["v"] - b["v"]}, frame)
    assert found.counterexample == [{"v": 8}, {"v": 5}, {"v": 2}]


def test_a_reducer_that_cannot_take_its_own_result_changes_the_type():
    found = wb.check_laws("len(a) + len(b)", ["a", "bb", "c"])
    assert (found.cause, found.notes) == ("a combiner that changes the type", [])
    assert found.calculation.startswith("f('a', 'bb') = 3, but f(f('a', 'bb'), 'c') raises")
    assert wb.check_laws("a + len(b)", ["a", "bb"], zero=int).notes == []


def test_an_aggregators_class_is_refused():
    with pytest.raises(wb.WorkbenchError, match="not its class"):
        wb.check_laws(agg.Aggregator, [1, 2])

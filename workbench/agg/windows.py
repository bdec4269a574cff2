"""The window functions, by the names that users call. They go in `assign`, after a sort."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from workbench.agg import scans
from workbench.agg.base import Given
from workbench.core.arguments import whole_number
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr.expression import as_function
from workbench.expr.times import Span
from workbench.plan.aggregator import Fold
from workbench.plan.scan import Scan


@step("agg")
def row_number() -> Scan:
    """The record's place in the order, from 1. Ties keep the order of the input.

    >>> wb.from_records([{"x": 5}, {"x": 5}]).sort_by("x").assign(n=agg.row_number()).collect()
    [{'x': 5, 'n': 1}, {'x': 5, 'n': 2}]
    """
    return scans.RowNumber()


@step("agg")
def rank() -> Scan:
    """One more than the number of records that sort before it, so ties share a rank.

    >>> scores = wb.from_records([{"x": 5}, {"x": 5}, {"x": 7}]).sort_by("x")
    >>> scores.assign(r=agg.rank()).map("r").collect()
    [1, 1, 3]
    """
    return scans.Rank(dense=False)


@step("agg")
def dense_rank() -> Scan:
    """As `rank`, with no gap after a tie.

    >>> scores = wb.from_records([{"x": 5}, {"x": 5}, {"x": 7}]).sort_by("x")
    >>> scores.assign(r=agg.dense_rank()).map("r").collect()
    [1, 1, 2]
    """
    return scans.Rank(dense=True)


@step("agg")
def lag(of: Given, n: int = 1) -> Scan:
    """The value `n` records earlier; `None` where there is no such record.

    >>> wb.from_records([{"x": 5}, {"x": 7}]).sort_by("x").assign(was=agg.lag("x")).collect()
    [{'x': 5, 'was': None}, {'x': 7, 'was': 5}]

    Holds `n` values.
    """
    return scans.Lag(as_function(of), whole_number("n", n))


@step("agg")
def lead(of: Given, n: int = 1) -> Scan:
    """The value `n` records later; `None` where there is no such record.

    >>> wb.from_records([{"x": 5}, {"x": 7}]).sort_by("x").assign(next=agg.lead("x")).collect()
    [{'x': 5, 'next': 7}, {'x': 7, 'next': None}]

    Holds `n` records.
    """
    return scans.Lead(as_function(of), whole_number("n", n))


@step("agg")
def cumulative(aggregator: Fold) -> Scan:
    """An aggregate of the records up to and including this one.

    >>> days = wb.from_records([{"x": 5}, {"x": 7}]).sort_by("x")
    >>> days.assign(total=agg.cumulative(agg.sum("x"))).map("total").collect()
    [5, 12]

    Holds one state of the aggregator.
    """
    return scans.Cumulative(_aggregator(aggregator))


@step("agg")
def rolling(aggregator: Fold, size: int | str | timedelta) -> Scan:
    """An aggregate of the last `size` records, or of those in a span such as "7d" up to this one.

    >>> days = wb.from_records([{"x": 1}, {"x": 2}, {"x": 4}]).sort_by("x")
    >>> days.assign(mean=agg.rolling(agg.mean("x"), size=2)).map("mean").collect()
    [1.0, 1.5, 3.0]

    Holds one window's values.
    """
    if not isinstance(size, str | timedelta):
        return scans.Rolling(_aggregator(aggregator), whole_number("size", size, 1))
    span = Span.of(size)
    if span.months:
        raise UsageError(f"months differ in length. Write days, as in '{30 * span.months}d'.")
    return scans.RollingSpan(_aggregator(aggregator), span.length)


def _aggregator(given: Any) -> Fold:
    if not isinstance(given, Fold):
        raise UsageError(f"Expected an aggregator such as agg.sum('x'), not {brief(given)}.")
    return given

"""Variance and correlation, computed so that a large offset costs no accuracy."""

from __future__ import annotations

import math
from fractions import Fraction
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from workbench.agg.base import (
    EXACT_IN_FLOAT,
    Builtin,
    as_array,
    complete_pairs,
    magnitude,
    real,
    spread,
    without_missing,
)
from workbench.batch import Batch, Groups, Numbers, Tuples, Values
from workbench.core.missing import is_missing
from workbench.expr.functions import Function, TupleOf

Moments: TypeAlias = tuple[int, float, float, float]


class Variance(Builtin):
    """The sample variance or its root, by the pairwise update of Chan, Golub and LeVeque.

    The state is `(count, origin, mean - origin, sum of squared deviations)`. The origin is the
    first value: measured from there, the mean keeps the digits in which close values differ.
    """

    def __init__(self, input: Function, root: bool) -> None:
        self.input, self.root = input, root

    def zero(self) -> Moments:
        return 0, 0.0, 0.0, 0.0

    def add(self, state: Moments, value: Any) -> Moments:
        if is_missing(value):
            return state
        value = real(value)
        origin = float(value)
        rest = 0.0 if origin == value else float(Fraction(value) - Fraction(origin))
        return self.merge(state, (1, origin, rest, 0.0))

    def merge(self, left: Moments, right: Moments) -> Moments:
        if not left[0] or not right[0]:
            return left if left[0] else right
        count, origin, mean, squares = left
        more, other_origin, other_mean, other_squares = right
        gap = (other_origin - origin) + (other_mean - mean)
        share = more / (count + more)
        squares += other_squares + gap * gap * count * share
        return count + more, origin, mean + gap * share, squares

    def present(self, state: Moments) -> float | None:
        count, _, mean, squares = state
        if count < 2:
            return None
        variance = squares / (count - 1) if math.isfinite(mean) else math.nan
        return math.sqrt(variance) if self.root else variance

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        array = as_array(values)
        if array is None or magnitude(array) > (
            EXACT_IN_FLOAT if array.dtype.kind == "i" else 1e99
        ):
            return super().fold_groups(values, groups)
        return _pooled(groups, 1, array.astype(np.float64, copy=False), 0.0, 0.0)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        arrays: list[Any] = [part.numbers() for part in Tuples.parts_of(states, 4)]
        if not all(magnitude(array) < 1e250 for array in arrays):
            return super().merge_groups(states, groups)
        used = arrays[0] > 0
        return _pooled(groups.keep(used), *(array[used] for array in arrays))

    def present_groups(self, states: Batch) -> Batch:
        arrays: list[Any] = [part.numbers() for part in Tuples.parts_of(states, 4)]
        counts, _, means, squares = arrays
        used = counts > 1
        variances = np.where(np.isfinite(means), squares, np.nan)[used] / (counts[used] - 1)
        return spread(Numbers(np.sqrt(variances) if self.root else variances), used)


@np.errstate(over="ignore")
def _pooled(groups: Groups, counts: Any, origins: Any, means: Any, squares: Any) -> Batch:
    """The state of each group, from the columns of states that each have values."""
    codes = groups.codes

    def total(weights: Any) -> Any:
        return np.bincount(codes, weights, groups.count).astype(np.float64, copy=False)

    count = groups.sizes if isinstance(counts, int) else total(counts).astype(np.int64)
    origin = np.append(origins, 0.0)[groups.firsts]
    offsets = (origins - origin[codes]) + means
    mean = total(offsets * counts) / np.maximum(count, 1)
    gaps = offsets - mean[codes]
    return Tuples(*map(Numbers, (count, origin, mean, total(squares + gaps * gaps * counts))))


class Correlation(Builtin):
    """Pearson's r. The state is the count and the exact sums of x, y, x², y² and xy.

    Exact, because no relative tolerance covers the rounding of a correlation that is zero.
    """

    def __init__(self, x: Function, y: Function) -> None:
        self.input = TupleOf((x, y))

    def zero(self) -> tuple[Any, ...]:
        return (0,) * 6

    def add(self, state: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
        x, y = value
        return state if is_missing(x) or is_missing(y) else self.merge(state, _sums([x], [y]))

    def merge(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(a + b for a, b in zip(left, right, strict=True))

    def present(self, state: tuple[Any, ...]) -> float | None:
        count, x, y, xx, yy, xy = state
        spreads = (count * xx - x * x) * (count * yy - y * y)
        if count < 2 or not spreads:
            return None
        together = count * xy - x * y
        size = math.sqrt(together * together / spreads)
        return -size if together < 0 else size

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        xs, ys, groups = complete_pairs(values, groups)
        return Values(
            [_sums(x, y) for x, y in zip(groups.lists(xs), groups.lists(ys), strict=True)]
        )


def _whole(values: list[Any]) -> tuple[list[int], int | Fraction]:
    """The values as whole multiples of one unit, and that unit."""
    kinds = set(map(type, values))
    if kinds <= {int}:
        return values, 1
    reals = values if kinds <= {int, float} else map(real, values)
    ratios = [value.as_integer_ratio() for value in reals]
    common = math.lcm(*{bottom for _, bottom in ratios})
    return [top * (common // bottom) for top, bottom in ratios], Fraction(1, common)


def _sums(x: list[Any], y: list[Any]) -> tuple[Any, ...]:
    try:
        (xs, x_unit), (ys, y_unit) = _whole(x), _whole(y)
    except OverflowError:  # an infinity
        return (len(x), *[math.nan] * 5)
    return (
        len(xs),
        sum(xs) * x_unit,
        sum(ys) * y_unit,
        sum(map(mul, xs, xs)) * x_unit * x_unit,
        sum(map(mul, ys, ys)) * y_unit * y_unit,
        sum(map(mul, xs, ys)) * x_unit * y_unit,
    )

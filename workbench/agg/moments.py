"""Variance and correlation, computed so that a large offset costs no accuracy."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import reduce
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import (
    EXACT_IN_FLOAT,
    Builtin,
    as_array,
    complete_pairs,
    real,
    spread,
    without_missing,
)
from workbench.agg.floats import FloatSums, exact_product
from workbench.agg.sums import Sum
from workbench.batch import Batch, Groups, Numbers, Tuples, Values
from workbench.batch.layouts import INTEGER
from workbench.batch.sizes import magnitude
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
        array, scale = _scaled(values)
        if array is None or magnitude(array) > (
            EXACT_IN_FLOAT if array.dtype.kind == "i" else 1e99
        ):
            return super().fold_groups(values, groups)
        states = _pooled(groups, 1, array.astype(np.float64, copy=False), 0.0, 0.0)
        return states if scale == 1 else _unscaled(states, scale)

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


def _scaled(values: Batch) -> tuple[NDArray[Any] | None, int]:
    """Numbers as an array, and what it must be divided by: more than 1 for decimals."""
    unit = values.unit()
    if unit and unit.kind == "decimal":
        return values.ordinals(), 10**unit.scale
    return as_array(values), 1


def _unscaled(states: Tuples, scale: int) -> Tuples:
    arrays: list[Any] = [part.numbers() for part in states.parts]
    counts, units, means, squares = arrays
    origins = units / scale
    pairs = zip(units.tolist(), origins.tolist(), strict=True)
    lost = np.array([float(Fraction(int(n), scale) - Fraction(origin)) for n, origin in pairs])
    return Tuples(*map(Numbers, (counts, origins, means / scale + lost, squares / scale / scale)))


@np.errstate(over="ignore")
def _pooled(groups: Groups, counts: Any, origins: Any, means: Any, squares: Any) -> Tuples:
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
        (x, x_scale), (y, y_scale) = _scaled(xs), _scaled(ys)
        if x is not None and y is not None:
            terms = [(x,), (y,), (x, x), (y, y), (x, y)]
            scales = [x_scale, y_scale, x_scale**2, y_scale**2, x_scale * y_scale]
            sums = [
                _exact_sums(term, scale, groups) for term, scale in zip(terms, scales, strict=True)
            ]
            if len(found := [one for one in sums if one is not None]) == len(terms):
                return Tuples(Numbers(groups.sizes), *found)
        return Values(list(map(_sums, groups.lists(xs), groups.lists(ys))))

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        if isinstance(states, Tuples) and all(part.unit() == INTEGER for part in states.parts):
            return Sum().merge_groups(states, groups)
        return super().merge_groups(states, groups)


def _exact_sums(factors: tuple[NDArray[Any], ...], scale: int, groups: Groups) -> Batch | None:
    """Each group's sum of the product of one or two arrays, over `scale`, with no rounding."""
    if all(factor.dtype.kind == "i" for factor in factors) and (
        math.prod(map(magnitude, factors)) < 1 << 63
    ):
        totals = Sum().fold_groups(Numbers(reduce(mul, factors)), groups)
        return totals if scale == 1 else Values([Fraction(n, scale) for n in totals.rows()])
    if 16 * groups.count > len(factors[0]) or not all(map(_has_exact_products, factors)):
        return None
    parts = [factor.astype(np.float64, copy=False) for factor in factors]
    layers = []
    for part in exact_product(*parts) if len(parts) == 2 else parts:
        if (sums := FloatSums.of(part, groups)) is None:
            return None
        layers += sums.layers.tolist()
    return Values(
        [sum(map(Fraction, terms), Fraction()) / scale for terms in zip(*layers, strict=True)]
    )


def _has_exact_products(array: NDArray[Any]) -> bool:
    if array.dtype.kind == "i":
        return bool(magnitude(array) <= EXACT_IN_FLOAT)
    sizes = np.abs(array)
    return bool(((sizes < 1e100) & ((sizes > 1e-100) | (sizes == 0))).all())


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

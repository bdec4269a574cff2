"""Exact quantiles, interpolated linearly as pandas does."""

from __future__ import annotations

import math
from datetime import UTC, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import (
    Builtin,
    as_array,
    filled,
    not_a_number,
    plain,
    spread,
    without_missing,
)
from workbench.agg.gather import ToList
from workbench.batch import Batch, Groups, Numbers, Tuples, Values
from workbench.batch.order import argsort
from workbench.batch.sizes import magnitude
from workbench.core.errors import UsageError, brief
from workbench.core.missing import is_missing
from workbench.core.ordering import are_comparable, comparable
from workbench.expr.functions import Function


def levels(q: Any) -> float | list[float]:
    """`q` checked: one fraction, or a list of them."""
    several = isinstance(q, list | tuple | np.ndarray)
    given = [plain(level) for level in (q if several else [q])]
    if not given or not all(type(level) in (int, float) and 0 <= level <= 1 for level in given):
        raise UsageError(f"q must be a number from 0 to 1, or a list of those, not {brief(q)}.")
    return [float(level) for level in given] if several else float(given[0])


def quantile_of(ordered: list[Any], q: float) -> Any:
    """The quantile of a sorted list that is not empty."""
    share, index = math.modf(q * (len(ordered) - 1))
    return _interpolated(ordered[int(index)], ordered[int(index) + (share > 0)], share)


def _interpolated(low: Any, high: Any, share: float) -> Any:
    if isinstance(low, Decimal) or isinstance(high, Decimal):
        return low + (high - low) * Decimal(repr(share))
    if isinstance(low, datetime) and low.tzinfo and high.tzinfo:
        return _between(low.astimezone(UTC), high.astimezone(UTC), share).astimezone(low.tzinfo)
    if hasattr(plain(low), "as_integer_ratio"):
        low, high = float(low), float(high)
        if not math.isfinite(high - low):
            return low if low == high else low * (1 - share) + high * share
    return _between(low, high, share)


def _between(low: Any, high: Any, share: float) -> Any:
    gap = high - low
    return low + gap * share if share < 0.5 else high - gap * (1 - share)


def _sorted_by_group(array: NDArray[Any], groups: Groups, levels: list[float]) -> NDArray[Any]:
    """The values group by group, and in order at least around each of these quantiles."""
    if groups.count * 16 > len(array):
        return array[argsort([Numbers(groups.codes), Numbers(array)], [False, False])]
    ordered = array[groups.order]
    for start, stop in pairwise(groups.bounds.tolist()):
        own = ordered[start:stop]
        if len(levels) > 1 or len(own) < 100:
            own.sort()
        else:
            below = min(int(levels[0] * (len(own) - 1)), len(own) - 2)
            own.partition(below)
            own[below + 1] = own[below + 1 :].min()
    return ordered


class Quantile(ToList):
    commutative = True
    instead = "approx_quantile"

    def __init__(self, input: Function, q: float | list[float]) -> None:
        self.input, self.q = input, q

    def add(self, state: list[Any], value: Any) -> list[Any]:
        if not is_missing(value) and not _can_interpolate(type(value)):
            raise not_a_number(value)
        return super().add(state, value)

    def fold(self, values: list[Any]) -> Any:
        values = filled(values)
        fit = all(map(_can_interpolate, set(map(type, values))))
        return values if fit else Builtin.fold(self, values)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return Builtin.fold_groups(self, values, groups)

    def present(self, state: list[Any]) -> Any:
        if not state:
            return None
        ordered = sorted(state, key=None if are_comparable(state) else comparable)
        if isinstance(self.q, list):
            return [quantile_of(ordered, q) for q in self.q]
        return quantile_of(ordered, self.q)

    def finish_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        numbers = as_array(values)
        array = values.ordinals() if numbers is None and values.unit() else numbers
        if array is None or not len(array) or magnitude(array) > 1e300:
            return super().finish_groups(values, groups)
        if not _can_interpolate(type(values.row(0))):
            raise not_a_number(values.row(0))
        levels = self.q if isinstance(self.q, list) else [self.q]
        ordered, used = _sorted_by_group(array, groups, levels), groups.sizes > 0
        starts, spans = groups.bounds[:-1][used], groups.sizes[used] - 1

        def at(q: float) -> Batch:
            share, index = np.modf(q * spans)
            below = starts + index.astype(np.intp)
            low, high = ordered[below], ordered[below + (share > 0)]
            if numbers is None:
                ends = values.like(low).rows(), values.like(high).rows()
                return Values(list(map(_interpolated, *ends, share.tolist())))
            low, high = low.astype(np.float64), high.astype(np.float64)
            gap = high - low
            return Numbers(np.where(share < 0.5, low + gap * share, high - gap * (1 - share)))

        if isinstance(self.q, list):
            return spread(Values(list(map(list, Tuples(*map(at, self.q)).rows()))), used)
        return spread(at(self.q), used)


def _can_interpolate(kind: type) -> bool:
    return hasattr(kind, "__sub__") and not hasattr(kind, "__len__")

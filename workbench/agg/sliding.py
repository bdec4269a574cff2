"""Aggregating many overlapping windows of one batch, without folding each from the start."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import as_array, spread
from workbench.agg.floats import FloatSum, FloatSums
from workbench.agg.picks import Extreme, Last
from workbench.agg.sums import Count, CountRecords, Mean, Sum
from workbench.agg.tallies import CountDistinct, ToSet
from workbench.batch import Batch, Groups, Indices, Numbers, Tuples, Values, concat
from workbench.batch.compaction import compact
from workbench.batch.layouts import Mask
from workbench.batch.sizes import magnitude
from workbench.expr.operations import is_immutable
from workbench.plan.aggregator import Fold
from workbench.plan.scan import ScanFailure

_NARROW = 128
"""Up to this mean width, copying out every window is quicker than merging states in Python."""
_MOST_LAYERS = 8
_MOST_COPIED = 1 << 20


def slide(
    fold: Fold,
    values: Batch,
    lows: Indices,
    before: tuple[Any] | None = None,
    growing: bool = False,
) -> Batch:
    """The results for windows that begin at `lows`, which never fall, and end at the last values.

    Windows that are `growing` begin only where the one before ended. Those that begin at 0 then
    also cover the state `before`.
    """
    highs = np.arange(len(values) - len(lows), len(values))
    with suppress(Exception):  # the loop finds the value at fault
        if (results := _on_arrays(fold, compact(values), lows, highs, before)) is not None:
            return results
        if not growing and (not fold.combines or (highs - lows).mean() < _NARROW):
            return concat(list(_copied_out(fold, values, lows, highs)))
    return Values(_merged(fold, values.rows(), lows.tolist(), before))


def _merged(fold: Fold, values: list[Any], lows: list[int], before: tuple[Any] | None) -> list[Any]:
    """A queue made of two stacks, so that a window costs a few merges however wide it is.

    `back` is the state from `middle` on. `front` has one from each earlier value up to `middle`.
    """
    results: list[Any] = []
    front: list[Any] = []
    back = copy.deepcopy(before[0]) if before else fold.zero()
    present: Callable[[Any], Any] = fold.present
    if type(fold) is CountDistinct:  # which would look through all its values each time
        back, present = ToSet().present(back), len
    middle = index = 0
    try:
        for index in range(len(values) - len(lows)):
            back = fold.add(back, values[index])
        for high, low in enumerate(lows, len(values) - len(lows)):
            if low > middle:
                front, back, middle = [], fold.zero(), high
                for index in reversed(range(low, high)):
                    state = fold.add(fold.zero(), values[index])
                    front.append(fold.merge(state, _own(front[-1])) if front else state)
            index = high
            back = state = fold.add(back, values[high])
            if low < middle:
                state = fold.merge(_own(front[middle - 1 - low]), _own(back))
            results.append(_own(present(state)))
    except Exception as error:
        raise ScanFailure(index) from error
    return results


def _own(state: Any) -> Any:
    """A copy that a later `add` or `merge` does not change."""
    return state if is_immutable(state) or type(state) is FloatSum else copy.deepcopy(state)


def _copied_out(fold: Fold, values: Batch, lows: Indices, highs: Indices) -> Iterator[Batch]:
    step = max(1, _MOST_COPIED // (int((highs - lows).max()) + 1))
    for start in range(0, len(lows), step):
        starts = lows[start : start + step]
        sizes = highs[start : start + step] + 1 - starts
        codes = np.arange(len(sizes)).repeat(sizes)
        places = np.arange(len(codes)) + (starts + sizes - sizes.cumsum()).repeat(sizes)
        yield fold.finish_groups(values.take(places), Groups(codes, len(sizes)))


def _on_arrays(
    fold: Fold, values: Batch, lows: Indices, highs: Indices, before: tuple[Any] | None
) -> Batch | None:
    missing = None if type(fold) is CountRecords else values.missing()
    present = np.ones(len(values), np.bool_) if missing is None else ~missing
    if type(fold) in (Last, Extreme):
        if before:
            values = concat([Values([before[0]]), values])
            return _on_arrays(fold, values, lows + (lows > 0), highs + 1, None)
        return _picked(fold, values, present, lows, highs)
    if type(fold) not in (Count, CountRecords, Sum, Mean):
        return None
    counts = highs + 1 - lows if missing is None else _totals(present, lows, highs)
    carried = lows == 0
    if isinstance(fold, Count):
        return Numbers(counts + carried * before[0] if before else counts)
    total, count = (0, 0) if not before else before[0] if type(fold) is Mean else (before[0], 0)
    sums = _sums(values, present, lows, highs, counts > 0, total)
    if sums is None:
        return None
    states = Tuples(sums, Numbers(counts + carried * count)) if type(fold) is Mean else sums
    return fold.present_groups(states)


def _totals(array: NDArray[Any], lows: Indices, highs: Indices) -> NDArray[Any]:
    running = np.concatenate(([0], array.cumsum()))
    totals: NDArray[Any] = running[highs[0] + 1 :] - running[lows]
    return totals


def _sums(
    values: Batch, present: Mask, lows: Indices, highs: Indices, used: Mask, before: Any
) -> Batch | None:
    """Each window's exact `Sum` state, as a difference of running totals."""
    given = values if present.all() else values.keep(present)
    numbers, unit, carried = as_array(given), given.unit(), lows == 0
    is_zero = type(before) is int and not before
    in_units = numbers is None and unit is not None and unit.kind in ("decimal", "duration")
    if in_units:
        whole = given if is_zero else concat([Values([before]), given])
        if whole.unit() != unit:
            return None
        numbers = np.asarray(whole.ordinals())
        numbers, before = (numbers, 0) if is_zero else (numbers[1:], int(numbers[0]))
    if numbers is None or not len(numbers):
        return None
    array = numbers
    if given is not values:
        array = np.zeros(len(values), numbers.dtype)
        array[present] = numbers
    used = used if is_zero else used | carried
    if array.dtype.kind == "f":
        if not is_zero and (type(before) is not FloatSum or before.infinite):
            return None
        layers = _float_totals(array, lows, highs, FloatSum() if is_zero else before)
        return None if layers is None else FloatSums(layers, used)
    if type(before) is not int or magnitude(array) * len(array) + abs(before) >= 10**18:
        return None
    totals = _totals(array, lows, highs) + carried * before
    return spread(given.like(totals[used]), used, 0) if in_units else Numbers(totals)


def _float_totals(
    array: NDArray[np.float64], lows: Indices, highs: Indices, before: FloatSum
) -> NDArray[np.float64] | None:
    """The totals in layers, each of which adds up without rounding."""
    terms = []
    while before.units:
        terms.append(float(before))
        before += -terms[-1]
    array = np.concatenate((terms, array))
    lows, highs = lows + len(terms) * (lows > 0), highs + len(terms)
    layers: list[NDArray[Any]] = []
    while largest := magnitude(array):  # the leading bits, as in `FloatSums.of`
        if not largest < 1e280 or len(layers) == _MOST_LAYERS:
            return None
        pivot = math.ldexp(1.0, math.frexp(largest)[1] + len(array).bit_length() + 1)
        leading = array + pivot - pivot
        layers.append(_totals(leading, lows, highs))
        array -= leading
    return np.array(layers or [np.zeros(len(lows))])


def _picked(
    fold: Fold, values: Batch, present: Mask, lows: Indices, highs: Indices
) -> Batch | None:
    count = len(values)
    if not isinstance(fold, Extreme):
        places = np.maximum.accumulate(np.where(present, np.arange(count), -1))[highs]
        found = places >= lows
        return spread(values.take(places[found]), found)
    if (ranks := values.ranks()) is None:
        return None
    # Each value's place in the order from best to worst, the earlier of equal ones first.
    scores = np.unique(ranks, return_inverse=True)[1]
    order = np.lexsort((-scores if fold.largest else scores, ~present))
    standings = np.empty(count, np.intp)
    standings[order] = np.arange(count)
    places = order[_least(standings, lows, highs)]
    return spread(values.take(places[present[places]]), present[places])


def _least(array: Indices, lows: Indices, highs: Indices) -> Indices:
    """Each window's minimum, from two overlapping spans whose length is a power of two."""
    levels = np.frexp(highs + 1 - lows)[1] - 1
    least = np.empty(len(lows), np.intp)
    for level in range(int(levels.max()) + 1):
        own, length = np.flatnonzero(levels == level), 1 << level
        least[own] = np.minimum(array[lows[own]], array[highs[own] + 1 - length])
        array = np.minimum(array[:-length], array[length:])
    return least

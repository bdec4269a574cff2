"""Aggregators that pick some of the values: the extremes, the ends and the top k."""

from __future__ import annotations

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import (
    Builtin,
    complete_pairs,
    filled,
    leading,
    pick,
    spread,
    without_missing,
)
from workbench.batch import Batch, Groups, Indices, Tuples, Values
from workbench.batch.lists import Lists
from workbench.core.missing import is_missing
from workbench.core.ordering import are_comparable, with_instants
from workbench.expr.functions import Constant, Function, TupleOf


def _rank(value: Any, largest: bool) -> Any:
    """`value` made comparable: a tuple's missing part loses to any other."""
    if not isinstance(value, tuple):
        return with_instants(value)
    worst = (-1 if largest else 1,)
    return tuple(worst if is_missing(part) else (0, _rank(part, largest)) for part in value)


def _beats(new: Any, old: Any, largest: bool) -> bool:
    new, old = _rank(new, largest), _rank(old, largest)
    return bool(new > old if largest else new < old)


def _best(array: NDArray[Any], groups: Groups, largest: bool) -> NDArray[Any]:
    if groups.count == 1:
        return np.array([array.max() if largest else array.min()])
    best = np.full(groups.count, array.min() if largest else array.max())
    (np.maximum if largest else np.minimum).at(best, groups.codes, array)
    return best


def extremes(array: NDArray[Any], groups: Groups, largest: bool) -> Indices:
    """The index of each group's first extreme value; `len(array)` for an empty group."""
    if not len(array):
        return groups.firsts
    ties = np.flatnonzero(array == _best(array, groups, largest).take(groups.codes))
    firsts = np.full(groups.count, len(array), np.intp)
    np.minimum.at(firsts, groups.codes[ties], ties)
    return firsts


def _extreme_texts(values: Batch, groups: Groups, largest: bool) -> Indices | None:
    """As `extremes`, eight bytes at a time, since ranking texts takes a sort."""
    if (words := values.ordered_words()) is None:
        return None
    ties, firsts = np.arange(len(values)), np.full(groups.count, len(values), np.intp)
    for word in words:
        left, own = Groups(groups.codes.take(ties), groups.count), word.take(ties)
        ties = ties[own == _best(own, left, largest).take(left.codes)]
    np.minimum.at(firsts, groups.codes.take(ties), ties)
    return firsts


class _Pick(Builtin):
    """The state is the value picked so far, or `None`, so that merging is adding."""

    def zero(self) -> Any:
        return None

    def merge(self, left: Any, right: Any) -> Any:
        return self.add(left, right)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        return self.fold_groups(states, groups)


class Extreme(_Pick):
    """The smallest or largest value; of equal ones, the first."""

    def __init__(self, input: Function, largest: bool) -> None:
        self.input, self.largest = input, largest

    def add(self, state: Any, value: Any) -> Any:
        if is_missing(value):
            return state
        return value if state is None or _beats(value, state, self.largest) else state

    def fold(self, values: list[Any]) -> Any:
        values = filled(values)
        if not values or not are_comparable(values):
            return super().fold(values)
        return max(values) if self.largest else min(values)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        if (best := _extreme_texts(values, groups, self.largest)) is not None:
            return pick(values, best)
        # Ranking other texts takes a sort, which pays only where they repeat.
        array = values.ranks() if values.slots() else values.ordinals()
        if array is None:
            return super().fold_groups(values, groups)
        if len(array) and values.unit() and array.itemsize > 1:  # equal ones are the same
            used = groups.sizes > 0
            return spread(values.like(_best(array, groups, self.largest)[used]), used)
        return pick(values, extremes(array, groups, self.largest))


class ExtremeBy(_Pick):
    """The value with the smallest or largest score. The state is `(value, score)`."""

    def __init__(self, value: Function, score: Function, largest: bool) -> None:
        self.input, self.largest = TupleOf((value, score)), largest

    def chooses_by(self) -> Function:
        return Constant(None)

    def zero(self) -> Any:
        return None, None

    def add(self, state: Any, value: Any) -> Any:
        if is_missing(value[0]) or is_missing(value[1]):
            return state
        return value if state[1] is None or _beats(value[1], state[1], self.largest) else state

    def present(self, state: Any) -> Any:
        return state[0]

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        items, scores, groups = complete_pairs(values, groups)
        if (best := _extreme_texts(scores, groups, self.largest)) is None:
            if (array := scores.ranks()) is None:
                return super().fold_groups(Tuples(items, scores), groups)
            best = extremes(array, groups, self.largest)
        return Tuples(pick(items, best), pick(scores, best))

    def present_groups(self, states: Batch) -> Batch:
        return Tuples.parts_of(states, 2)[0]


class First(_Pick):
    commutative = False

    def add(self, state: Any, value: Any) -> Any:
        return value if state is None and not is_missing(value) else state

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        return pick(values, groups.firsts)


class Last(_Pick):
    commutative = False

    def add(self, state: Any, value: Any) -> Any:
        return state if is_missing(value) else value

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        lasts = np.full(groups.count, -1, np.intp)
        np.maximum.at(lasts, groups.codes, np.arange(len(values)))
        return pick(values, np.where(lasts < 0, len(values), lasts))


class TopK(Builtin):
    """The `k` values with the largest scores. The state is a list of `(value, score)`."""

    def __init__(self, value: Function, score: Function, k: int) -> None:
        self.input, self.k = TupleOf((value, score)), k

    def chooses_by(self) -> Function:
        return Constant(None)

    def zero(self) -> list[Any]:
        return []

    def add(self, state: list[Any], value: Any) -> list[Any]:
        if is_missing(value[0]) or is_missing(value[1]):
            return state
        return self.merge(state, [value])

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        left += right
        return self._best(left) if len(left) > 2 * self.k else left

    def _best(self, pairs: list[Any]) -> list[Any]:
        return heapq.nlargest(self.k, pairs, key=lambda pair: _rank(pair[1], largest=True))

    def present(self, state: list[Any]) -> list[Any]:
        return [value for value, _ in self._best(state)]

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        items, scores, groups = complete_pairs(values, groups)
        pairs = Tuples(items, scores)
        best = leading(pairs, groups, self.k, [scores], [True]) if _are_ranked(scores) else None
        return Values([self._best(own) for own in groups.lists(pairs)]) if best is None else best

    def present_groups(self, states: Batch) -> Batch:
        if not isinstance(states, Lists):
            return super().present_groups(states)
        return Lists(Tuples.parts_of(states.items, 2)[0], states.bounds)


def _are_ranked(scores: Batch) -> bool:
    """Whether a descending sort puts them as `_rank` does. A tuple must have no missing part."""
    if isinstance(scores, Tuples):
        return all(part.missing() is None and _are_ranked(part) for part in scores.parts)
    return not isinstance(scores, Values) or are_comparable(scores.values)

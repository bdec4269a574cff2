"""Aggregators that tell values apart: sets, frequencies, histograms, and any and all."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from functools import cached_property
from itertools import pairwise
from operator import add, itemgetter
from typing import Any

import numpy as np

from workbench.agg.base import EXACT_IN_FLOAT, Builtin, as_array, filled, without_missing
from workbench.batch import Batch, Groups, Indices, Numbers, Repeated, Tuples, Values
from workbench.batch.compaction import compact
from workbench.batch.keying import first_of_each, is_packed
from workbench.batch.lists import Lists
from workbench.batch.sizes import magnitude
from workbench.core.errors import UsageError, brief
from workbench.core.keys import canonical, canonical_all, frozen, refusal
from workbench.core.missing import is_missing
from workbench.core.ordering import comparable, comparable_all
from workbench.expr.functions import Function

SIMPLE = {str, int, bool, float, bytes}


def as_key(value: Any) -> Any:
    """`value` as a member of a set, in which all NaNs are one and zoned times are instants."""
    try:
        hash(value)
    except TypeError:
        raise refusal(value) from None
    return canonical(value)


def as_keys(values: list[Any]) -> list[Any]:
    """`as_key` of each value that is not missing."""
    values = filled(values)
    return values if set(map(type, values)) <= SIMPLE else [as_key(value) for value in values]


def recounted(counts: dict[Any, int]) -> dict[Any, int]:
    """`counts` with keys joined that differ only in their NaNs, which pickling makes distinct."""
    keys = list(counts)
    same = canonical_all(keys)
    if same is keys:
        return counts
    joined: dict[Any, int] = {}
    for key, count in zip(same, counts.values(), strict=True):
        joined[key] = joined.get(key, 0) + count
    return joined


def _distinct_pairs(values: Batch, groups: Groups) -> tuple[Batch, Groups, Indices] | None:
    """Each group's distinct values, their groups, and how often each occurs there.

    `None` unless the values are of simple types. None may be missing.
    """
    values = compact(values)
    if not _are_simple(values):
        return None
    firsts, pairs = first_of_each(Tuples(Numbers(groups.codes), values))
    return values.take(firsts), Groups(groups.codes[firsts], groups.count), pairs.sizes


def _are_simple(values: Batch) -> bool:
    if isinstance(values, Tuples):
        return all(map(_are_simple, values.parts))
    if isinstance(values, Values):
        return set(map(type, values.values)) <= SIMPLE
    return values.ordinals() is not None or (is_packed(values) and not isinstance(values, Repeated))


class Sets(Lists):
    """Sets, held as the lists of their members."""

    __slots__ = ()

    def rows(self) -> list[Any]:
        members = Values(canonical_all(self.items.rows()))
        return list(map(set, Lists(members, self.bounds).rows()))


class ToSet(Builtin):
    def zero(self) -> set[Any]:
        return set()

    def add(self, state: set[Any], value: Any) -> set[Any]:
        if not is_missing(value):
            state.add(as_key(value))
        return state

    def merge(self, left: set[Any], right: set[Any]) -> set[Any]:
        left |= right
        return left

    def present(self, state: set[Any]) -> Any:
        return set(canonical_all(list(state)))  # pickling makes NaN parts distinct again

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        found = _distinct_pairs(values, groups)
        return super().fold_groups(values, groups) if found is None else Sets.of(*found[:2])

    def present_groups(self, states: Batch) -> Batch:
        return Values(states.rows()) if isinstance(states, Sets) else super().present_groups(states)


class CountDistinct(ToSet):
    """Unlike a set, it takes lists and dicts too."""

    instead = "approx_distinct"

    def add(self, state: set[Any], value: Any) -> set[Any]:
        return super().add(state, frozen(value))

    def present(self, state: set[Any]) -> int:
        return len(super().present(state))

    def present_groups(self, states: Batch) -> Batch:
        return (
            Numbers(states.sizes()) if isinstance(states, Sets) else super().present_groups(states)
        )


class Frequencies(Builtin):
    instead = "heavy_hitters"

    def zero(self) -> dict[Any, int]:
        return {}

    def add(self, state: dict[Any, int], value: Any) -> dict[Any, int]:
        return state if is_missing(value) else self.merge(state, {as_key(value): 1})

    def merge(self, left: dict[Any, int], right: dict[Any, int]) -> dict[Any, int]:
        for value, count in right.items():
            left[value] = left.get(value, 0) + count
        return left

    def fold(self, values: list[Any]) -> dict[Any, int]:
        return dict(Counter(as_keys(values)))

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        if (found := _distinct_pairs(values, groups)) is None:
            return super().fold_groups(values, groups)
        distinct, owners, counts = found
        pairs = Tuples(Values(canonical_all(distinct.rows())), Numbers(counts))
        return Values(list(map(dict, owners.lists(pairs))))

    def present(self, state: dict[Any, int]) -> dict[Any, int]:
        return dict(sorted(recounted(state).items(), key=itemgetter(1), reverse=True))


class Histogram(Builtin):
    """A bin holds its left edge; the last holds its right edge too, as in numpy."""

    def __init__(self, input: Function, edges: list[Any]) -> None:
        self.input, self.edges = input, edges

    @staticmethod
    def checked(bins: Any) -> list[Any]:
        try:
            edges = list(bins.tolist() if hasattr(bins, "tolist") else bins)
            rising = len(edges) > 1 and all(a < b for a, b in pairwise(comparable_all(edges)))
        except TypeError:
            rising = False
        if not rising or isinstance(bins, str):
            raise UsageError(
                f"bins must be two or more rising edges, such as [0, 10, 20], not {brief(bins)}. "
                "Every mapper has to use the same ones, so they cannot come from the data."
            )
        return edges

    @cached_property
    def _comparable_edges(self) -> list[Any]:
        return comparable_all(self.edges)

    def zero(self) -> list[int]:
        return [0] * (len(self.edges) - 1)

    def add(self, state: list[int], value: Any) -> list[int]:
        if is_missing(value):
            return state
        edges, value = self._comparable_edges, comparable(value)
        if edges[0] <= value <= edges[-1]:
            state[min(bisect_right(edges, value), len(state)) - 1] += 1
        return state

    def merge(self, left: list[int], right: list[int]) -> list[int]:
        return list(map(add, left, right))

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        array, width = as_array(values), len(self.edges) - 1
        fit = all(type(edge) in (int, float) and float(edge) == edge for edge in self.edges)
        if array is None or not fit or magnitude(array) > EXACT_IN_FLOAT:
            return super().fold_groups(values, groups)
        edges = np.array(self.edges, np.float64)
        inside = (edges[0] <= array) & (array <= edges[-1])
        bins = np.searchsorted(edges[1:-1], array[inside], side="right")
        counts = np.bincount(groups.codes[inside] * width + bins, minlength=groups.count * width)
        return Values(counts.reshape(groups.count, width).tolist())


class Truth(Builtin):
    """Whether any value is true, or whether all are."""

    def __init__(self, input: Function, every: bool) -> None:
        self.input, self.every = input, every

    def zero(self) -> bool:
        return self.every

    def add(self, state: bool, value: Any) -> bool:
        return state if is_missing(value) else self.merge(state, bool(value))

    def merge(self, left: bool, right: bool) -> bool:
        return (left and right) if self.every else (left or right)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        array = as_array(values)
        if array is None:
            return super().fold_groups(values, groups)
        true = groups.keep(array != 0).sizes
        return Numbers(true == groups.sizes if self.every else true > 0)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        return self.fold_groups(states, groups)

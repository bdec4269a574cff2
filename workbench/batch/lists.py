"""Lists held as one batch of all their items."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from workbench.batch.compaction import concat
from workbench.batch.groups import Groups
from workbench.batch.layouts import Batch, Indices
from workbench.batch.sizes import footprint, weight


class Lists(Batch):
    """List `i` is `items[bounds[i]:bounds[i + 1]]`. The bounds span all the items."""

    __slots__ = ("bounds", "items")

    def __init__(self, items: Batch, bounds: Indices) -> None:
        self.items, self.bounds = items, bounds

    @classmethod
    def of(cls, values: Batch, groups: Groups) -> Self:
        """Each group's values, in input order."""
        return cls(values.take(groups.order) if groups.count > 1 else values, groups.bounds)

    @classmethod
    def of_sizes(cls, items: Batch, sizes: Indices) -> Self:
        return cls(items, _bounds(sizes))

    def totals(self, counts: NDArray[Any]) -> Indices:
        """Each list's sum of `counts`, which has an integer or a flag for each item."""
        return np.diff(_bounds(counts).take(self.bounds))

    def runs(self, starts: Indices, sizes: Indices) -> Self:
        """Other lists: so many items from each of these places."""
        bounds = _bounds(sizes)
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)
        return type(self)(self.items.take(places), bounds)

    def sizes(self) -> Indices:
        return np.diff(self.bounds)

    def regrouped(self, groups: Groups) -> Groups:
        """The groups of the items, given those of the lists."""
        return Groups(groups.codes.repeat(self.sizes()), groups.count)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self) -> list[Any]:
        if not len(self.items):
            return [[] for _ in range(len(self))]
        spans = starmap(slice, pairwise(self.bounds.tolist()))
        return list(map(self.items.rows().__getitem__, spans))

    def take(self, indices: Indices) -> Self:
        starts = self.bounds[indices]
        return self.runs(starts, self.bounds[indices + 1] - starts)

    def slice(self, start: int, stop: int) -> Self:
        span = range(len(self))[start:stop]
        bounds = self.bounds[span.start : span.start + len(span) + 1]
        return type(self)(self.items.slice(int(bounds[0]), int(bounds[-1])), bounds - bounds[0])

    def joined(self, others: Sequence[Self]) -> Self:
        batches = [self, *others]
        sizes = np.concatenate([batch.sizes() for batch in batches])
        return self.of_sizes(concat([batch.items for batch in batches]), sizes)

    def weight(self) -> int:
        return 64 * len(self) + weight(self.items)

    def widest(self) -> int:
        return int(self.sizes().max(initial=0)) * footprint(self.items) // max(1, len(self.items))

    def footprint(self) -> int:
        return self.bounds.nbytes + footprint(self.items)


def _bounds(sizes: NDArray[Any]) -> Indices:
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.intp)))

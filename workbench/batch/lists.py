"""Lists held as one batch of all their items."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np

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

    def sizes(self) -> Indices:
        return np.diff(self.bounds)

    def regrouped(self, groups: Groups) -> Groups:
        """The groups of the items, given those of the lists."""
        return Groups(groups.codes.repeat(self.sizes()), groups.count)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def rows(self) -> list[Any]:
        spans = starmap(slice, pairwise(self.bounds.tolist()))
        return list(map(self.items.rows().__getitem__, spans))

    def take(self, indices: Indices) -> Self:
        starts = self.bounds[indices]
        sizes = self.bounds[indices + 1] - starts
        bounds = _bounds(sizes)
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)
        return type(self)(self.items.take(places), bounds)

    def slice(self, start: int, stop: int) -> Self:
        span = range(len(self))[start:stop]
        bounds = self.bounds[span.start : span.start + len(span) + 1]
        return type(self)(self.items.slice(int(bounds[0]), int(bounds[-1])), bounds - bounds[0])

    def joined(self, others: Sequence[Self]) -> Self:
        batches = [self, *others]
        sizes = np.concatenate([batch.sizes() for batch in batches])
        return type(self)(concat([batch.items for batch in batches]), _bounds(sizes))

    def weight(self) -> int:
        return 64 * len(self) + weight(self.items)

    def footprint(self) -> int:
        return self.bounds.nbytes + footprint(self.items)


def _bounds(sizes: Indices) -> Indices:
    return np.concatenate(([0], np.cumsum(sizes)))

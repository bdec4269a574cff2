"""The assignment of a batch's records to groups."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from workbench.batch.layouts import Batch, Indices, Mask


class Groups:
    """Record `i` belongs to group `codes[i]`, one of `count`. A group may be empty."""

    def __init__(self, codes: Indices, count: int) -> None:
        self.codes, self.count = codes, count

    def members(self) -> Iterator[Indices]:
        """The indices of each group's records."""
        return (self.order[start:stop] for start, stop in pairwise(self.bounds.tolist()))

    @cached_property
    def sizes(self) -> Indices:
        if self.count == 1:
            return np.array([len(self.codes)])
        return np.bincount(self.codes, minlength=self.count)

    @cached_property
    def bounds(self) -> Indices:
        """Group `g` is `order[bounds[g]:bounds[g + 1]]`."""
        return np.concatenate(([0], np.cumsum(self.sizes)))

    @cached_property
    def order(self) -> Indices:
        """The records' indices, group by group, in input order within each."""
        if self.count == 1 or (self.codes[1:] >= self.codes[:-1]).all():
            return np.arange(len(self.codes))
        # numpy sorts 16-bit integers by radix, in linear time: the low half, then the high.
        order = np.argsort(self.codes.astype(np.uint16), kind="stable")
        if self.count > 1 << 16:
            order = order[np.argsort((self.codes >> 16).astype(np.uint16)[order], kind="stable")]
        return order

    @cached_property
    def firsts(self) -> Indices:
        """The index of each group's first record; `len(codes)` for an empty group."""
        if self.count == 1:
            return np.zeros(1, np.intp)
        firsts = np.full(self.count, len(self.codes), np.intp)
        np.minimum.at(firsts, self.codes, np.arange(len(self.codes)))
        return firsts

    def keep(self, mask: Mask) -> Groups:
        """The same groups over the records that `Batch.keep(mask)` leaves."""
        return self.take(np.flatnonzero(mask))

    def take(self, indices: Indices) -> Groups:
        """The same groups over the records that `Batch.take(indices)` gives."""
        return Groups(self.codes.take(indices), self.count)

    def lists(self, batch: Batch) -> Iterator[list[Any]]:
        """Each group's records as a new list, in input order."""
        rows = (batch.take(self.order) if self.count > 1 else batch).rows()
        return map(rows.__getitem__, starmap(slice, pairwise(self.bounds.tolist())))

"""Records of any layout, with `None` between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from workbench.batch.compaction import compact, concat
from workbench.batch.layouts import Batch, Indices, Mask, Values
from workbench.batch.sizes import footprint, weight


class Gapped(Batch):
    """Record `i` is `present[places[i]]`, or `None` where that is -1. None of those is missing."""

    __slots__ = ("places", "present")

    def __init__(self, present: Batch, places: Indices) -> None:
        self.present, self.places = present, places

    @staticmethod
    def full(records: Batch) -> Gapped:
        return Gapped(compact(records), np.arange(len(records)))

    @staticmethod
    def empty(length: int) -> Gapped:
        return Gapped(Values([]), np.full(length, -1))

    def filled(self) -> tuple[Batch, Mask]:
        """The records that are not `None`, in order, and where they are."""
        mask = self.places >= 0
        return self.present.take(self.places[mask]), mask

    def __reduce__(self) -> tuple[Any, ...]:
        return _spaced, self.filled()

    def __len__(self) -> int:
        return len(self.places)

    def rows(self) -> list[Any]:
        records, mask = self.filled()
        remaining = iter(records.rows())
        return [next(remaining) if is_filled else None for is_filled in mask.tolist()]

    def take(self, indices: Indices) -> Batch:
        return Gapped(self.present, self.places.take(indices))

    def slice(self, start: int, stop: int) -> Batch:
        return Gapped(self.present, self.places[start:stop])

    def joined(self, others: Sequence[Self]) -> Batch:
        records, masks = zip(*(one.filled() for one in (self, *others)), strict=True)
        return _spaced(concat(records), np.concatenate(masks))

    def missing(self) -> Mask | None:
        mask: Mask = self.places < 0
        return mask if mask.any() else None

    def weight(self) -> int:
        return 8 * len(self) + self._share(weight(self.present))

    def footprint(self) -> int:
        return self.places.nbytes + self._share(footprint(self.present))

    def _share(self, size: int) -> int:
        return size * int(np.count_nonzero(self.places >= 0)) // max(1, len(self.present))


def _spaced(records: Batch, mask: Mask) -> Gapped:
    return Gapped(records, np.where(mask, mask.cumsum() - 1, -1))

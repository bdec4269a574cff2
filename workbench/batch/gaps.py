"""Records of any layout, with `None` between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from workbench.batch.compaction import compact, concat
from workbench.batch.layouts import Batch, Indices, Mask, Values
from workbench.batch.sizes import footprint, weight


class Gapped(Batch):
    """The records `present`, none of them missing, at the places that `mask` marks."""

    __slots__ = ("mask", "present")

    def __init__(self, present: Batch, mask: Mask) -> None:
        self.present, self.mask = present, mask

    @staticmethod
    def of(records: Batch) -> Gapped:
        """The same records, but with `None` for any that is missing."""
        if isinstance(records, Gapped):
            return records
        if (missing := records.missing()) is None:
            return Gapped.full(records)
        return Gapped(compact(records.keep(~missing)), ~missing)

    @staticmethod
    def full(records: Batch) -> Gapped:
        return Gapped(compact(records), np.ones(len(records), np.bool_))

    @staticmethod
    def empty(length: int) -> Gapped:
        return Gapped(Values([]), np.zeros(length, np.bool_))

    def __reduce__(self) -> tuple[Any, ...]:
        return Gapped, (self.present, self.mask)

    def __len__(self) -> int:
        return len(self.mask)

    def rows(self) -> list[Any]:
        remaining = iter(self.present.rows())
        return [next(remaining) if is_filled else None for is_filled in self.mask.tolist()]

    def take(self, indices: Indices) -> Batch:
        mask = self.mask.take(indices)
        if len(self.present) < len(self):
            indices = self.mask.cumsum().take(indices[mask]) - 1
        return Gapped(self.present.take(indices), mask)

    def slice(self, start: int, stop: int) -> Batch:
        mask, is_full = self.mask[start:stop], len(self.present) == len(self)
        first = start if is_full else int(np.count_nonzero(self.mask[:start]))
        return Gapped(self.present.slice(first, first + int(np.count_nonzero(mask))), mask)

    def joined(self, others: Sequence[Self]) -> Batch:
        batches = (self, *others)
        masks = [one.mask for one in batches]
        return Gapped(concat([one.present for one in batches]), np.concatenate(masks))

    def missing(self) -> Mask | None:
        return None if len(self.present) == len(self) else ~self.mask

    def weight(self) -> int:
        return 8 * len(self) + weight(self.present)

    def footprint(self) -> int:
        return self.mask.nbytes + footprint(self.present)

"""Records of any layout with `None` between them, and dicts that lack some of their fields."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import delitem
from typing import Any, Self

import numpy as np

from workbench.batch.compaction import compact, concat
from workbench.batch.layouts import Batch, Columns, Entries, Indices, Mask, Values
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
    def unwrapped(records: Batch) -> Batch:
        """The same records, in their own layout if there is no gap."""
        if isinstance(records, Gapped) and len(records.present) == len(records):
            return records.present
        return records

    @staticmethod
    def empty(length: int) -> Gapped:
        return Gapped(Values([]), np.zeros(length, np.bool_))

    def __reduce__(self) -> tuple[Any, ...]:
        return Gapped, (self.present, self.mask)

    def __len__(self) -> int:
        return len(self.mask)

    def rows(self) -> list[Any]:
        objects = np.full(len(self), None, object)
        objects[self.mask] = np.fromiter(self.present.rows(), object, len(self.present))
        rows: list[Any] = objects.tolist()
        return rows

    def take(self, indices: Indices) -> Batch:
        mask = self.mask.take(indices)
        if len(self.present) < len(self):
            indices = self.mask.cumsum().take(indices[mask]) - 1
        return Gapped(self.present.take(indices), mask)

    def keep(self, mask: Mask) -> Batch:
        own = mask[self.mask]
        return Gapped(self.present if own.all() else self.present.keep(own), self.mask[mask])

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


class Sparse(Batch):
    """Dicts as one batch a field. One that is `optional` is `Gapped`, where a gap is no field."""

    __slots__ = ("fields", "optional")

    def __init__(self, fields: Columns, optional: frozenset[Any]) -> None:
        self.fields, self.optional = fields, optional

    @staticmethod
    def of(columns: Mapping[Any, Batch | Entries], length: int) -> Batch:
        """As `Columns`, if no field is in some of the dicts alone."""
        held: dict[Any, Batch] = {}
        for name, column in columns.items():
            if not isinstance(column, Entries):
                held[name] = column
            elif len(column.values):
                is_full = len(column.values) == length
                held[name] = column.values if is_full else Gapped(column.values, column.present)
        optional = frozenset(
            name
            for name in held
            if isinstance(one := columns[name], Entries) and one.values is not held[name]
        )
        return Sparse(Columns(held, length), optional) if optional else Columns(held, length)

    @staticmethod
    def columns_of(dicts: Batch) -> dict[Any, Batch | Entries] | None:
        """The inverse of `of`."""
        if isinstance(dicts, Sparse):
            return {name: dicts._column(name) for name in dicts.fields.columns}
        return dict(dicts.columns) if isinstance(dicts, Columns) else None

    def _column(self, name: Any) -> Batch | Entries:
        column = self.fields.columns[name]
        if name in self.optional and isinstance(column, Gapped):
            return Entries(column.mask, column.present)
        return column

    def entries(self, key: Any) -> Entries:
        if key not in self.fields.columns:
            return Entries(np.zeros(len(self), np.bool_), Values([]))
        column = self._column(key)
        return (
            column if isinstance(column, Entries) else Entries(np.ones(len(self), np.bool_), column)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Sparse, (self.fields, self.optional)

    def __len__(self) -> int:
        return len(self.fields)

    def rows(self) -> list[Any]:
        dicts = Values(
            Columns(self.fields.columns, len(self)).rows()
        )  # which are its own to change
        for name in self.optional:
            deque(map(delitem, dicts.keep(~self.entries(name).present).rows(), repeat(name)), 0)
        return dicts.rows()

    def _with(self, fields: Batch) -> Batch:
        assert isinstance(fields, Columns)
        return Sparse(fields, self.optional)

    def take(self, indices: Indices) -> Batch:
        return self._with(self.fields.take(indices))

    def keep(self, mask: Mask) -> Batch:
        return self._with(self.fields.keep(mask))

    def slice(self, start: int, stop: int) -> Batch:
        return self._with(self.fields.slice(start, stop))

    def weight(self) -> int:
        return weight(self.fields)

    def footprint(self) -> int:
        return footprint(self.fields)

"""The fields, halves and keys of a batch's records, by the quickest way that its layout has."""

from __future__ import annotations

import contextlib
from itertools import repeat
from operator import attrgetter, contains
from typing import Any

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.core.keys import Container
from workbench.core.records import ABSENT, ATOMS, HALVES, field_of
from workbench.expr.kernels.spreading import or_else

_ATOMS = ATOMS | {bytes}


class FieldNames:
    """The fields that any record of a batch has."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __contains__(self, name: Any) -> bool:
        if isinstance(self.batch, Columns):
            return name in self.batch.columns
        if isinstance(self.batch, Tuples):
            return name in HALVES and len(self.batch.parts) == 2
        if len(self.batch) and field_of(self.batch.row(0), name) is not ABSENT:
            return True
        if _are_atoms(self.batch):
            return False
        if found := self.batch.entries(name):
            return bool(found.present.any())
        rows = self.batch.rows()
        kinds = {dict} if getattr(self.batch, "kind", None) is dict else set(map(type, rows))
        if kinds == {dict}:
            return any(map(contains, rows, repeat(name)))
        if kinds <= ATOMS or (kinds == {tuple} and name not in HALVES):
            return False
        return any(field_of(row, name) is not ABSENT for row in rows)


def _are_atoms(batch: Batch) -> bool:
    """Whether its layout shows that no record has fields."""
    return isinstance(batch, Numbers) or getattr(batch, "kind", None) in ATOMS


def half_of(batch: Batch, index: int) -> Batch | None:
    """The keys or the values, if the records are all plain pairs."""
    if isinstance(batch, Tuples):
        return batch.parts[index] if len(batch.parts) == 2 else None
    if isinstance(batch, Values) and batch.all_of_type(tuple):
        with contextlib.suppress(ValueError):
            rows = batch.values
            return Values([b for _, b in rows] if index else [a for a, _ in rows])
    return None


def column_of(batch: Batch, name: str, default: Any) -> Batch:
    if isinstance(batch, Columns):
        return batch.columns[name] if name in batch.columns else Repeated(default, len(batch))
    if name in HALVES and (half := half_of(batch, HALVES[name])) is not None:
        return half
    if _are_atoms(batch):
        return Repeated(default, len(batch))
    if found := batch.entries(name):
        return or_else(found, Repeated(default, len(batch)))
    rows = Values.of(batch)
    kind = type(rows.values[0]) if len(rows) else dict
    if kind is dict:
        try:
            return Values(list(map(dict.get, rows.values, repeat(name), repeat(default))))
        except TypeError:
            pass  # not all are dicts
    elif name in getattr(kind, "_fields", ()) and rows.all_of_type(kind):
        return Values(list(map(attrgetter(name), rows.values)))
    values = (field_of(row, name) for row in rows.values)
    return Values([default if value is ABSENT else value for value in values])


def frozen_keys(batch: Batch) -> Batch | None:
    """`keys.frozen` of each record, where that needs no look at each one."""
    if isinstance(batch, Columns) and all(type(name) is str for name in batch.columns):
        names = tuple(sorted(batch.columns))
        marks = (Repeated(Container.DICT, len(batch)), Repeated(names, len(batch)))
        batch = Tuples(*marks, *(batch.columns[name] for name in names))
    batch = Tuples.transposed(batch)
    if isinstance(batch, Tuples):
        parts = [frozen for part in batch.parts if (frozen := frozen_keys(part)) is not None]
        return Tuples(*parts) if len(parts) == len(batch.parts) else None
    if isinstance(batch, Numbers | Repeated):
        return batch
    if isinstance(batch, Values):
        return batch if batch.kind in _ATOMS or set(map(type, batch.values)) <= _ATOMS else None
    return batch if batch.slice(0, 0).encoded() or batch.ordinals() is not None else None

"""A table's columns as `FieldType`s, for the checks that come before a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from workbench.batch import Columns
from workbench.batch.arrow import ArrowValues, strings
from workbench.core.errors import ReadError
from workbench.expr.types import FieldType, Stray
from workbench.io.tables.convert import convert
from workbench.io.tables.schema import Schema, Spoiled
from workbench.plan.source import Misfit, Source


@dataclass(frozen=True, eq=False)
class FieldTypes(Mapping[str, FieldType]):
    """A column is judged when it is looked up, since most chains use few."""

    source: Source
    columns: Schema

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns.names)

    def __len__(self) -> int:
        return len(self.columns.names)

    def __getitem__(self, name: str) -> FieldType:
        known = self.columns.field_types
        if name not in known:
            if name not in self.columns.names:
                raise KeyError(name)
            kind, why = self.columns.type_and_reason(name)
            certain = self.columns.is_certain(name)
            with suppress(Misfit, ReadError):  # the run will mend or report it
                spoiled = self.columns.spoiled(name)
                stray = self._first_stray(name, spoiled) if spoiled else None
                known[name] = FieldType(kind, why, certain, stray)
            return known.get(name, FieldType(kind, why, certain))
        return known[name]

    def _first_stray(self, name: str, spoiled: Spoiled) -> Stray | None:
        """Reads from the top: the cell that a sample or a worker met need not be the first."""
        wanted = frozenset([name])
        (whole,) = self.source.splits(1, wanted)
        for batch, origin in whole.read(wanted, lambda text, error, where: None):
            if not isinstance(batch, Columns) or origin is None:
                continue
            column = batch.columns[name]
            cells = column.array if isinstance(column, ArrowValues) else strings(column.rows())
            unfit = convert(cells, spoiled.reading, self.columns.typing.missing).unfit
            for index in [] if unfit is None else np.flatnonzero(unfit).tolist():
                cell = cells[index].as_py()
                if spoiled.is_stray(cell.strip()) and (where := origin.locate(index)):
                    return Stray(cell, where, spoiled.others, spoiled.fixes)
        return None

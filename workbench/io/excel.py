"""Spreadsheets. A sheet is read whole in the kernel, and its records are sent to the workers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import time, timedelta
from typing import Any, NamedTuple

import numpy as np

from workbench.batch import Batch, Columns, Values
from workbench.batch.arrow import strings
from workbench.core.errors import ReadError
from workbench.expr.types import FieldType
from workbench.io.files import File, Paths
from workbench.io.source import Fields, FileSource, Parts, listing, pack
from workbench.io.tables import header
from workbench.io.tables.convert import complaint, convert
from workbench.io.tables.field_types import FieldTypes
from workbench.io.tables.header import Naming
from workbench.io.tables.schema import Schema, Typing, decimal_mark
from workbench.io.tables.sheets import Sheet, SheetRows, Sheets, cell_text, read_sheets, row_texts
from workbench.plan.source import Chunk, Reject, Split

SHEET = "sheet"

_BATCH = 8192
_BYTES_A_CELL = 8


class _Part(NamedTuple):
    batch: Columns
    origin: SheetRows
    faults: dict[int, tuple[str, Exception]]
    """The rows that are no records. They have a place in the batch all the same."""


class _Loaded(NamedTuple):
    files: tuple[File, ...]
    names: tuple[str, ...]
    parts: list[_Part]
    decisions: list[tuple[str, str]]
    schema: Schema = Schema((), Typing())


class ExcelFiles(FileSource):
    names_sheet = False
    """Whether records have their sheet's name in `SHEET`."""

    def __init__(
        self, path: Paths, sheet: Sheets, naming: Naming, typing: Typing, names_sheet: bool
    ) -> None:
        self.names_sheet = names_sheet
        self.sheet, self.naming, self.typing = sheet, naming, typing
        self._last: _Loaded | None = None
        super().__init__(path)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """What was loaded is a cache, which another release may have shaped otherwise."""
        self.__dict__.update(state, _last=None)

    def check(self) -> None:
        self._loaded()

    def _loaded(self) -> _Loaded:
        files, last = self.files(), self._last
        if last is None or last.files != files:
            books = (read_sheets(file, self.sheet, self.naming) for file in files if file.size)
            sheets = [sheet for book in books for sheet in book]
            last = self._last = _typed(files, sheets, self.naming, self.typing, self.names_sheet)
        return last

    def fields(self) -> tuple[str, ...] | None:
        return self._loaded().names or None

    def schema(self) -> Mapping[str, FieldType] | None:
        return FieldTypes(self, self._loaded().schema) or None

    def size(self) -> int:
        loaded = self._loaded()
        return sum(len(part.batch) for part in loaded.parts) * len(loaded.names) * _BYTES_A_CELL

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        parts = self._loaded().parts
        runs = pack([len(part.batch) for part in parts], count, lambda item, offset: True)
        return [
            Parts(_chunks, [_slice(parts[item], start, stop, fields) for item, start, stop in run])
            for run in runs
        ]

    def decisions(self) -> Sequence[tuple[str, str]]:
        return self._loaded().decisions


def _slice(part: _Part, start: int, stop: int | None, fields: Fields) -> _Part:
    stop = len(part.batch) if stop is None else min(stop, len(part.batch))
    columns = {
        name: column.slice(start, stop)
        for name, column in part.batch.columns.items()
        if fields is None or name in fields
    }
    origin = replace(part.origin, numbers=part.origin.numbers[start:stop])
    faults = {at - start: fault for at, fault in part.faults.items() if start <= at < stop}
    return _Part(Columns(columns, stop - start), origin, faults)


def _chunks(part: _Part, fields: Fields, reject: Reject) -> Iterator[Chunk]:
    start = 0
    for stop in [*sorted(part.faults), len(part.batch)]:
        for first in range(start, stop, _BATCH):
            some = _slice(part._replace(faults={}), first, min(first + _BATCH, stop), fields)
            yield Chunk(some.batch, some.origin)
        if stop in part.faults:
            reject(*part.faults[stop], part.origin.locate(stop))
        start = stop + 1


def _typed(
    files: tuple[File, ...],
    sheets: Sequence[Sheet],
    naming: Naming,
    typing: Typing,
    names_sheet: bool,
) -> _Loaded:
    total = sum(len(sheet.rows) for sheet in sheets)
    cells: dict[str, list[Any]] = {}
    noted: dict[str, set[type | None]] = {}
    start = 0
    for sheet in sheets:
        names = header.respell(sheet.names, list(cells))
        if cells and sheet.has_header:
            naming.require_alike(names, row_texts(sheet.rows[:20]), list(cells), sheet.origin.place)
        for index, name in enumerate(names):
            column = cells.setdefault(name, [None] * total)
            values = [row[index] if index < len(row) else None for row in sheet.rows]
            column[start : start + len(values)] = values
            if sheet.types is None or index in sheet.types:
                noted.setdefault(name, set()).add((sheet.types or {}).get(index))
        start += len(sheet.rows)
    if names_sheet:
        if SHEET in cells:
            raise ReadError(
                f"The records have a field {SHEET!r} already, so origin=True cannot add it."
            )
        cells[SHEET], noted[SHEET] = [sheet.title for sheet in sheets for _ in sheet.rows], {str}
    written = {name: kind for name, (kind, *others) in noted.items() if kind and not others}
    if not isinstance(typing.types, type | str):
        typing = replace(typing, types={**written, **(typing.types or {})})
    schema = Schema(list(cells), typing)
    columns, faults, decisions = _convert(cells, schema, written)
    parts, start = [], 0
    for sheet in sheets:
        stop = start + len(sheet.rows)
        own: dict[int, tuple[str, Exception]] = {
            at - start: (", ".join(map(cell_text, sheet.rows[at - start])), error)
            for at, error in faults.items()
            if start <= at < stop
        }
        own |= {bisect_left(sheet.origin.numbers, n): why for n, why in sheet.left_out.items()}
        batch = Columns({n: c.slice(start, stop) for n, c in columns.items()}, stop - start)
        parts.append(_Part(batch, sheet.origin, own))
        start = stop
    said = [decision for sheet in sheets for decision in sheet.decisions]
    topics = [(topic, listing(w for t, w in said if t == topic)) for topic in dict(said)]
    return _Loaded(files, tuple(cells), parts, [*topics, *decisions], schema)


def _convert(
    cells: dict[str, list[Any]], schema: Schema, written: Mapping[str, type]
) -> tuple[dict[str, Batch], dict[int, ValueError], list[tuple[str, str]]]:
    """Every cell goes through its text, so that a column has one type by the rules of CSV."""
    typing = schema.typing
    typed_in = ([c for c in column if c and isinstance(c, str)] for column in cells.values())
    shown = typing.decimal or decimal_mark(typed_in, "")
    schema.begin(None, {}, "", shown)
    schema.prove(cells)
    mark = shown or "."
    columns: dict[str, Batch] = {}
    faults: dict[int, ValueError] = {}
    decisions = {}
    for name, column in cells.items():
        kinds = {type(cell) for cell in column if cell not in (None, "")}
        if kinds in ({time}, {timedelta}) and not typing.declared(name):
            columns[name] = Values([None if cell == "" else cell for cell in column])
            (kind,) = kinds
            decisions[f"column {name}"] = kind.__name__
            schema.field_types[name] = FieldType(kind, "its cells are formatted so")
            continue
        texts = [
            cell_text(c).replace(".", mark) if type(c) is float else cell_text(c) for c in column
        ]
        schema.see(None, name, texts)
        reading = schema.rule(None, name).reading
        if reading.type is str:
            texts = list(map(cell_text, column))
        nulls = typing.missing.texts | (set() if written.get(name) is reading.type is str else {""})
        pairs = zip(column, texts, strict=True)
        array = strings([None if cell is None or text in nulls else text for cell, text in pairs])
        columns[name], unfit = convert(array, reading, typing.missing)
        for index in [] if unfit is None else np.flatnonzero(unfit).tolist():
            faults.setdefault(index, complaint(name, texts[index], reading))
    return columns, faults, list((dict(schema.decisions()) | decisions).items())

"""Spreadsheets. A sheet is read whole in the kernel, and its records are sent to the workers."""

from __future__ import annotations

import io
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import time, timedelta
from typing import Any, NamedTuple

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from workbench.batch import Batch, Columns, Values
from workbench.batch.arrow import strings
from workbench.core.errors import Fix, Location, ReadError
from workbench.expr.types import FieldType
from workbench.io import stamp
from workbench.io.files import File, Paths
from workbench.io.source import Fields, FileSource, Parts, listing, pack
from workbench.io.tables import header, notes, totals
from workbench.io.tables.convert import complaint, convert
from workbench.io.tables.field_types import FieldTypes
from workbench.io.tables.header import ROWS_JUDGED, Naming, Start
from workbench.io.tables.notes import ROWS_SAMPLED, Notes, Row
from workbench.io.tables.schema import Schema, Typing, decimal_mark
from workbench.plan.source import Chunk, Reject, Split

Sheets = str | int | tuple[str | int, ...] | None

SHEET = "sheet"

_BATCH = 8192
_BYTES_A_CELL = 8


@dataclass(frozen=True)
class SheetRows:
    """The `Origin` of some rows of a sheet."""

    file_name: str
    numbers: Sequence[int]
    place: str
    """The file's name, and the sheet's if several are read."""

    def line_numbers(self, count: int) -> Sequence[int]:
        return self.numbers

    def locate(self, index: int) -> Location:
        return Location(self.place, self.numbers[index])


class _Sheet(NamedTuple):
    names: tuple[str, ...]
    rows: list[list[Any]]
    origin: SheetRows
    decisions: list[tuple[str, str]]
    types: dict[int, type | None] | None
    """Those of its `Stamp`, if it has one."""
    left_out: Mapping[int, tuple[str, Exception]] = {}
    """The text of each row that is no record, and what it is, by the row's number."""
    has_header: bool = False
    """Whether its first row was taken for names, without a `Stamp` to say so."""
    title: str = ""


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
            books = (_read(file, self.sheet, self.naming) for file in files if file.size)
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


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[_text(cell).strip() for cell in row] for row in rows]


def _read(file: File, wanted: Sheets, naming: Naming) -> Iterator[_Sheet]:
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    try:
        book = CalamineWorkbook.from_filelike(content)
        ours = stamp.read(book, file.name) if file.ending == ".xlsx" else None
        several = isinstance(wanted, tuple)
        chosen = [
            _choose(book, one, file) for one in (wanted if isinstance(wanted, tuple) else [wanted])
        ]
        names = [sheet.name for sheet in chosen]
        others = ", ".join(repr(name) for name in book.sheet_names if name not in names)
        said = ", ".join(map(repr, names)) + (f" (sheet= can also be {others})" if others else "")
        for sheet in chosen:
            place = f"{file.name}[{sheet.name}]" if several else file.name
            table = _table(sheet, SheetRows(file.name, (), place), ours, naming)
            yield table._replace(decisions=[("sheet", said), *table.decisions], title=sheet.name)
    except CalamineError as error:
        raise ReadError(f"{file.name} cannot be read as a spreadsheet: {error}") from error


def _table(sheet: Any, origin: SheetRows, ours: stamp.Stamp | None, naming: Naming) -> _Sheet:
    place = origin.place
    rows: list[list[Any]] = sheet.to_python(empty_as_none=True)
    if ours and rows and naming.header is not False and not naming.skip:
        names = tuple(map(_text, rows[0]))
        if naming.names:
            names = naming.columns([names], Start(0, True), place)
        records = rows[1:] + [[None]] * (ours.records + 1 - len(rows))
        said = [("header", header.describe(Start(0, True), 0))]
        origin = replace(origin, numbers=range(2, len(records) + 2))
        return _Sheet(names, records, origin, said, ours.types)
    above = sheet.start[0] if sheet.start else 0
    skip = max(0, (naming.skip or 0) - above)
    rows, above = rows[skip:], above + skip
    head = _texts(rows[:ROWS_JUDGED])
    start = naming.start(head)
    naming.require_clear(head, start, place, range(above, above + len(head)))
    first = start.row + start.is_header
    used = [i for i in range(first, len(rows)) if any(_text(cell).strip() for cell in rows[i])]
    left_out: dict[int, tuple[str, Exception]] = {}
    found = _notes(rows, used, start, naming.skip_notes, place, above)
    for index in used if found else ():
        if note := found.get(tuple(rows[index])):
            text, number = notes.text_of(_texts([rows[index]])[0]), above + index + 1
            left_out[number] = text, note.left_out(text, Location(place, number))
    records = [[] if above + index + 1 in left_out else rows[index] for index in used]
    filled = ["x" * any(map(_text, column)) for column in zip(*filter(None, records), strict=True)]
    names = naming.columns([*head, filled], start, place)
    said = [("header", header.describe(start, above + start.row))]
    said += notes.decision([text for text, _ in left_out.values()])
    origin = replace(origin, numbers=[above + index + 1 for index in used])
    return _Sheet(names, records, origin, said, None, left_out, start.is_header)


def _notes(
    rows: Sequence[list[Any]],
    used: Sequence[int],
    start: Start,
    skip: bool | None,
    place: str,
    above: int,
) -> Notes:
    """Which of the `used` rows are no records. `above` counts the sheet's rows above `rows`."""
    if skip is False or not used or len(rows[0]) < 2:
        return {}

    def some(indices: Iterable[int], found: Notes) -> list[Row]:
        made = (Row(_texts([rows[i]])[0], tuple(rows[i]), above + i + 1) for i in indices)
        return [row for row in made if row.key not in found]

    found: Notes = {}
    if start.is_header and (top := [r for r in some(range(start.row + 1), {}) if any(r.cells)]):
        found = notes.Table(place, some(used[:ROWS_JUDGED], {}), skip).above(top)
    first = some(used[:ROWS_SAMPLED], found)
    last = some(range(max(used[0], used[-1] - notes.LONGEST_FOOTER), used[-1] + 1), found)
    sums = any(totals.is_labelled(row.cells) for row in (*first, *last))
    if sums or any(totals.is_unlabelled(row.cells) for row in last):  # only sums need every row
        first = some(used, found)
    return found | notes.Table(place, first, skip).below(last)


def _choose(book: CalamineWorkbook, wanted: str | int | None, file: File) -> Any:
    names = book.sheet_names
    if wanted is None:
        return _first_table(book)
    if isinstance(wanted, int) and wanted < len(names):
        wanted = names[wanted]
    if wanted not in names:
        listed = ", ".join(map(repr, names))
        error = ReadError(f"{file.name} has no sheet {wanted!r}. Its sheets are {listed}.")
        error.fixes = tuple(Fix(f"Read {name}", options={"sheet": name}) for name in names[:5])
        raise error
    return book.get_sheet_by_name(str(wanted), load_merged_cells=False)


def _first_table(book: CalamineWorkbook) -> Any:
    """The first visible sheet with several rows and columns: a cover of notes has one column."""
    visible = [s.name for s in book.sheets_metadata if str(s.visible).endswith("Visible")]
    sheets = []
    for name in visible or book.sheet_names:
        sheets.append(book.get_sheet_by_name(name, load_merged_cells=False))
        if min(sheets[-1].height, sheets[-1].width) > 1:
            return sheets[-1]
    return max(sheets, key=lambda sheet: sheet.height * sheet.width)


def _typed(
    files: tuple[File, ...],
    sheets: Sequence[_Sheet],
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
            naming.require_alike(names, _texts(sheet.rows[:20]), list(cells), sheet.origin.place)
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
            at - start: (", ".join(map(_text, sheet.rows[at - start])), error)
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
        texts = [_text(c).replace(".", mark) if type(c) is float else _text(c) for c in column]
        schema.see(None, name, texts)
        reading = schema.rule(None, name).reading
        if reading.type is str:
            texts = list(map(_text, column))
        nulls = typing.missing.texts | (set() if written.get(name) is reading.type is str else {""})
        pairs = zip(column, texts, strict=True)
        array = strings([None if cell is None or text in nulls else text for cell, text in pairs])
        columns[name], unfit = convert(array, reading, typing.missing)
        for index in [] if unfit is None else np.flatnonzero(unfit).tolist():
            faults.setdefault(index, complaint(name, texts[index], reading))
    return columns, faults, list((dict(schema.decisions()) | decisions).items())

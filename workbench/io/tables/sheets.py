"""The table in a sheet of a workbook: its names, and its rows as the cells hold them."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from workbench.core.errors import Fix, Location, ReadError
from workbench.io import stamp
from workbench.io.files import File
from workbench.io.tables import header, notes, totals
from workbench.io.tables.header import ROWS_JUDGED, Naming, Start
from workbench.io.tables.notes import ROWS_SAMPLED, Notes, Row

Sheets = str | int | tuple[str | int, ...] | None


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


class Sheet(NamedTuple):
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


def cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)


def row_texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[cell_text(cell).strip() for cell in row] for row in rows]


def read_sheets(file: File, wanted: Sheets, naming: Naming) -> Iterator[Sheet]:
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


def _table(sheet: Any, origin: SheetRows, ours: stamp.Stamp | None, naming: Naming) -> Sheet:
    place = origin.place
    rows: list[list[Any]] = sheet.to_python(empty_as_none=True)
    if ours and rows and naming.header is not False and not naming.skip:
        names = tuple(map(cell_text, rows[0]))
        if naming.names:
            names = naming.columns([names], Start(0, True), place)
        records = rows[1:] + [[None]] * (ours.records + 1 - len(rows))
        said = [("header", header.describe(Start(0, True), 0))]
        origin = replace(origin, numbers=range(2, len(records) + 2))
        return Sheet(names, records, origin, said, ours.types)
    above = sheet.start[0] if sheet.start else 0
    skip = max(0, (naming.skip or 0) - above)
    rows, above = rows[skip:], above + skip
    head = row_texts(rows[:ROWS_JUDGED])
    start = naming.start(head)
    naming.require_clear(head, start, place, range(above, above + len(head)))
    first = start.row + start.is_header
    used = [i for i in range(first, len(rows)) if any(cell_text(cell).strip() for cell in rows[i])]
    left_out: dict[int, tuple[str, Exception]] = {}
    found = _notes(rows, used, start, naming.skip_notes, place, above)
    for index in used if found else ():
        if note := found.get(tuple(rows[index])):
            text, number = notes.text_of(row_texts([rows[index]])[0]), above + index + 1
            left_out[number] = text, note.left_out(text, Location(place, number))
    records = [[] if above + index + 1 in left_out else rows[index] for index in used]
    filled = [
        "x" * any(map(cell_text, column)) for column in zip(*filter(None, records), strict=True)
    ]
    names = naming.columns([*head, filled], start, place)
    said = [("header", header.describe(start, above + start.row))]
    said += notes.decision([text for text, _ in left_out.values()])
    origin = replace(origin, numbers=[above + index + 1 for index in used])
    return Sheet(names, records, origin, said, None, left_out, start.is_header)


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
        made = (Row(row_texts([rows[i]])[0], tuple(rows[i]), above + i + 1) for i in indices)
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

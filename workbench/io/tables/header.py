"""Where a table starts below its titles, whether its first row is names, and what they are."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from workbench.core.errors import Fix, Location, ReadError, brief
from workbench.io.tables.readings import kind_of

Cells = Sequence[str]
Rows = Sequence[Cells]

ROWS_JUDGED = 80
_MOST_TITLES = 50
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?")
_YEAR = re.compile(r"(1[89]|20)\d\d|2100")


class Start(NamedTuple):
    row: int
    """The index of the table's first row."""
    is_header: bool
    rival: int | None = None
    """A row above that may as well be the header, with blank names."""


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    size = len(row)
    while size and not row[size - 1]:
        size -= 1
    return size


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def find_start(rows: Rows, header: bool | None, titles: bool = True) -> Start:
    """Judge the first rows, whose cells are stripped. With `titles`, some may be skipped."""
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        return Start(len(rows), False)
    if titles:
        used = used[_comments([rows[index] for index in used]) :]
    start, most, rival = used[0], _filled(rows[used[0]]), None
    for place, index in enumerate(used[1 : _MOST_TITLES if titles else 0], 1):
        if _filled(rows[index]) > most:
            above, below = [rows[i] for i in used[:place]], [rows[i] for i in used[place + 1 :]]
            if _starts_table(rows[index], above, below, gap=not any(rows[index - 1])):
                plain = any(rows[index - 1]) and not is_surely_header(rows, index)
                as_wide = len(rows[index - 1]) >= extent(rows[index])
                start, rival = index, index - 1 if plain and as_wide else None
            most = _filled(rows[index])
    if header is None:
        header = _is_header(rows[start], [rows[index] for index in used if index > start])
    return Start(start, header, rival)


def _comments(rows: Rows) -> int:
    """How many rows that start with # stand above a sure header. They may be wider than it."""
    count = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
    words = count and all(kind_of(cell) is str for cell in rows[count])
    return count if words and is_surely_header(rows, count) else 0


def is_surely_header(rows: Rows, index: int) -> bool:
    return _unlike_its_column(rows[index], [row for row in rows[index + 1 :] if any(row)])


def _starts_table(row: Sequence[str], above: Rows, below: Rows, gap: bool) -> bool:
    """Whether all `above` are titles. The less sure the header, the more the rest must show."""
    most, widest = max(map(_filled, above)), max(map(extent, above))
    longest = max(map(len, above))
    wider = sum(extent(other) > most or len(other) > longest for other in below)
    named = _is_header(row, below)
    if named and gap and most == 1 and widest < extent(row) and (longest >= len(row) or not below):
        return True
    if not below or 2 * wider < len(below):
        return False
    if named and _unlike_its_column(row, below):
        return not any(_names_columns(other, row, below) for other in above)
    if widest >= extent(row):
        return False
    if named and gap:
        return most == 1 or len(above) == 1 or longest < len(row)
    # It may also be one column, in which some cells hold a delimiter.
    return most == 1 and len(above) <= 2 and wider >= 0.9 * len(below) and (named or longest == 1)


def _names_columns(other: Sequence[str], row: Sequence[str], below: Rows) -> bool:
    """Whether `other` is a header with a blank name, and `row` only a record with odd values."""
    if not other[0] and all(other[1:]) and len(other) == len(row):  # above an unnamed index
        return True
    typed = any(kind_of(cell) not in (str, type(None)) for cell in row)
    return typed and len(other) >= len(row) and _filled(other) > 1 and not _has_years(row, below)


def _column(rows: Rows, index: int) -> list[str]:
    return [row[index] for row in rows[:20] if index < len(row) and row[index]]


def _unlike_its_column(row: Sequence[str], below: Rows) -> bool:
    """Whether a cell is of another kind than the numbers or dates below it."""
    for index, cell in enumerate(row):
        own = kind_of(cell)
        if own not in (float, type(None)):
            kinds = Counter(map(kind_of, _column(below, index)))
            del kinds[type(None)]
            if kinds and kinds.most_common(1)[0][0] not in (str, own):
                return True
    return _has_years(row, below)


def _has_years(row: Sequence[str], below: Rows) -> bool:
    """Whether the row's only numbers are years, above columns that are not."""
    numbers = [index for index, cell in enumerate(row) if kind_of(cell) is float]
    if not numbers or not all(_YEAR.fullmatch(row[index]) for index in numbers):
        return False
    if any(cell in _column(below, index) for index, cell in enumerate(row)):
        return False
    if len(numbers) > 1 and len({int(row[i + 1]) - int(row[i]) for i in _runs(numbers)}) == 1:
        return not all(_YEAR.fullmatch(cell) for cell in _column(below, numbers[0]))
    values = [cell for index in numbers for cell in _column(below, index)]
    return bool(values) and not any(len(cell) == 4 and cell.isdigit() for cell in values)


def _runs(indices: Sequence[int]) -> list[int]:
    return [index for index in indices if index + 1 in indices]


def _is_header(row: Sequence[str], below: Rows) -> bool:
    if all(kind_of(cell) in (str, type(None)) for cell in row) or _unlike_its_column(row, below):
        return True
    # What pandas writes for columns that have no names.
    counts_up = list(row) == [str(index) for index in range(len(row))]
    return counts_up and not all(cell.lstrip("-").isdigit() for r in below for cell in r if cell)


def _may_be_categories(row: Cells, below: Rows) -> bool:
    """Whether a row is a label and then numbers in order, like the header of a crosstab."""

    def numbers(cells: Cells) -> list[float]:
        return [float(cell.replace(",", ".")) for cell in cells if _PLAIN_NUMBER.fullmatch(cell)]

    def rises(values: Sequence[float]) -> bool:
        return all(left < right for left, right in pairwise(values))

    own = numbers(row)
    labels = row[: extent(row) - len(own)]
    if len(own) < 2 or not labels or any(kind_of(c) not in (str, type(None)) for c in labels):
        return False
    if labels[0] in _column(below, 0):
        return False
    steps = {round(right - left, 9) for left, right in pairwise(own)}
    if len(own) > 2 and len(steps) == 1 and steps != {0}:
        return True
    # An age and a salary rise too, but far, and in every row.
    usual = own[-1] - own[0] > 10 * len(own) and all(rises(numbers(other)) for other in below)
    return rises(own) and not usual


def refusal(message: str, *choices: tuple[str, str, object]) -> ReadError:
    """An error with the options that settle it, each as its meaning, its name and its value."""
    advice = ", or ".join(f"{name}={value!r} if {when}" for when, name, value in choices)
    error = ReadError(f"{message} Pass {advice}.")
    error.fixes = tuple(
        Fix(when[0].upper() + when[1:], options={name: value}) for when, name, value in choices
    )
    return error


_HEADER_OR_NOT = ("it is names", "header", True), ("it is a record", "header", False)


@dataclass(frozen=True)
class Naming:
    """The options that say where a table is and what its columns are called."""

    header: bool | None = None
    skip: int | None = None
    names: tuple[str, ...] | None = None
    skip_notes: bool | None = None

    def start(self, rows: Rows) -> Start:
        """`rows` begins after the lines that `skip` names."""
        start = find_start(rows, self.header, self.skip is None and self.header is not False)
        if self.names is None or self.header is not None or not start.is_header:
            return start
        # Who gives names mostly has none in the file, so a row of words alone is a record.
        same = [cell.casefold() for cell in rows[start.row]] == [n.casefold() for n in self.names]
        return (
            start if same or is_surely_header(rows, start.row) else find_start(rows, False, False)
        )

    def require_clear(self, rows: Rows, start: Start, file: str, lines: Sequence[int]) -> None:
        """Refuse a `start` that has a rival. `lines` counts the lines above each row."""
        if start.rival is not None:
            line, text = lines[start.rival], brief(", ".join(filter(None, rows[start.rival])))
            raise refusal(
                f"The row {text} ({Location(file, line + 1)}) may be a title, "
                "or a header with blank names.",
                ("it is a title", "skip", lines[start.row]),
                ("it is the header", "skip", line),
            )
        first, *below = [*filter(any, rows[start.row : ROWS_JUDGED])] or [[]]
        undecided = self.header is None and self.names is None and not start.is_header
        if undecided and below and _may_be_categories(first, below):
            where = Location(file, lines[start.row] + 1)
            message = f"The row {brief(', '.join(first))} ({where}) may be names or a record."
            raise refusal(message, *_HEADER_OR_NOT)

    def require_alike(self, names: Cells, rows: Rows, known: Cells, file: str) -> None:
        """Refuse a later file's header if neither its `rows` nor the `known` names bear it out."""
        if self.header is not None or self.names or is_surely_header([names, *rows[:20]], 0):
            return
        # Files without headers may begin with one value, but then it tends to come again.
        shared = [i for i, name in enumerate(names) if name in known]
        recurs = any(names[i] in _column(rows, i) for i in shared)
        if len(shared) < min(len(names), len(known)) and (len(shared) < 2 or recurs):
            raise refusal(
                f"The first row of {file}, {brief(', '.join(names))}, is unlike that of the "
                "tables before it, and may be names or a record.",
                *_HEADER_OR_NOT,
            )

    def columns(self, rows: Rows, start: Start, file: str) -> tuple[str, ...]:
        table = list(filter(any, rows[start.row :]))
        if not table:
            return self.names or ()
        first = table[0]
        if start.is_header and first[-1]:
            width = len(first)
        elif start.is_header:
            # A blank name at the end is a stray separator, unless there are values under it.
            width = max(min(extent(row), len(first)) for row in table)
        else:
            usual = Counter(map(len, table)).most_common(1)[0][0]
            width = max(min(extent(row), max(usual, len(first))) for row in table)
        if self.names is None:
            return unique_names(first[:width] if start.is_header else [""] * width)
        if len(self.names) < width:
            raise ReadError(f"names= has {len(self.names)} names, but {file} has {width} columns.")
        return self.names


def unique_names(cells: Sequence[str]) -> tuple[str, ...]:
    """Names for a header's cells.

    >>> unique_names(["id", "", "id"])
    ('id', 'column_2', 'id_2')
    """
    written = [unicodedata.normalize("NFC", cell) for cell in cells]
    reserved, names, copies = set(written), dict[str, None](), Counter[str]()
    for place, cell in enumerate(written, 1):
        name = base = cell or f"column_{place}"
        while name in names or (name != cell and name in reserved):
            copies[base] += 1
            name = f"{base}_{copies[base] + 1}"
        names[name] = None
    return tuple(names)


def respell(names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """A later file's names, in the letter case of the `known` ones."""
    own, exact = set(names), set(known)
    spellings = {name.casefold(): name for name in known if name not in own}
    return tuple(name if name in exact else spellings.pop(name.casefold(), name) for name in names)


def describe(start: Start, titles: int) -> str:
    words = "the first row names the columns" if start.is_header else "none"
    return words + (f", after {titles} skipped line{'s' * (titles > 1)}" if titles else "")

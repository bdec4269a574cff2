"""A CSV file's dialect, titles and header, judged from its head."""

from __future__ import annotations

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from workbench.core.errors import ReadError
from workbench.io import lines
from workbench.io.csv.dialect import WHITESPACE, Dialect
from workbench.io.encodings import HEAD
from workbench.io.lines import Lines, Piece
from workbench.io.tables import notes
from workbench.io.tables.header import ROWS_JUDGED, Naming, Start, extent, is_surely_header, refusal
from workbench.io.tables.notes import ROWS_SAMPLED, Note, Row
from workbench.io.tables.readings import kind_of

DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar"}
MAX_COLUMNS = 100_000

_LONGEST_CELL = 100_000  # what the csv module takes without a change to its global limit
_STRAY = re.compile(r'[\t;|"]|,(?! )')
_FENCE = re.compile(rb"```[a-z]*\s*", re.IGNORECASE)
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]
    start: Start
    titles: int
    """The lines above the table."""
    lines: int
    """The lines above its first record."""
    size: int
    """No fewer than the bytes in those lines."""
    spare: int
    """The empty cells that records usually end with, beyond the columns."""
    skipped: frozenset[tuple[bytes, Note]] = frozenset()
    """Rows that are no records wherever they stand: files are often joined with their headers."""
    quotes_text: bool = False
    """Whether quotes are usual where none are needed."""
    end_unseen: bool = False
    """Whether the file has yet to be searched for a footer."""

    def row(self, written: bytes, cells: Sequence[str], line: int | None = None) -> Row:
        """`write_csv` marks a record that looks like a note with needless quotes at its start."""
        marked = not self.quotes_text and written.startswith(b'"')
        needless = marked and self.dialect.delimiter not in cells[0] and '"' not in cells[0]
        return Row(cells, written, line, needless)


class Head(NamedTuple):
    layout: Layout
    rows: Sequence[Row]
    """The first records."""
    whole: bool
    """Whether those are all."""
    notes: Sequence[str] = ()
    """The rows that were left out from among them."""

    def without(self, found: Mapping[Any, Note], others: Sequence[Row] = ()) -> Head:
        """The head of a file in which these rows, as written, are no records."""
        layout = replace(self.layout, skipped=self.layout.skipped.union(found.items()))
        rows = [row for row in self.rows if row.key not in found]
        texts = [notes.text_of(row.cells) for row in (*self.rows, *others) if row.key in found]
        return Head(layout, rows, self.whole, [*self.notes, *texts])


class _Table(NamedTuple):
    rows: list[list[str]]
    starts: list[int]
    """Each row's first line, and the line after the last row."""


def head_lines(piece: Piece, skip: int) -> tuple[list[bytes], bool]:
    """The first lines, and whether they are all."""
    found: list[bytes] = []
    size = 0
    for data, _, _ in lines.whole_lines(lines.utf8_parts(piece, HEAD), Lines(piece.file, 0, 0)):
        found += data.splitlines(keepends=True)
        size += len(data)
        if size >= HEAD and (skip := max(skip, _first_filled(found, skip))) < len(found) - 2:
            return found, False
    return found, True


def _first_filled(raw: Sequence[bytes], start: int) -> int:
    filled = (index for index in range(start, len(raw)) if raw[index].strip(b" \t\r\n,;|"))
    return next(filled, len(raw))


@lru_cache(maxsize=32)
def sniff(piece: Piece, delimiter: str | None, quote: str | None, naming: Naming) -> Head:
    if piece.file.ending in (".xlsx", ".xls", ".xlsm", ".parquet"):
        raise ReadError(f"{piece.file.name} is not delimited text. wb.read picks the right reader.")
    skip = naming.skip or 0
    raw, whole = head_lines(piece, skip)
    declared = _DECLARATION.fullmatch(raw[0].decode(errors="replace")) if raw and not skip else None
    if declared:
        delimiter, skip = delimiter or declared[1], 1
    if skip < len(raw):
        skip = _first_filled(raw, skip)
    fenced = naming.skip is None and skip < len(raw) and _FENCE.fullmatch(raw[skip])
    if fenced:  # copied from Markdown
        skip = _first_filled(raw, skip + 1)
    text = [line.decode(errors="replace") for line in raw[skip:]]
    marks = [delimiter] if delimiter else DELIMITERS
    if any(line.count(mark) >= MAX_COLUMNS for line in text[:1] for mark in marks):
        raise ReadError(f"{piece.file.name} has more than the limit of {MAX_COLUMNS:,} columns.")
    if delimiter in (None, " "):
        _refuse_aligned(text, delimiter, piece.file.name)
    delimiter = delimiter or _delimiter(text, quote, naming, piece.file.ending)
    dialect = Dialect(delimiter, quote, _is_padded(text, delimiter, quote))
    if naming.header is None and _has_quoted_names(text, dialect):
        naming = replace(naming, header=True)
    rows, starts = _table(text, dialect, ROWS_SAMPLED)
    if len(rows) > 1 and not whole:
        rows.pop()  # the head may end inside its quotes
    start = naming.start(rows[:ROWS_JUDGED])
    naming.require_clear(rows, start, piece.file.name, [skip + line for line in starts])
    names = naming.columns(rows, start, piece.file.name)
    first = start.row + start.is_header
    used = [i for i in range(first, len(rows)) if 0 < extent(rows[i]) <= len(names)]
    usual = Counter([len(rows[i]) for i in used]).most_common(1)[0][0] if used else 0
    above = skip + starts[first]
    size = sum(map(len, raw[:above])) + 3  # with a byte order mark
    titles, spare = skip + starts[start.row], max(0, usual - len(names))
    openings = [line[:1] for line in (*raw[titles : titles + 1], *raw[above : above + 1])]
    quotes_text = b'"' in openings[:1] and not openings[-1].isalpha()
    layout = Layout(dialect, names, start, titles, above, size, spare, quotes_text=quotes_text)

    def row(index: int) -> Row:
        line, stop = skip + starts[index], skip + starts[index + 1]
        written = raw[line] if stop == line + 1 else b"".join(raw[line:stop])
        return layout.row(written.rstrip(b"\r\n"), rows[index], line + 1)

    if delimiter == WHITESPACE:  # a short row is rejected, as its gap could be anywhere
        used = [index for index in used if len(rows[index]) == len(names)]
    head = Head(layout, list(map(row, used)), whole and len(rows) < ROWS_SAMPLED)
    if fenced:
        head = head.without({b"```": Note("a Markdown fence")})
    if naming.skip_notes is False or not start.is_header:
        return head
    top = [row(index) for index in range(first) if any(rows[index])]
    found: dict[Any, Note] = {}
    if top:
        found = notes.Table(piece.file.name, head.rows, naming.skip_notes).above(top)
    if declared:
        found[raw[0].rstrip()] = Note("a repeated title")
    # A byte order mark proves that another file began here.
    return head.without(found | {BOM_UTF8 + key: Note(note.what) for key, note in found.items()})


def _refuse_aligned(text: Sequence[str], delimiter: str | None, file: str) -> None:
    """Columns that are lined up with spaces would be read as one, or be scattered over many."""
    first = [line for line in text[:ROWS_JUDGED] if line.strip()]
    if not any("  " in line.strip() for line in first):
        return
    if delimiter is None and any(mark in first[0] for mark in DELIMITERS):
        return
    rows = [line.split() for line in first]
    numbers = any(kind_of(cell) is float for cell in rows[-1])
    even = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if even and (numbers or delimiter):
        raise refusal(
            f"The columns of {file} seem to be lined up with spaces.",
            ("every run of spaces is a delimiter", "delimiter", WHITESPACE),
            *([] if delimiter else [("it is one column", "delimiter", ",")]),
        )


def cells(line: bytes, dialect: Dialect) -> list[str]:
    return next(iter(_table([line.decode(errors="replace")], dialect, 1).rows), None) or [""]


def _table(text: Sequence[str], dialect: Dialect, limit: int) -> _Table:
    if dialect.single is not dialect or f"\\{dialect.quote}" in "".join(text):
        data = "".join(text).encode()
        with suppress(ValueError):  # whoever reads that record rejects it
            data = dialect.single.unescaped(dialect.simplified(data))
        text = [line.decode() for line in data.splitlines(keepends=True)]
        dialect = dialect.single
    reader = csv.reader(
        text,
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        skipinitialspace=dialect.padded,
    )
    table = _Table([], [0])
    try:
        for row in islice(reader, limit):
            table.rows.append(list(map(str.strip, row)))
            table.starts.append(reader.line_num)
    except csv.Error:  # a cell past the module's limit: what came before it will do
        if not table.rows and len(text[0]) > _LONGEST_CELL:
            shorter = re.sub(r"([^\t;,|\"]{1000})[^\t;,|\"\r\n]+", r"\1", text[0])
            if shorter != text[0]:
                return _table([shorter, *text[1:]], dialect, limit)
    return table


def _delimiter(text: Sequence[str], quote: str | None, naming: Naming, ending: str) -> str:
    """The one under which most rows agree with their header."""
    joined = "".join(text[: 2 * ROWS_JUDGED])
    tables = {
        d: _table(text, Dialect(d, quote), ROWS_JUDGED).rows for d in DELIMITERS if d in joined
    }
    scores = {delimiter: _agreement(rows, naming) for delimiter, rows in tables.items()}
    if scores.get("\t") and ending in (".tsv", ".tab"):
        return "\t"
    if list(scores) == [","] and _is_column_of_decimals(text, naming):
        return ";"
    best = max(scores, key=scores.__getitem__, default=",")
    if scores.get(best) and not _is_column_of_lists(text, tables[best], best, naming):
        return best
    # One column: any delimiter will do that cuts no cell.
    return next((d for d in ",\t;|" if all(len(row) < 2 for row in tables.get(d, ()))), ",")


def _agreement(rows: Sequence[Sequence[str]], naming: Naming) -> float:
    start = naming.start(rows)
    table = [row for row in rows[start.row :] if any(row)]
    if not table or len(table[0]) < 2:
        return 0
    width = len(table[0])
    marks = (
        1 if extent(row) <= width <= len(row) else 0.8 if 1 < len(row) < width else 0.4
        for row in table
        if extent(row) <= width
    )
    fit = sum(marks) / len(table) * (0.5 if start.row and not start.is_header else 1)
    # Under the wrong delimiter, names hold the right one, and records pass for titles.
    stray = sum(len(_STRAY.findall(cell)) for cell in table[0] if kind_of(cell) is str)
    titles = sum(map(any, rows[: start.row]))
    return fit + 0.4 * width / (width + stray) - 0.2 * titles / (titles + len(table))


def _is_column_of_decimals(text: Sequence[str], naming: Naming) -> bool:
    name, *cells = [line.strip() for line in text[:ROWS_JUDGED] if line.strip()]
    if naming.header is False or "," in name or kind_of(name) is not str:
        return False
    return all(kind_of(cell) in (float, type(None)) for cell in cells)


def _is_column_of_lists(
    text: Sequence[str], rows: Sequence[Sequence[str]], delimiter: str, naming: Naming
) -> bool:
    """Whether one word above rows like `red;blue` is their column's name rather than a title."""
    start = naming.start(rows).row
    if not start or not all(map(any, rows[:start])) or is_surely_header(rows, start):
        return False
    one_word = bool(re.fullmatch(r"\w+\s*", text[0]))
    return one_word and (start > 1 or delimiter != "," or ", " in text[1])


def _has_quoted_names(text: Sequence[str], dialect: Dialect) -> bool:
    """Whether the first line has quotes round every cell, numbers too, unlike the next."""
    if dialect.quote != '"' or not text:
        return False
    between = f"(?:{re.escape(dialect.delimiter)})?"  # with none, the two quotes are one in a cell
    quoted = re.compile(rf'"[^"]*+"(?:{between}"[^"]*+")*+[\r\n]*').fullmatch
    if len(text[0]) > _LONGEST_CELL or not quoted(text[0]):
        return False
    (names, *below), starts = _table(text, dialect, 2)
    if all(kind_of(name) is str for name in names):
        return False
    return not below or (len(below[0]) == len(names) and not quoted("".join(text[1 : starts[2]])))


def _is_padded(text: Sequence[str], delimiter: str, quote: str | None) -> bool:
    rows = [row for row in text[:ROWS_JUDGED] if delimiter in row]
    bare = "".join(rows)
    if quote:
        bare = "".join(bare.split(quote)[::2])
    gaps = re.findall(rf"{re.escape(delimiter)}([^\r\n{re.escape(delimiter)}])", bare)
    return delimiter not in (" ", WHITESPACE) and bool(gaps) and set(gaps) == {" "}

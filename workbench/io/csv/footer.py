"""The totals and notes at the end of a CSV file."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.io import lines
from workbench.io.csv.dialect import Dialect
from workbench.io.csv.layout import Layout, cells
from workbench.io.lines import Piece
from workbench.io.tables import notes
from workbench.io.tables.notes import Row

_TAIL = 16 << 10


def is_in_reach(piece: Piece) -> bool:
    """Whether a file's end can be read without all before it."""
    return piece.file.plain and piece.decided().cuttable


def last_lines(piece: Piece) -> list[bytes]:
    if is_in_reach(piece):
        piece = piece._replace(start=max(0, piece.file.size - _TAIL))
    tail = b""
    for part in lines.utf8_parts(piece):
        tail = (tail + part[-_TAIL:])[-_TAIL:]
    return tail.splitlines()[1:]  # the first may be only the end of one


def may_end(data: bytes, layout: Layout) -> bool:
    """Whether some records would have a footer to judge, if they were a file's last."""
    last = data[-_TAIL:].splitlines()
    return bool(suspects(last, layout))


def suspects(last: Sequence[bytes], layout: Layout) -> list[Row]:
    """The last lines and their cells, as far up as they may stand below the table."""
    dialect, found = layout.dialect, list[Row]()
    for line in reversed(last if len(layout.names) > 1 else ()):
        line = line.rstrip(b"\r\n")
        if dialect.blank.fullmatch(line):
            found += [Row([""], b"")] * bool(found)
            continue
        if len(found) > notes.LONGEST_FOOTER or len(line) > _TAIL or _ends_a_cell(line, dialect):
            break
        row = layout.row(line, cells(line, dialect))
        if row.is_record or not notes.may_be_footer(row.cells):
            break
        found.append(row)
    return found[::-1]


def _ends_a_cell(line: bytes, dialect: Dialect) -> bool:
    """Whether the line may have begun inside quotes."""
    return dialect.quote is not None and line.count(dialect.quote.encode()) % 2 == 1

"""The totals and notes at the end of a CSV file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.io import lines
from workbench.io.csv.dialect import Dialect
from workbench.io.csv.layout import Layout, cells
from workbench.io.lines import Piece
from workbench.io.tables import notes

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
    last = data[-_TAIL:].rstrip(b" \t\r\n" + layout.dialect.delimiter.encode()).splitlines()
    return bool(suspects(last, layout))


def suspects(last: Sequence[bytes], layout: Layout) -> dict[bytes, list[str]]:
    """Those of the last lines that may stand below the table, and their cells."""
    return dict(reversed(list(_from_the_end(last, layout)))) if len(layout.names) > 1 else {}


def _from_the_end(last: Sequence[bytes], layout: Layout) -> Iterator[tuple[bytes, list[str]]]:
    dialect, count = layout.dialect, 0
    for line in reversed(last):
        line = line.rstrip(b"\r\n")
        if dialect.blank.fullmatch(line):
            continue
        if len(line) > _TAIL or _ends_a_cell(line, dialect) or layout.marks_a_record(line):
            return
        row = cells(line, dialect)
        if (count := count + 1) > notes.LONGEST_FOOTER or not notes.may_be_footer(row):
            return
        yield line, row


def _ends_a_cell(line: bytes, dialect: Dialect) -> bool:
    """Whether the line may have begun inside quotes."""
    return dialect.quote is not None and line.count(dialect.quote.encode()) % 2 == 1

"""Whether a row is labelled as a total, and whether the records above bear that out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from workbench.batch.arrow import strings
from workbench.io.tables.convert import convert
from workbench.io.tables.header import Cells
from workbench.io.tables.readings import Reading, fits, kind_of
from workbench.io.tables.schema import Missing, decimal_mark

_WORD = re.compile(
    r"\b(?:(?:sub-?)?totals?|totaal|totale|(?:zwischen)?summe|(?:ins)?gesamt(?:ergebnis)?)\b",
    re.IGNORECASE,
)
_GRAND_TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum)|totaa?l|totale|total général|summe|(ins)?gesamt(ergebnis)?",
    re.IGNORECASE,
)
_LONGEST_LABEL = 5  # words
_SIGNS = "$€£¥% "
_BEYOND_CHANCE = 10  # if so many numbers add up, the row's other cells may be averages or rates


def label(row: Cells) -> tuple[int, str]:
    """The first cell that is filled, and its index."""
    return next(((index, cell) for index, cell in enumerate(row) if cell), (0, ""))


def is_grand_total(row: Cells) -> bool:
    return bool(_GRAND_TOTAL.fullmatch(label(row)[1].rstrip(": ")))


def is_labelled(row: Cells) -> bool:
    """Whether it has a label like Total, Subtotal or North total."""
    short = (cell for cell in row[:3] if cell.count(" ") < _LONGEST_LABEL)
    return any(map(_WORD.search, short)) or is_grand_total(row)


def is_subtotal(row: Cells) -> bool:
    """Whether its label can be no record's name, unlike Total Oil."""
    return bool(re.search(r"\b(sub-?totals?|zwischensumme)\b", " ".join(row[:3]), re.IGNORECASE))


def is_unlabelled(row: Cells) -> bool:
    """Whether it has numbers alone, after an empty cell where a label would be."""
    return not row[0] and any(row) and all(kind_of(cell) is float for cell in row if cell)


def may_have_labels(text: str) -> bool:
    """A quick test, for many rows at once."""
    text = text.lower()
    return "tota" in text or "sum" in text or "gesamt" in text


@dataclass
class _Column:
    """A cell that may be a total, and the numbers above it, under one decimal mark."""

    index: int
    reading: Reading
    cell: str
    sum: float = 0.0
    count: int = 0
    least: float = np.inf
    most: float = -np.inf

    def add(self, cells: Any) -> None:
        batch = convert(pc.utf8_trim(cells, _SIGNS), self.reading, Missing()).batch
        missing = batch.missing()
        numbers = (batch if missing is None else batch.keep(~missing)).numbers()
        if numbers is not None and len(numbers):
            self.sum += float(numbers.sum())
            self.count += int(np.count_nonzero(numbers))
            self.least, self.most = min(self.least, numbers.min()), max(self.most, numbers.max())

    @property
    def total(self) -> float:
        return float(self.reading.parser()(self.cell))

    def adds_up(self) -> bool:
        """To the last digit that the total shows, and too closely for chance."""
        places = len(self.cell.partition(self.reading.spelling)[2])
        rounding = min(0.5 * 10.0**-places, 1e-9 + 1e-3 * abs(self.sum))
        return abs(self.total - self.sum) <= rounding + 1e-13 * abs(self.sum)


def adds_up(
    row: Cells,
    records: Sequence[Cells],
    read: Callable[[Sequence[int]], Iterator[Sequence[Any]]] | None = None,
    fewest: int = 2,
) -> bool | None:
    """Whether a row holds its columns' sums; `None` if it may hold sums of something else.

    If `records` are only the first, `read` gives the whole of some columns, in parts.
    """
    cells = {index: cell.strip(_SIGNS) for index, cell in enumerate(row) if cell}
    above = {i: [other[i] if i < len(other) else "" for other in records] for i in cells}
    marks = decimal_mark([[*above[index], cells[index]] for index in cells], "") or ".,"
    if not any(mark in "".join(above[i]) + cells[i] for i in cells for mark in ".,"):
        marks = "."
    readings = [Reading(float, mark, grouped=True, declared=True) for mark in marks]
    columns = [_Column(i, r, cell) for i, cell in cells.items() for r in readings if fits(r, cell)]
    indices = [column.index for column in columns]
    for part in read(indices) if read and indices else [[strings(above[i]) for i in indices]]:
        for column, texts in zip(columns, part, strict=True):
            column.add(texts)
    columns = [column for column in columns if column.count]
    counts = {c.index: c.count for c in columns if c.count >= fewest and c.adds_up()}
    if counts and (
        sum(counts.values()) >= _BEYOND_CHANCE or all(c.index in counts for c in columns)
    ):
        return True
    too_small = all(0 < c.total <= c.most and c.least >= 0 and not c.adds_up() for c in columns)
    return False if columns and too_small else None

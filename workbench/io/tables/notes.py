"""Rows in a table that are not records: units below its header, and totals and notes at its end."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product, takewhile

from workbench.core.errors import ReadError, brief
from workbench.io.tables.readings import MARKERS, Reading, kind_of

Row = Sequence[str]

LONGEST_FOOTER = 30

_TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum)|totaa?l|totale|total général|summe|(ins)?gesamt(ergebnis)?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"((data )?sources?|(foot)?notes?|quelle)\s*:|(generated|exported|printed) (on|at|by)\b"
    r"|copyright |©|[#*]+ |```|\(?\d+ (rows?|records?)( affected| selected)?[.)]?$",
    re.IGNORECASE,
)
_MEASURE = (
    r"(?:[kMGcdmµμun]?(?:m|g|s|[lL]|Wh?|V|A|Hz|Pa|J|N|B|mol|bar)|h|hPa|min|sec|t|K|ft|in|lbs?|mi"
    r"|mph|rpm|pp[mb]|dB|psi|deg ?[CF]?|°[CF]?|%|[$€£¥]|USD|EUR|GBP|CHF|pcs|years|days|hours)"
    r"(?:\^?-?[123]|[²³])?"
)
_UNIT = re.compile(rf"[(\[][^\d()\[\]][^()\[\]]*[)\]]|{_MEASURE}(?:[/·* ]{_MEASURE})*")
_RULE = re.compile(r"[-=+]{3,}")


def _is_typed(rows: Sequence[Row], index: int) -> bool:
    """Whether a column begins with numbers or dates."""
    kinds = {kind_of(row[index]) for row in rows[:20] if index < len(row)} - {type(None)}
    return bool(kinds) and str not in kinds


def is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row under a header only gives units, or underlines it."""
    cells = {index: cell for index, cell in enumerate(row) if cell not in MARKERS}
    if len(row) < 2 or not cells or any(kind_of(cell) is not str for cell in cells.values()):
        return False
    if all(row) and all(map(_RULE.fullmatch, cells.values())):
        return True
    units = [cell for i, cell in cells.items() if _UNIT.fullmatch(cell) and _is_typed(below, i)]
    return len(units) == len(cells) or len(set(units)) > 1


def _label(row: Row) -> tuple[int, str]:
    return next(((index, cell) for index, cell in enumerate(row) if cell), (0, ""))


def _is_total(row: Row) -> bool:
    return bool(_TOTAL.fullmatch(_label(row)[1].rstrip(": ")))


def may_be_footer(row: Row) -> bool:
    """Whether a last row needs a closer look."""
    first = row[0]
    is_remark = " " in first and not any(row[1:]) and kind_of(first) is str
    return is_remark or _is_total(row) or bool(_NOTE.match(first))


def footer(last: Sequence[Row], first: Sequence[Row], whole: bool, eager: bool, file: str) -> int:
    """How many of the `last` rows stand below the table. The `first` rows may be its `whole`.

    Empty rows count among the `last`. A total that the records do not bear out is refused,
    unless `eager`.
    """
    rows = list(takewhile(lambda row: not any(row) or may_be_footer(row), reversed(last)))[::-1]
    above = [row for row in first if row not in rows] if rows else []
    for place, row in enumerate(rows if above else ()):
        index, label = _label(row)
        if not label:
            continue
        if _NOTE.match(label):
            alone = not any(row[1:]) and all(any(other[1:]) for other in above)
            found = alone or _is_typed(above, 0)
        elif not _is_total(row):  # with no gap above it, it may be a damaged record
            found = place > 0 and not any(rows[place - 1]) and _is_typed(above, 0)
        elif sum(_label(other)[1] == label for other in (*above, *rows)) > 1:
            found = False  # one category among others
        else:
            verdict = eager or _is_typed(above, index) or _adds_up(row, above, whole)
            if verdict is None:
                raise ReadError(
                    f"The row {label!r} at the end of {file} may be a total, but is not the sum of "
                    "the rows above. Pass skip_notes=True to leave it out, or False to keep it."
                )
            found = verdict
        if found:
            return len(rows) - place
    return 0


def _amount(cell: str, mark: str) -> float | None:
    with suppress(ValueError):
        return Reading(float, mark, grouped=True).parser()(cell.strip("$€£¥% "))  # type: ignore[no-any-return]
    return None


def _adds_up(row: Row, above: Sequence[Row], whole: bool) -> bool | None:
    """Whether a cell is its column's sum; `None` if it may be a sum of something else."""
    doubt = False
    for (index, cell), mark in product(enumerate(row), ".,"):
        if (total := _amount(cell, mark)) is None:
            continue
        amounts = (_amount(other[index], mark) for other in above if index < len(other))
        if values := [amount for amount in amounts if amount]:
            part = sum(values)
            if math.isclose(total, part, rel_tol=0.001) if whole else total >= part > max(values):
                return True
            doubt |= total > max(values) or min(values) < 0
    return None if doubt else False


def describe(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """The decision to leave these rows out."""
    texts = list(dict.fromkeys(", ".join(filter(None, row)) for row in rows if any(row)))
    if not texts:
        return []
    more = f" and {len(texts) - 3} more" * (len(texts) > 3)
    return [("not records", f"{', '.join(map(brief, texts[:3]))}{more} (see skip_notes=)")]

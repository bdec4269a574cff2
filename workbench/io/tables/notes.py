"""Rows in a table that are not records: repeated headers, units, totals and footnotes.

Such a row is left out only on proof. One that may just as well be a record is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from workbench.core.errors import Fix, Location, ReadError, brief
from workbench.io.tables import header, totals
from workbench.io.tables.header import Cells
from workbench.io.tables.readings import MARKERS, kind_of
from workbench.plan.source import LeftOut

LONGEST_FOOTER = 30
ROWS_SAMPLED = 500
_FEW_RECORDS = 5  # a row that is not plainly labelled may be the sum of fewer by chance

_CREDIT = re.compile(
    r"((data )?sources?|quelle)\s*:|(generated|exported|printed) (on|at|by)\b"
    r"|copyright (\(c\)|©|\d)|©|```|\(?\d+ (rows?|records?)( affected| selected)?[.)]?$",
    re.IGNORECASE,
)
_REMARK = re.compile(r"(foot)?notes?\s*(:|$)|[#*]+ |[*†¹²³]", re.IGNORECASE)
_MEASURE = (
    r"(?:[kMGcdmµμun]?(?:m|g|s|[lL]|Wh?|V|A|Hz|Pa|J|N|B|mol|bar)|h|hPa|min|sec|t|K|ft|in|lbs?|mi"
    r"|mph|rpm|pp[mb]|dB|psi|deg ?[CF]?|°[CF]?|%|[$€£¥]|USD|EUR|GBP|CHF|pcs|years|days|hours)"
    r"(?:\^?-?[123]|[²³])?"
)
_UNIT = re.compile(rf"[(\[][^\d()\[\]][^()\[\]]*[)\]]|{_MEASURE}(?:[/·* ]{_MEASURE})*")
_RULE = re.compile(r"[-=+]{3,}")
_KEEP = Fix("Keep it as a record", options={"skip_notes": False})
_LEAVE_OUT = Fix("Leave it out", options={"skip_notes": True})


class Row(NamedTuple):
    cells: Cells
    key: Hashable
    """The row as it is stored. Rows with one key are left out together."""
    line: int | None = None
    """`None` near the end of a file whose lines have not been counted."""
    is_record: bool = False
    """Whether its writer marked it as one."""


class Note(NamedTuple):
    what: str
    proved: bool = True

    def left_out(self, text: str, where: Location) -> LeftOut:
        """What `reject` is given for a row of this kind, unless it may be a record."""
        if self.proved:
            return LeftOut(self.what)
        error = ReadError(
            f"{_the_row(text, where)} may be {self.what} or a record, and nothing proves "
            "which. Pass skip_notes=True to leave it out, or skip_notes=False to keep it."
        )
        error.fixes = _LEAVE_OUT, _KEEP
        raise error


Notes = dict[Hashable, Note]


def _the_row(text: str, where: Location) -> str:
    place = f"({where})" if where.line else f"at the end of {where.file}"
    return f"The row {brief(text)} {place}"


@dataclass(frozen=True)
class Table:
    file: str
    rows: Sequence[Row]
    """The first rows under the header that are not empty."""
    skip_notes: bool | None
    read: Callable[[Notes, Sequence[int]], Iterator[Sequence[Any]]] | None = None
    """Unless `rows` are all: reads whole columns as Arrow text, in parts, without some rows."""

    def above(self, top: Sequence[Row]) -> Notes:
        """Copies of the `top` rows, which are the titles and the header, and a row under them."""
        names = top[-1].cells
        if len(names) < 2 or not any(kind_of(name) is str for name in names):
            return {}  # a record may well look the same
        rows = [row.cells for row in self.rows[: header.ROWS_JUDGED] if row.cells != names]
        # In a table of words alone, the names may be a record's values too.
        sure = header.is_surely_header([names, *rows], 0)
        found = {row.key: Note("a repeated title", sure) for row in top}
        found[top[-1].key] = Note("a repeated header", sure)
        for first in self.rows[:1]:
            if not first.is_record and (note := under_header(names, first.cells, rows[1:21])):
                found.setdefault(first.key, note)
        return self._settled(found, self.rows)

    def below(self, last: Sequence[Row]) -> Notes:
        """Totals and subtotals, and the footnotes among the `last` rows, empty ones included."""
        ending = takewhile(lambda r: not r.is_record and may_be_footer(r.cells), reversed(last))
        last = list(ending)[::-1]
        found = self._subtotals()
        for first in self.rows[:1]:
            if totals.is_grand_total(first.cells) and not first.is_record:
                above: Notes = {first.key: Note("a total")}
                found |= above if self._adds_up(first, found | above) else {}
        if not last:
            return self._settled(found, self.rows)
        apart = {*found, *(row.key for row in last)}
        records = [row.cells for row in self.rows if row.key not in apart]
        for row in last if self.read else ():
            named = totals.label(row.cells)[1]
            if totals.is_labelled([named]) and not totals.is_grand_total([named]):
                found |= self._last_subtotal(row, found | {one.key: Note("") for one in last})
        for place, row in enumerate(last if records else ()):
            if row.key in found or not any(row.cells):
                continue
            rest = [other for other in last[place:] if any(other.cells)]
            gap = place > 0 and not any(last[place - 1].cells) and not self._is_spaced()
            if totals.is_grand_total(row.cells) or totals.is_unlabelled(row.cells):
                note = self._total(row, records, found | {other.key: Note("") for other in rest})
            else:
                note = _footnote(row.cells, records, gap)
            if note:
                found |= {other.key: _after(other.cells) for other in rest}
                found[row.key] = note
                break
        return self._settled(found, [*self.rows, *last])

    def _is_spaced(self) -> bool:
        """Whether records have empty rows between them too."""
        lines = [row.line or 0 for row in self.rows[:2]]
        return len(self.rows) > 2 and lines[1] - lines[0] > 1 and any(self.rows[1].cells[1:])

    def _adds_up(self, row: Row, others: Notes) -> bool | None:
        """Whether a row holds the sums of all rows but the `others`."""
        records = [one.cells for one in self.rows if one.key not in others]
        return totals.adds_up(row.cells, records, partial(self.read, others) if self.read else None)

    def _total(self, row: Row, records: Sequence[Cells], others: Notes) -> Note | None:
        if totals.is_unlabelled(row.cells):
            alone = all(cells[0] for cells in records)
            proved = len(records) >= _FEW_RECORDS
            return Note("a total", proved) if alone and self._adds_up(row, others) else None
        index, label = totals.label(row.cells)
        if any(totals.label(cells)[1] == label for cells in records):
            return None  # one category among others
        if all(row.cells) and not any(map(str.isdigit, "".join(row.cells))):
            return None
        verdict = self.skip_notes or self._adds_up(row, others)
        if verdict is False and not _is_typed(records, index):
            return None
        return Note("a total", bool(verdict))

    def _subtotals(self) -> Notes:
        """If rows among the records are labelled as totals, and add up those just above them."""
        if not totals.may_have_labels(" ".join([" ".join(row.cells[:3]) for row in self.rows])):
            return {}
        found, group, sums, any_proved = Notes(), list[Cells](), 0, False
        for place, row in enumerate(self.rows):
            if row.is_record or not totals.is_labelled(row.cells):
                group.append(row.cells)
                continue
            plain = totals.is_grand_total(row.cells)
            rest = self.rows[place + 1 : place + LONGEST_FOOTER]
            if plain and not self.read and all(may_be_footer(other.cells) for other in rest):
                continue
            verdict = totals.adds_up(row.cells, group, fewest=1)
            any_proved = any_proved or bool(verdict and totals.adds_up(row.cells, group))
            # Statistics offices have Total as a category beside its parts.
            is_category = any(totals.is_grand_total([cell]) for cell in row.cells)
            found[row.key], group = Note("a subtotal", bool(verdict) and not is_category), []
            sums += bool(verdict) + totals.is_subtotal(row.cells)
        if not any_proved:
            return {}
        if self.read:
            raise self._too_long(next(row for row in self.rows if row.key in found))
        # One sum among the records may be chance, in a firm called Total Oil.
        sure = sums > 1 or (not group and len(self.rows) > _FEW_RECORDS)
        return found if sure else dict.fromkeys(found, Note("a subtotal", False))

    def _last_subtotal(self, row: Row, others: Notes) -> Notes:
        """For a row like South total at the end of a long file, which may have more of them."""
        # Its size is judged by the first records, since the whole column may hold larger subtotals.
        small = totals.adds_up(row.cells, [one.cells for one in self.rows]) is False
        if not totals.is_subtotal(row.cells) and (small or float not in map(kind_of, row.cells)):
            return {}
        if not self._adds_up(row, others):
            raise self._too_long(row)
        return {row.key: Note("a total")}

    def _too_long(self, row: Row) -> ReadError:
        error = ReadError(
            f"{_the_row(text_of(row.cells), Location(self.file, row.line))} may be a subtotal, "
            "and the file is too long to prove them all. Pass skip_notes=False to read them as "
            "records, and filter them out."
        )
        error.fixes = (_KEEP,)
        return error

    def _settled(self, found: Notes, rows: Sequence[Row]) -> Notes:
        """Raises for the first of `rows` that is in doubt, unless `skip_notes` decides."""
        if self.skip_notes:
            return {key: Note(note.what) for key, note in found.items()}
        for row in rows:
            if row.key in found:
                found[row.key].left_out(text_of(row.cells), Location(self.file, row.line))
        return found


def _is_typed(rows: Sequence[Cells], index: int) -> bool:
    """Whether a column begins with numbers or dates."""
    kinds = {kind_of(row[index]) for row in rows[:20] if index < len(row)} - {type(None)}
    return bool(kinds) and str not in kinds


def under_header(names: Cells, row: Cells, below: Sequence[Cells]) -> Note | None:
    """What the row under a header is, if it gives units, underlines it, or may be more names."""
    cells = {index: cell for index, cell in enumerate(row) if cell not in MARKERS}
    if len(row) > 1 and all(row) and any(map(_RULE.fullmatch, row)):
        return Note("an underline") if all(map(_RULE.fullmatch, cells.values())) else None
    if len(row) < 2 or not cells:
        return None
    if any(kind_of(cell) is not str for cell in cells.values()):
        spans = len(set(filter(None, names[1:]))) < len(names) - 1
        is_names = spans and header.is_surely_header([row, *below], 0)
        return Note("a second header", False) if is_names else None
    words = [cell for index, cell in cells.items() if _is_typed(below, index)]
    units = list(filter(_UNIT.fullmatch, words))
    if len(units) == len(cells) or len(set(units)) > 1:
        return Note("units")
    # One word among numbers, such as "unknown", is more likely a stray cell.
    several = len(words) > 1 and len(below) > 1
    is_names = several or not row[0] or bool(units) or any(word[0].isupper() for word in words)
    if words and is_names and not any(word[0] in "<>" for word in words):
        return Note("a second header", False)
    return None


def may_be_footer(row: Cells) -> bool:
    """Whether a last row needs a closer look."""
    label = totals.label(row)[1]
    if totals.is_unlabelled(row):
        return True
    if sum(map(bool, row)) < 2 and (not label or _REMARK.match(label) or " " in label):
        return kind_of(label) is str or not label
    return bool(_CREDIT.match(label) or _REMARK.match(label)) or totals.is_labelled(row)


def _footnote(row: Cells, records: Sequence[Cells], gap: bool) -> Note | None:
    """What a last row is that `may_be_footer`, under an empty row if `gap`."""
    index, label = totals.label(row)
    typed, credit = _is_typed(records, index), _CREDIT.match(label)
    is_short = len(row) < min(map(len, records))
    if sum(map(bool, row)) > 1:  # a note with a delimiter in it, or else a record
        if credit and (typed or (gap and is_short)):
            return Note("a footnote")
        odd = (credit or _REMARK.match(label)) and (gap or is_short or label.endswith(":"))
        return Note("a footnote", False) if odd else None
    begins = credit or _REMARK.match(label)
    if typed and (begins or gap):
        return Note("a footnote")
    if typed:  # the rest of a broken line is for types= to reject
        return None if is_short and label[0].islower() else Note("a footnote", False)
    if any(sum(map(bool, other)) < 2 for other in records) and not (gap or credit):
        return None
    if (begins and gap) or (credit and is_short):
        return Note("a footnote")
    longest = max(len(" ".join(other[index : index + 1]).split()) for other in records)
    # A name, such as Mary Jane, may be a little longer than the others.
    is_prose = not index and len(label.split()) > longest + 2 * label.istitle()
    return Note("a footnote", False) if begins or gap or is_prose else None


def _after(row: Cells) -> Note:
    """A row under the first of a footer. One that has values may still be a record."""
    is_text = sum(map(bool, row)) < 2 or _CREDIT.match(totals.label(row)[1])
    return Note("a total" if totals.is_labelled(row) else "a footnote", bool(is_text))


def text_of(row: Cells) -> str:
    return ", ".join(filter(None, row))


def decision(texts: Sequence[str]) -> list[tuple[str, str]]:
    """The decision to leave out rows with these texts."""
    if not (texts := list(dict.fromkeys(texts))):
        return []
    more = f" and {len(texts) - 3} more" * (len(texts) > 3)
    return [("not records", f"{', '.join(map(brief, texts[:3]))}{more} (see skip_notes=)")]

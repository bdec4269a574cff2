"""Where the records and cells of delimited text begin and end."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Indices
from workbench.core.errors import Fix

WHITESPACE = "whitespace"
UNCLOSED = "it opens a quote that is not closed; if quotes are only text here, pass quote=None"

_STAND_IN = "\x1f"  # the unit separator of ASCII


class QuoteError(ValueError):
    fixes = (Fix("Quotes are text", options={"quote": None}),)


@dataclass(frozen=True)
class Dialect:
    """As in Arrow's parser, a quote opens a quoted cell only at the start of a cell."""

    delimiter: str
    """Any text, or `WHITESPACE` for every run of spaces and tabs."""
    quote: str | None = '"'
    padded: bool = False
    """Whether spaces follow each delimiter, and mean nothing."""

    @cached_property
    def single(self) -> Dialect:
        """The dialect of `simplified` data, whose delimiter is one byte, as parsers require."""
        is_byte = len(self.delimiter.encode()) == 1
        return self if is_byte else Dialect(_STAND_IN, self.quote, self.padded)

    @cached_property
    def _gap(self) -> str:
        return r"[ \t]" if self.delimiter == WHITESPACE else re.escape(self.delimiter)

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        """A quoted cell: its quoted part, the closing quote if it has one, and what follows.

        If it is whole only with \\" for a quote inside, as Spark writes it, it is `escaped`.
        """
        d, q = self._gap, re.escape(self.quote or "")
        first = rf"(?:(?<={d})|(?<![^\r\n]))"
        before = rf"{first} *+{q}" if self.padded else rf"{q}(?:(?<={d}{q})|(?<![^\r\n]{q}))"
        rest = rf"[^{d}\r\n]*+" if self.single is self else rf"(?:(?!{d})[^\r\n])*+"
        doubled, end = rf"[^{q}]*+(?:{q}{q}[^{q}]*+)*+", rf"{q}(?={d}|[\r\n]|\Z)"
        body = rf"(?:[^{q}\\]++|\\[\s\S])++"
        # "C:\" is a whole cell, unless that leaves a closing quote without an opening one.
        goes_on = rf"(?=[^{q}]*+{end})(?={body}(?!{first}){end})"
        escaped = rf"(?:(?!{doubled}{end})|{goes_on})(?P<escaped>{body})(?:{end}|(?P<open>\Z))"
        escaped = rf"(?=[^{q}]*+(?<=\\){q}){escaped}"
        cell = rf"{before}(?:{escaped}|(?P<text>{doubled})(?P<closer>{q}?)(?P<rest>{rest}))"
        return re.compile(cell.encode() if q else b"(?!)")

    @cached_property
    def blank(self) -> re.Pattern[bytes]:
        """A row with nothing in it. One quoted cell among bare ones makes it a record."""
        d, q = self._gap, re.escape(self.quote or "")
        return re.compile(rf"(?:(?:{d}|[ \t\x1a])*+|{q}{q}(?:{d}{q}{q})++)[\r\n]*".encode())

    @cached_property
    def _edges(self) -> NDArray[np.bool_]:
        edges = np.zeros(256, np.bool_)
        delimiter = " \t" if self.delimiter == WHITESPACE else self.delimiter
        edges[list(f"{delimiter}{self.quote or ''}\r\n".encode())] = True
        return edges

    def has_quotes(self, data: bytes) -> bool:
        return self.quote is not None and self.quote.encode() in data

    def closed(self, data: bytes, ends: Indices) -> tuple[Indices | None, bool]:
        """Which lines end a record (`None` for all), and whether Arrow reads the quotes rightly."""
        if not self.has_quotes(data):
            return None, True
        codes = np.frombuffer(data, np.uint8)
        marks = np.flatnonzero(codes == ord(self.quote or ""))
        # The data ends in a line end, which also stands in for what is before its first byte.
        opens, closes = codes.take(marks[::2] - 1), codes.take(marks[1::2] + 1)
        regular = bool(self._edges.take(opens).all() and self._edges.take(closes).all())
        if not regular or self.single is not self:
            cells = list(self._cell.finditer(data))
            spans = [(c.start(), c.end() - (b"" not in c.group("closer", "open"))) for c in cells]
            marks = np.array(spans, np.intp).ravel()
            regular = not self.padded and all(cell["rest"] == b"" for cell in cells)
        inside = np.searchsorted(marks, ends) & 1
        return (np.flatnonzero(inside == 0) if inside.any() else None), regular

    def blanks(self, data: bytes, ends: Indices) -> list[int]:
        """The indices of the rows that are blank, among those that end at `ends`."""
        starts, codes = np.concatenate(([0], ends[:-1])), np.frombuffer(data, np.uint8)
        empty = self._edges.copy()
        empty[list(b" \t\x1a")] = True
        at = np.flatnonzero(empty.take(codes.take(starts)))
        at = at[empty[codes.take(starts[at] + 1, mode="clip")] | (ends[at] - starts[at] == 1)]
        spans = zip(at.tolist(), starts[at].tolist(), ends[at].tolist(), strict=True)
        return [index for index, start, stop in spans if self.blank.fullmatch(data, start, stop)]

    def simplified(self, data: bytes) -> bytes:
        """Whole records in the `single` dialect, on the same lines."""
        if self.single is self:
            return data
        if _STAND_IN.encode() in data:
            raise ValueError("it holds the control character 0x1F, which this delimiter rules out")
        parts, start = [], 0
        for cell in self._cell.finditer(data) if self.has_quotes(data) else ():
            parts += [self._delimited(data[start : cell.start()]), cell[0]]
            start = cell.end()
        data, gap = b"".join([*parts, self._delimited(data[start:])]), _STAND_IN.encode()
        if self.delimiter == WHITESPACE:  # indents and trailing spaces set off no cell
            for end in (b"\n", b"\r"):
                data = data.replace(gap + end, end).replace(end + gap, end)
            return data.strip(gap)
        return data

    def _delimited(self, bare: bytes) -> bytes:
        if self.delimiter == WHITESPACE:
            return re.sub(rb"[ \t]+", _STAND_IN.encode(), bare)
        return bare.replace(self.delimiter.encode(), _STAND_IN.encode())

    def unescaped(self, data: bytes) -> bytes:
        """With quotes doubled in the cells that escape them."""
        if f"\\{self.quote}".encode() not in data:
            return data
        return self._cell.sub(lambda c: self._requoted(c) if c["escaped"] else c[0], data)

    def repaired(self, record: bytes, width: int) -> bytes:
        """A record, without its line end, as exactly `width` cells of the `single` dialect."""
        single, written = self.single, self.simplified(record)
        delimiter, record, bare = single.delimiter.encode(), written, written
        cells = list(single._cell.finditer(written)) if self.has_quotes(written) else []
        if cells:
            record = single._cell.sub(single._requoted, written)
            bare = single._cell.sub(lambda cell: b"x" if cell["text"] != b"" else b"  ", record)
        if (
            cells
            and any(map(_runs_on, cells))
            and any((cell["text"] or b"").endswith(b"\\") for cell in cells)
        ):
            raise QuoteError('it has a \\" that may end its cell or stand for a quote inside it')
        count = bare.count(delimiter) + 1
        surplus = bare.split(delimiter)[width:]
        if any(cell.strip() for cell in surplus) or (
            count < width and self.delimiter == WHITESPACE
        ):
            raise ValueError(
                f"it has {count} cells, but the table has {width} columns; a cell that holds "
                f"{self.delimiter!r} must be in quotes (see also delimiter=, skip= and names=)"
            )
        if count >= width:
            return record[: len(record) - sum(len(cell) + 1 for cell in surplus)]
        # Cells may be missing because a quote that was meant as text has swallowed a delimiter.
        if any(delimiter in c[0] and (_runs_on(c) or delimiter not in b",;") for c in cells):
            raise QuoteError(
                f"it has {count} cells of {width}, and quotes round a delimiter; "
                "if quotes are only text here, pass quote=None"
            )
        return record + delimiter * (width - count)

    def _requoted(self, cell: re.Match[bytes]) -> bytes:
        quote = (self.quote or "").encode()
        if cell["escaped"]:
            parts = cell["escaped"].split(b"\\\\")
            return quote + b"\\".join(p.replace(b"\\" + quote, quote * 2) for p in parts) + quote
        if not _runs_on(cell):
            return quote + cell["text"] + quote
        if b"\n" in cell["text"] or b"\r" in cell["text"]:
            raise QuoteError(UNCLOSED)
        return quote + cell[0].replace(quote, quote * 2) + quote  # "Weird" Al: quotes are text


def _runs_on(cell: re.Match[bytes]) -> bool:
    """Whether a quoted cell has text after its closing quote."""
    return bool((cell["rest"] or b"").strip())


def copies(data: bytes, ends: Indices, rows: Iterable[bytes]) -> dict[int, bytes]:
    """The index of each row that is one of `rows`, among those that end at `ends`."""
    starts, codes = np.concatenate(([0], ends[:-1])), np.frombuffer(data, np.uint8)
    first, found = codes.take(starts), dict[int, bytes]()
    for row in rows:
        at, place = np.flatnonzero(first == row[0]), 1
        while len(at) > 8 and place < len(row):
            at = at[codes.take(starts[at] + place, mode="clip") == row[place]]
            place += 1
        found |= {i: row for i in at.tolist() if data[starts[i] : ends[i]].rstrip(b"\r\n") == row}
    return found

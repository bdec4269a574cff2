"""Where the records of delimited text begin and end."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Indices


@dataclass(frozen=True)
class Dialect:
    """As in Arrow's parser, a quote opens a quoted cell only at the start of a cell."""

    delimiter: str
    quote: str | None = '"'
    padded: bool = False
    """Whether spaces follow each delimiter, and mean nothing."""

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        """A quoted cell: its quoted part, the closing quote if it has one, and what follows.

        If it is whole only with \\" for a quote inside, as Spark writes it, it is `escaped`.
        """
        d, q = re.escape(self.delimiter), re.escape(self.quote or "")
        before = rf"(?<![^{d}\r\n]) *+{q}" if self.padded else rf"{q}(?<![^{d}\r\n]{q})"
        doubled, end = rf"[^{q}]*+(?:{q}{q}[^{q}]*+)*+", rf"{q}(?![^{d}\r\n])"
        escaped = rf"(?!{doubled}{end})(?P<escaped>(?:[^{q}\\\r\n]++|\\.)++){end}"
        cell = rf"{before}(?:{escaped}|(?P<text>{doubled})(?P<closer>{q}?)(?P<rest>[^{d}\r\n]*+))"
        return re.compile(cell.encode() if q else b"(?!)")

    @cached_property
    def blank(self) -> re.Pattern[bytes]:
        """A row with nothing in it. One quoted cell among bare ones makes it a record."""
        d, q = re.escape(self.delimiter), re.escape(self.quote or "")
        return re.compile(rf"(?:[ \t\x1a{d}]*+|{q}{q}(?:{d}{q}{q})++)[\r\n]*".encode())

    @cached_property
    def _edges(self) -> NDArray[np.bool_]:
        edges = np.zeros(256, np.bool_)
        edges[list(f"{self.delimiter}{self.quote or ''}\r\n".encode())] = True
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
        if not regular:
            cells = list(self._cell.finditer(data))
            spans = [(c.start(), len(data) if c["closer"] == b"" else c.end() - 1) for c in cells]
            marks = np.array(spans, np.intp).ravel()
            regular = not self.padded and all(cell["rest"] == b"" for cell in cells)
        inside = np.searchsorted(marks, ends) & 1
        return (np.flatnonzero(inside == 0) if inside.any() else None), regular

    def blanks(self, data: bytes, ends: Indices, skipped: Iterable[bytes]) -> list[int]:
        """The indices of the rows that are blank or `skipped`, among those that end at `ends`."""
        starts, codes = np.concatenate(([0], ends[:-1])), np.frombuffer(data, np.uint8)
        empty = self._edges.copy()
        empty[list(b" \t\x1a")] = True
        first = codes.take(starts)
        at = np.flatnonzero(empty.take(first))
        at = at[empty[codes.take(starts[at] + 1, mode="clip")] | (ends[at] - starts[at] == 1)]
        spans = zip(at.tolist(), starts[at].tolist(), ends[at].tolist(), strict=True)
        found = [index for index, start, stop in spans if self.blank.fullmatch(data, start, stop)]
        for row in (mark + row for row in skipped for mark in (b"", BOM_UTF8)):
            at, place = np.flatnonzero(first == row[0]), 1
            while len(at) > 8 and place < len(row):
                at = at[codes.take(starts[at] + place, mode="clip") == row[place]]
                place += 1
            found += [i for i in at.tolist() if data[starts[i] : ends[i]].rstrip(b"\r\n") == row]
        return sorted(set(found))

    def repaired(self, record: bytes, width: int) -> bytes:
        """A record, without its line end, as exactly `width` cells that Arrow reads rightly."""
        delimiter, bare = self.delimiter.encode(), record
        if self.has_quotes(record):
            record = self._cell.sub(self._requoted, record)
            bare = self._cell.sub(lambda cell: b"x" if cell["text"] != b"" else b"  ", record)
        count = bare.count(delimiter) + 1
        if count <= width:
            return record + delimiter * (width - count)
        surplus = bare.split(delimiter)[width:]
        if any(cell.strip() for cell in surplus):
            raise ValueError(
                f"it has {count} cells, but the table has {width} columns; a cell that holds "
                f"{self.delimiter!r} must be in quotes (see also delimiter=, skip= and names=)"
            )
        return record[: -sum(len(cell) + 1 for cell in surplus)]

    def _requoted(self, cell: re.Match[bytes]) -> bytes:
        quote = (self.quote or "").encode()
        if cell["escaped"]:
            parts = cell["escaped"].split(b"\\\\")
            return quote + b"\\".join(p.replace(b"\\" + quote, quote * 2) for p in parts) + quote
        if not cell["rest"].strip():
            return quote + cell["text"] + quote
        if b"\n" in cell["text"] or b"\r" in cell["text"]:
            raise ValueError(UNCLOSED)
        return quote + cell[0].replace(quote, quote * 2) + quote  # "Weird" Al: quotes are text


UNCLOSED = "it opens a quote that is not closed; if quotes are only text here, pass quote=None"

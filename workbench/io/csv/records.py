"""A piece of a CSV file as blocks of whole records, with line breaks in quotes kept inside."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from workbench.batch import Indices
from workbench.core.errors import ReadError
from workbench.io import lines
from workbench.io.csv.dialect import UNCLOSED
from workbench.io.csv.layout import Layout
from workbench.io.files import File
from workbench.io.lines import Block, Lines, Piece

_LOOKAHEAD = 64 << 10
_ESCAPE_REACH = 64 << 10


class Records(NamedTuple):
    data: bytes
    ends: Indices
    """The offset just after each record. Empty if the data is one whose quote never closes."""
    origin: Lines
    regular: bool
    """False if the bytes or the quotes need a closer look."""


def records(blocks: Iterable[Block], layout: Layout, skip: int) -> Iterator[Records]:
    """Regroup lines into records, after the first `skip` lines."""
    held: list[Block] = []
    for block in _without_first(blocks, skip):
        held.append(block)
        size = sum(len(part.data) for part in held)
        # An open quote is looked at again only when its text has doubled.
        if size >= min(2 * len(held[0].data), lines.MAX_LINE) or len(held) == 1:
            held = yield from _closed(held, layout, more=True)
            if held and len(held[0].data) > lines.MAX_LINE:
                where, limit = held[0].origin.locate(0), lines.MAX_LINE >> 20
                raise ReadError(f"{where}: within the limit of {limit} MB a record, {UNCLOSED}.")
    if held:
        for rest in (yield from _closed(held, layout, more=False)):
            yield Records(rest.data, np.empty(0, np.intp), rest.origin, False)


def _closed(held: list[Block], layout: Layout, more: bool) -> Generator[Records, None, list[Block]]:
    """Yields the whole records, and returns what is left for the `more` that may follow."""
    data, ends, origin, sound = held[0]
    if len(held) > 1:
        data, sound = b"".join(part.data for part in held), all(part.sound for part in held)
        ends = lines.line_ends(data)
    closing, regular = layout.dialect.closed(data, ends)
    last = data.rfind((layout.dialect.quote or "").encode(), max(0, len(data) - _ESCAPE_REACH))
    if more and last > 0 and data[last - 1] == ord("\\"):  # only the next quote shows if it closes
        closing = np.arange(len(ends)) if closing is None else closing
        closing = closing[ends[closing] <= last]
    if closing is None:
        yield Records(data, ends, origin, regular and sound)
        return []
    if not len(closing):
        return [Block(data, ends, origin, sound)]
    used = int(closing[-1]) + 1
    cut, firsts = ends[used - 1], np.concatenate(([0], closing[:-1] + 1))
    yield Records(data[:cut], ends[closing], origin.at(firsts), regular and sound)
    rest = Block(data[cut:], ends[used:] - cut, origin.after(used), sound)
    return [rest] if rest.data else []


def _without_first(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    for block in blocks:
        if not count:
            yield block
        elif count < len(block.ends):
            data, ends, origin, sound = block
            cut = ends[count - 1]
            yield Block(data[cut:], ends[count:] - cut, origin.after(count), sound)
        count = max(0, count - len(block.ends))


def likely_start(file: File, layout: Layout, position: int) -> int:
    """The first record from `position` on, found without reading all before it where possible.

    A line that starts inside quotes is followed by one with an odd number of them, where they
    close. So this is wrong only inside a very long cell, which the split before it then notices.
    """
    start = lines.next_start(file, position)
    with file.open() as stream:
        stream.seek(start)
        ahead = stream.read(_LOOKAHEAD)
    if not layout.dialect.has_quotes(ahead):
        return start
    ends = lines.line_ends(ahead)
    quotes = np.flatnonzero(np.frombuffer(ahead, np.uint8) == ord(layout.dialect.quote or ""))
    even = len(ends) and not (np.searchsorted(quotes, ends) & 1).any()
    return start if even else exact_start(file, layout, position)


@lru_cache(maxsize=64)
def _known_starts(file: File, layout: Layout) -> dict[int, int]:
    return {}


def exact_start(file: File, layout: Layout, position: int) -> int:
    """The first record from `position` on, by following the quotes from a known record."""
    known = _known_starts(file, layout)
    if position not in known:
        offset = max((start for start in list(known.values()) if start < position), default=0)
        known[position] = _scan(file, layout, offset, position)
    return known[position]


def _scan(file: File, layout: Layout, offset: int, position: int) -> int:
    with file.open() as stream:
        if not offset:
            offset = 3 * (stream.read(3) == b"\xef\xbb\xbf")
            stream.seek(offset)
            offset += sum(map(len, stream.read(layout.size).splitlines(True)[: layout.lines]))
        stream.seek(offset)
        found = lines.whole_lines(lines.raw_parts(stream, None), Lines(file, offset, 0))
        for data, ends, _, _ in records((Block(*part, True) for part in found), layout, 0):
            if len(ends) and offset + ends[-1] >= position:
                return offset + int(ends[np.searchsorted(ends, position - offset)])
            offset += len(data)
    return offset


def aligned(piece: Piece, layout: Layout, exact: bool) -> Piece:
    find = exact_start if exact else likely_start
    start = piece.start and find(piece.file, layout, piece.start)
    return piece._replace(start=start, stop=piece.stop and find(piece.file, layout, piece.stop))

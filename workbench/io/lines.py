"""A stretch of a text file as blocks of whole lines, and the way back to their line numbers.

A line ends at LF, CR LF or a lone CR. Blocks are UTF-8 whatever the file's encoding.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple

import numpy as np

from workbench.batch import Indices
from workbench.core.errors import Location, ReadError
from workbench.io import encodings
from workbench.io.encodings import Encoding
from workbench.io.files import File
from workbench.plan.source import Misfit

MAX_LINE = 64 << 20
FIRST_BLOCK = 16 << 10
BLOCK = 4 << 20

LINE_END = re.compile(rb"\r\n?|\n")
_LF, _CR = 10, 13


class OtherEncoding(NamedTuple):
    """The correction that a file which began as ASCII does not go on as UTF-8."""

    file: File


class Piece(NamedTuple):
    """The records of a file that begin from byte `start` to before byte `stop`."""

    file: File
    start: int = 0
    stop: int | None = None
    encoding: Encoding | None = None
    """`None` leaves it to the worker, so that thousands of files are not opened twice."""

    def decided(self) -> Encoding:
        return self.encoding or encodings.from_head(self.file)


@dataclass(frozen=True)
class Lines:
    """The `Origin` of records that begin `first` lines after byte `start`."""

    file: File
    start: int
    first: int
    offsets: Sequence[int] | Indices | None = None
    """Each record's line, counted from `first`, unless there is one record a line."""

    def locate(self, index: int) -> Location:
        offset = index if self.offsets is None else int(self.offsets[index])
        line = _lines_before(self.file, self.start) + self.first + offset + 1
        return Location(self.file.name, line)

    @property
    def file_name(self) -> str:
        return self.file.name

    def line_numbers(self, count: int) -> Indices:
        offsets = np.arange(count) if self.offsets is None else np.asarray(self.offsets, np.intp)
        return offsets + (_lines_before(self.file, self.start) + self.first + 1)

    def at(self, offsets: Sequence[int] | Indices) -> Lines:
        return Lines(self.file, self.start, self.first, offsets)

    def after(self, lines: int) -> Lines:
        return Lines(self.file, self.start, self.first + lines)


class Block(NamedTuple):
    data: bytes
    """Whole lines. The last of a file has a line end too, whether or not the file had."""
    ends: Indices
    """The offset just after each line."""
    origin: Lines
    sound: bool
    """False if some of it was not valid in the file's encoding."""


def line_ends(data: bytes) -> Indices:
    codes = np.frombuffer(data, np.uint8)
    ends = codes == _LF
    if b"\r" in data:
        returns = codes == _CR
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return np.flatnonzero(ends) + 1


def raw_parts(
    stream: IO[bytes], length: int | None, largest: int = BLOCK, first: int = FIRST_BLOCK
) -> Iterator[bytes]:
    """The next `length` bytes, or all, in parts that start small so that previews are quick."""
    size, left = min(first, largest), 1 << 62 if length is None else length
    while left > 0 and (part := stream.read(min(size, left))):
        yield part
        size, left = min(size * 4, largest), left - len(part)


def utf8_parts(piece: Piece, largest: int = BLOCK) -> Iterator[bytes]:
    """A piece's bytes as UTF-8, without a byte order mark."""
    encoding = piece.decided()
    with piece.file.open() as stream:
        if piece.start:
            stream.seek(piece.start)
        length = None if piece.stop is None else piece.stop - piece.start
        first = largest if piece.start else FIRST_BLOCK  # a preview starts at the top
        parts = encodings.as_utf8(raw_parts(stream, length, largest, first), encoding.codec)
        try:
            if not piece.start:
                yield next(parts, b"").removeprefix(codecs.BOM_UTF8)
            yield from parts
        except UnicodeError as error:
            raise ReadError(f"{piece.file.name} is not {encoding}: {error}") from error


def whole_lines(parts: Iterator[bytes], origin: Lines) -> Iterator[tuple[bytes, Indices, Lines]]:
    held: list[bytes | memoryview] = []
    for part in parts:
        # A CR at the very end may be half of a CR LF.
        cut = part.rfind(b"\n") + 1
        cut = max(cut, part.rfind(b"\r", cut, -1) + 1)
        if not cut:
            held.append(part)
            if sum(map(len, held)) > MAX_LINE:
                raise too_long("line", origin)
            continue
        data, held = b"".join([*held, memoryview(part)[:cut]]), [part[cut:]]
        ends = line_ends(data)
        if ends[0] > MAX_LINE + 2:
            raise too_long("line", origin)
        yield data, ends, origin
        origin = origin.after(len(ends))
    if data := b"".join(held):
        data += b"" if data.endswith((b"\n", b"\r")) else b"\n"
        yield data, line_ends(data), origin


def blocks(piece: Piece, largest: int = BLOCK) -> Iterator[Block]:
    """The lines of a piece that starts and stops between lines."""
    start = Lines(piece.file, piece.start, 0)
    for data, ends, origin in whole_lines(utf8_parts(piece, largest), start):
        sound = encodings.is_utf8(data)
        if not sound:
            doubt_encoding(piece)
        yield Block(data, ends, origin, sound)


def doubt_encoding(piece: Piece) -> None:
    """Start again if invalid bytes may only mean that the head misled."""
    if not piece.decided().certain:
        raise Misfit(OtherEncoding(piece.file))


def undecodable(piece: Piece) -> ValueError:
    return ValueError(
        f"it has bytes that are not {piece.decided()}; if the file is in another encoding, "
        "name it with encoding="
    )


def too_long(what: str, origin: Lines) -> ReadError:
    return ReadError(
        f"{origin.locate(0)}: the {what} is longer than the limit of {MAX_LINE >> 20} MB."
    )


def next_start(file: File, position: int, end: re.Pattern[bytes] = LINE_END) -> int:
    """Just after the first match of `end` that starts at byte `position - 1` or later."""
    with file.open() as stream:
        size = 4096
        while True:
            stream.seek(position - 1)
            window = stream.read(size)
            match = end.search(window)
            if match and match.end() < len(window):
                return position - 1 + match.end()
            if len(window) < size or size > MAX_LINE:  # whoever reads the long line refuses it
                return position - 1 + len(window)
            size = min(size * 8, MAX_LINE + 2 * BLOCK)


def aligned(piece: Piece, end: re.Pattern[bytes] = LINE_END) -> Piece:
    """The piece with both its cuts moved on to the start of a record."""
    start = piece.start and next_start(piece.file, piece.start, end)
    return piece._replace(start=start, stop=piece.stop and next_start(piece.file, piece.stop, end))


@lru_cache(maxsize=64)
def _counted(file: File) -> dict[int, int]:
    return {0: 0}


def _lines_before(file: File, position: int) -> int:
    if not position:
        return 0
    counted = _counted(file)
    if position not in counted:
        start = max(known for known in list(counted) if known < position)
        lines, last = counted[start], b""
        with file.open() as stream:
            stream.seek(start)
            for part in raw_parts(stream, position - start):
                lines += len(line_ends(part)) - (last + part[:1] == b"\r\n")
                last = part[-1:]
        counted[position] = lines
    return counted[position]

"""Text files, as lines, paragraphs or whole files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Values
from workbench.batch.lazy import TextLines
from workbench.expr.types import FieldType, Schema
from workbench.io import encodings, lines
from workbench.io.files import Paths
from workbench.io.lines import Lines, Piece
from workbench.io.source import Fields, Parts, TextSource
from workbench.plan.source import Chunk, Reject, Split

_BLOCK = 2 << 20
_BLANK_LINE = re.compile(rb"(?>\r\n?|\n)[ \t]*+(?>\r\n?|\n)")
_PARAGRAPH = re.compile(rb"^[ \t]*+[^\n].*+(?:\n[ \t]*+[^\n].*+)*+", re.MULTILINE)

Texts = tuple[list[bytes], Lines]


class TextFiles(TextSource):
    def __init__(self, path: Paths, unit: str, origin: bool, encoding: str | None) -> None:
        super().__init__(path, encoding)
        self.reader = TextReader(unit, origin)

    def fields(self) -> tuple[str, ...] | None:
        return ("file", "line", "text") if self.reader.with_origin else None

    def schema(self) -> Schema:
        kinds = zip(self.fields() or (), (str, int, str), strict=False)
        return {name: FieldType(kind, "origin=True gives it so") for name, kind in kinds} or None

    def can_cut(self, piece: Piece, offset: int) -> bool:
        return self.reader.unit != "file"

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        return [Parts(self.reader, run) for run in self.pieces(self.files(), count)]


@dataclass(frozen=True)
class TextReader:
    unit: str
    with_origin: bool

    def __call__(self, piece: Piece, fields: Fields, reject: Reject) -> Iterator[Chunk]:
        if self.unit == "line":
            for block in lines.blocks(lines.aligned(piece), _BLOCK):
                if block.sound:
                    data = _with_line_feeds(block.data)
                    ends = block.ends if data is block.data else lines.line_ends(data)
                    yield self._chunk(TextLines(data, ends), block.origin)
                else:
                    yield from self._decoded(piece, block.data.splitlines(), block.origin, reject)
        else:
            for records, origin in (_paragraphs if self.unit == "paragraph" else _file)(piece):
                yield from self._decoded(piece, records, origin, reject)

    def _decoded(
        self, piece: Piece, records: list[bytes], origin: Lines, reject: Reject
    ) -> Iterator[Chunk]:
        offsets = range(len(records)) if origin.offsets is None else origin.offsets
        bad = [index for index, record in enumerate(records) if not encodings.is_utf8(record)]
        start = 0
        for stop in [*bad, len(records)]:
            if start < stop:
                texts = Values(list(map(bytes.decode, records[start:stop])), str)
                yield self._chunk(texts, origin.at(offsets[start:stop]))
            if stop < len(records):
                lines.doubt_encoding(piece)
                text = records[stop].decode(errors="replace")
                reject(text, lines.undecodable(piece), origin.locate(stop))
            start = stop + 1

    def _chunk(self, texts: Batch, origin: Lines) -> Chunk:
        if not self.with_origin:
            return Chunk(texts, origin)
        columns: dict[str, Batch] = {
            "file": Repeated(origin.file_name, len(texts)),
            "line": Numbers(origin.line_numbers(len(texts))),
            "text": texts,
        }
        return Chunk(Columns(columns, len(texts)), origin)


def _with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _file(piece: Piece) -> Iterator[Texts]:
    yield [_with_line_feeds(b"".join(lines.utf8_parts(piece)))], Lines(piece.file, 0, 0)


def _paragraphs(piece: Piece) -> Iterator[Texts]:
    piece = lines.aligned(piece, _BLANK_LINE)
    held: list[bytes] = []
    origin = Lines(piece.file, piece.start, 0)
    for block in lines.blocks(piece, _BLOCK):
        data = _with_line_feeds(block.data)
        # A line end in front finds a blank first line, and shifts each end by one.
        cut = max((blank.end() - 1 for blank in _BLANK_LINE.finditer(b"\n" + data)), default=0)
        if cut:
            done, held = b"".join([*held, data[:cut]]), []
            yield _split_paragraphs(done, origin)
            origin = origin.after(done.count(b"\n"))
        held.append(data[cut:])
        if sum(map(len, held)) > lines.MAX_LINE:
            raise lines.too_long("paragraph", origin)
    yield _split_paragraphs(b"".join(held), origin)


def _split_paragraphs(data: bytes, origin: Lines) -> Texts:
    found = list(_PARAGRAPH.finditer(data))
    offsets = np.searchsorted(lines.line_ends(data), [match.start() for match in found], "right")
    return [match[0] for match in found], origin.at(offsets)

"""JSON files: one value a line, or documents, whose outer arrays give their elements."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from workbench.batch import Columns, Indices, Values
from workbench.batch.lazy import Deferred
from workbench.io import encodings, lines
from workbench.io.files import Paths
from workbench.io.json.blocks import ANY, FAILURES, at_once
from workbench.io.json.document import BLOCK, NOT_BRACKETS, TOO_DEEP, Document, too_deep
from workbench.io.lines import Block, Piece
from workbench.io.source import Fields, Parts, TextSource, listing
from workbench.plan.source import Chunk, Reject, Split


class JsonFiles(TextSource):
    def __init__(
        self, path: Paths, by_line: bool | None, at: str | None, encoding: str | None
    ) -> None:
        super().__init__(path, encoding)
        self.reader = JsonReader(by_line if at is None else False, at=at)

    def fields(self) -> None:
        return None

    def can_cut(self, piece: Piece, offset: int) -> bool:
        return self.reader.reads_lines(piece)

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        return [Parts(self.reader, run) for run in self.pieces(self.files(), count)]

    def deferring(self, count: int, fields: frozenset[str]) -> Sequence[Split]:
        reader = replace(self.reader, defers=True)
        return [Parts(reader, run) for run in self.pieces(self.files(), count)]

    def decisions(self) -> Sequence[tuple[str, str]]:
        forms = (
            "one record a line" if self.reader.reads_lines(piece) else "a JSON document"
            for piece in self.described()
        )
        return [*super().decisions(), ("lines", listing(forms))]


@dataclass(frozen=True)
class JsonReader:
    by_line: bool | None
    defers: bool = False
    at: str | None = None

    def reads_lines(self, piece: Piece) -> bool:
        if self.by_line is not None:
            return self.by_line
        return _looks_like_lines(piece._replace(start=0, stop=None))

    def __call__(self, piece: Piece, fields: Fields, reject: Reject) -> Iterator[Chunk]:
        if not self.reads_lines(piece):
            yield from Document(piece, self.at, partial(at_once, fields=fields)).chunks()
            return
        for block in lines.blocks(lines.aligned(piece), BLOCK):
            batch = at_once(block, fields)
            if self.defers and isinstance(batch, Columns):
                batch = Deferred(batch, partial(_chosen, block))
            if batch is None:
                yield from _line_by_line(piece, block, reject)
            else:
                yield Chunk(batch, block.origin)
            if isinstance(batch, Deferred) and 2 * batch.parsed > len(batch):
                fields = None  # so many are kept that parsing twice costs more than it saves


@lru_cache(maxsize=256)
def _looks_like_lines(piece: Piece) -> bool:
    head = b""
    for part in lines.utf8_parts(piece):
        head = (head + part).lstrip()
        first, *rest = lines.LINE_END.split(head, 1)
        if (rest and rest[0].strip()) or len(head) > lines.BLOCK:
            break
    else:
        first, rest = head, []
    more = rest[0].lstrip(b"\r\n") if rest else b""
    if not first.startswith((b"[", b"{")):
        return True
    for_lines = piece.file.ending in (".jsonl", ".ndjson")
    if not more:
        return for_lines or first.startswith(b"{")
    brackets = NOT_BRACKETS.sub(b"", first)
    if 2 * (brackets.count(b"[") + brackets.count(b"{")) <= len(brackets):
        return True
    # The first line is left open: a document, unless it is only a broken record.
    if first.startswith(b"["):
        return for_lines and first.strip() != b"[" and not first.rstrip().endswith(b",")
    return more.startswith(b"{") and not first.rstrip().endswith(b"[")


def _chosen(block: Block, indices: Indices) -> list[Any]:
    starts = np.concatenate(([0], block.ends))
    spans = map(slice, starts[indices].tolist(), block.ends[indices].tolist())
    texts = list(map(block.data.__getitem__, spans))
    try:
        return ANY.decode_lines(b"".join(texts))
    except FAILURES:
        return [record for text in texts for record in _values(text)]


def _line_by_line(piece: Piece, block: Block, reject: Reject) -> Iterator[Chunk]:
    records: list[Any] = []
    offsets: list[int] = []
    for offset, line in enumerate(block.data.splitlines()):
        try:
            if not block.sound and not encodings.is_utf8(line):
                raise lines.undecodable(piece)
            values = _values(line)
        except ValueError as error:
            if records:
                yield Chunk(Values(records), block.origin.at(offsets))
                records, offsets = [], []
            reject(line.decode(errors="replace"), error, block.origin.locate(offset))
        else:
            records += values
            offsets += [offset] * len(values)
    if records:
        yield Chunk(Values(records), block.origin.at(offsets))


def _values(line: bytes) -> list[Any]:
    if too_deep(line):
        raise ValueError(TOO_DEEP)
    try:
        return ANY.decode_lines(line)
    except FAILURES:
        pass
    try:  # Python also reads what Python writes: NaN, Infinity and lone surrogates
        return [json.loads(line.decode().removeprefix("\ufeff"))]
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error.msg} (column {error.colno})") from None

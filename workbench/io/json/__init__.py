"""JSON files: one value a line, or documents, whose outer arrays give their elements."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np

from workbench.batch import Batch, Indices, Values
from workbench.batch.attempts import attempted
from workbench.batch.lazy import Deferred, TextLines
from workbench.core.json_values import ANY, FAILURES
from workbench.io import encodings, lines
from workbench.io.files import Paths
from workbench.io.json.blocks import at_once, is_cut_down
from workbench.io.json.document import BLOCK, NOT_BRACKETS, TOO_DEEP, Document, too_deep
from workbench.io.lines import Block, Piece
from workbench.io.source import Fields, Parts, TextSource, listing
from workbench.plan.source import Chunk, Reject, Split

_FEW_LINES = 64
_SKIPPING = msgspec.json.Decoder(msgspec.Raw)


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
        decode = _Deferring(fields) if self.defers else partial(at_once, fields=fields)
        if not self.reads_lines(piece):
            yield from Document(piece, self.at, decode).chunks()
            return
        # Whole records are quickest while they fit the CPU's cache.
        size = BLOCK if fields is None or self.defers else lines.BLOCK
        for block in lines.blocks(lines.aligned(piece), size):
            if (batch := decode(block)) is None:
                yield from _around_odd_lines(piece, block, decode, reject)
            else:
                yield Chunk(batch, block.origin)


@dataclass
class _Deferring:
    """Decodes a block's `fields`, and leaves its whole records until they are taken."""

    fields: Fields
    last: Deferred | None = None

    def __call__(self, block: Block) -> Batch | None:
        if self.last and 2 * self.last.parsed > len(self.last):
            self.fields = None  # so many are kept that parsing twice costs more than it saves
        batch = at_once(block, self.fields)
        if batch is None or not is_cut_down(batch):
            return batch
        self.last = Deferred(batch, partial(_chosen, block))
        return self.last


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
    data = TextLines(block.data, block.ends).cut_out(indices).data
    try:
        return ANY.decode_lines(data)
    except FAILURES:
        return [record for text in data.splitlines() for record in _values(text)]


def _around_odd_lines(
    piece: Piece, block: Block, decode: Callable[[Block], Batch | None], reject: Reject
) -> Iterator[Chunk]:
    """A few blank or broken lines leave the others to be decoded at once."""
    texts = block.data.splitlines()
    singly = partial(_line_by_line, piece, block, texts, reject)
    if not block.sound:
        yield from singly(range(len(texts)))
        return
    is_valid = attempted(_SKIPPING.decode, texts).present
    valid, odd = np.flatnonzero(is_valid), np.flatnonzero(~is_valid)
    is_read, records = attempted(_values, Values(texts).take(odd).rows())
    if any(records.rows()):
        yield from singly(range(len(texts)))
        return
    broken = odd[~is_read].tolist()
    for index, run in enumerate(np.split(valid, np.searchsorted(valid, broken))):
        part = TextLines(block.data, block.ends).cut_out(run) if len(run) > _FEW_LINES else None
        if part and (batch := decode(block._replace(data=part.data, ends=part.ends))):
            yield Chunk(batch, block.origin.at(run))
        else:
            yield from singly(run.tolist())
        yield from singly(broken[index : index + 1])


def _line_by_line(
    piece: Piece, block: Block, texts: list[bytes], reject: Reject, wanted: Iterable[int]
) -> Iterator[Chunk]:
    records: list[Any] = []
    offsets: list[int] = []
    for offset in wanted:
        line = texts[offset]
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

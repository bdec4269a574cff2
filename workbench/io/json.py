"""JSON files: one value a line, or documents, whose outer arrays give their elements."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np

from workbench.batch import Batch, Columns, Indices, Numbers, Values
from workbench.batch.lazy import Deferred
from workbench.io import encodings, lines
from workbench.io.files import Paths
from workbench.io.json_document import BLOCK, MAX_DEPTH, NOT_BRACKETS, TOO_DEEP, Document, too_deep
from workbench.io.lines import Block, Piece
from workbench.io.source import Fields, Parts, TextSource, listing
from workbench.plan.source import Chunk, Reject, Split

_DIGITS = bytes(code in b"0123456789" for code in range(256))
_NO_FIRST, _NO_LAST = b" \t\r\n,:]}", b" \t\r\n,:[{"
_OPENS, _CLOSES = (~np.isin(np.arange(256), list(marks)) for marks in (_NO_FIRST, _NO_LAST))
_ANY = msgspec.json.Decoder()
_CHECKED: dict[type, Any] = {str: str, int: int}
"""The types that the decoder checks at no cost. Told to expect a float, it would convert an int."""
_FAILURES = (ValueError, msgspec.DecodeError, RecursionError)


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
            yield from Document(piece, self.at, partial(_at_once, fields=fields)).chunks()
            return
        for block in lines.blocks(lines.aligned(piece), BLOCK):
            batch = _at_once(block, fields)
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


def _near_limits(block: Block) -> bool:
    """Whether a line may break a limit, which must not depend on the fields that are decoded."""
    data, ends = block.data, block.ends
    if np.diff(ends, prepend=0).max() <= MAX_DEPTH:
        return False
    if b"\1" * 60 in data[::64].translate(_DIGITS):  # Python refuses integers of 4,300 digits
        return True
    openings = np.flatnonzero(np.frombuffer(data, np.uint8) | 0x20 == ord("{"))
    crowded = np.flatnonzero(np.diff(np.searchsorted(openings, ends), prepend=0) > MAX_DEPTH)
    return any(too_deep(data[ends[line - 1] if line else 0 : ends[line]]) for line in crowded)


def _at_once(block: Block, fields: Fields) -> Batch | None:
    """The block's records, if it is one strictly valid value a line."""
    if not block.sound or _near_limits(block) or not _lines_stand_alone(block):
        return None
    batch = None if fields is None else _projected(block, fields)
    if batch is None:
        try:
            batch = Values(_ANY.decode_lines(block.data))
        except _FAILURES:
            return None
    return batch if len(batch) == len(block.ends) else None


def _projected(block: Block, fields: frozenset[str]) -> Batch | None:
    """The named fields as columns, if every record has just those that the first one has."""
    try:
        first = _ANY.decode(block.data[: block.ends[0]])
    except _FAILURES:
        return None
    if not isinstance(first, dict):
        return None
    names = [name for name in first if name in fields]
    guessed = tuple((name, _CHECKED.get(type(first[name]))) for name in names)
    for present in dict.fromkeys([guessed, tuple((name, None) for name in names)]):
        with suppress(*_FAILURES):
            records = _decoder(present, fields).decode_lines(block.data)
            break
    else:
        return None
    columns: dict[str, Batch] = {}
    for index, (name, kind) in enumerate(present):
        values = _slot_reader(index)(records)
        floats = _floats(values) if type(first[name]) is float else None
        columns[name] = floats or Values(values, kind)
    return Columns(columns, len(records))


def _lines_stand_alone(block: Block) -> bool:
    """Whether no line is blank and no value spans two, so that equal counts mean one on each."""
    codes, ends = np.frombuffer(block.data, np.uint8), block.ends
    starts = np.concatenate(([0], ends[:-1]))
    lasts = ends - 2 - (codes.take(ends - 2, mode="clip") == ord("\r"))
    if _OPENS[codes[starts]].all() and _CLOSES[codes[lasts]].all():
        return True
    bare = (line.strip() for line in block.data.splitlines())
    return all(line and line[0] not in _NO_FIRST and line[-1] not in _NO_LAST for line in bare)


def _chosen(block: Block, indices: Indices) -> list[Any]:
    starts = np.concatenate(([0], block.ends))
    spans = map(slice, starts[indices].tolist(), block.ends[indices].tolist())
    texts = list(map(block.data.__getitem__, spans))
    try:
        return _ANY.decode_lines(b"".join(texts))
    except _FAILURES:
        return [record for text in texts for record in _values(text)]


def _floats(values: list[Any]) -> Batch | None:
    """Decoded values as an array, if all are floats. MessagePack checks and packs in one pass."""
    header = 1 if len(values) < 16 else 3 if len(values) < 1 << 16 else 5
    try:
        packed = msgspec.msgpack.encode(values)
    except OverflowError:
        return None
    if len(packed) != header + 9 * len(values):
        return None
    cells = np.frombuffer(packed, [("mark", "u1"), ("value", ">f8")], offset=header)
    return Numbers(cells["value"].astype(np.float64)) if (cells["mark"] == 0xCB).all() else None


@lru_cache
def _slot_reader(index: int) -> Callable[[list[Any]], list[Any]]:
    # Compiled attribute access is twice as fast as attrgetter.
    reader: Callable[[list[Any]], list[Any]] = eval(f"lambda all: [one.f{index} for one in all]")
    return reader


class _Absent:
    """No JSON value has this type, so a record with such a field fails to decode."""


@lru_cache(maxsize=64)
def _decoder(
    present: tuple[tuple[str, type | None], ...], fields: frozenset[str]
) -> msgspec.json.Decoder[Any]:
    kinds = dict(present)
    names = {f"f{index}": name for index, name in enumerate([*kinds, *fields - set(kinds)])}
    members: list[Any] = [
        (slot, kinds[name] or Any) if name in kinds else (slot, _Absent, None)
        for slot, name in names.items()
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Record", members, rename=names, gc=False))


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
        return _ANY.decode_lines(line)
    except _FAILURES:
        pass
    try:  # Python also reads what Python writes: NaN, Infinity and lone surrogates
        return [json.loads(line.decode().removeprefix("\ufeff"))]
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error.msg} (column {error.colno})") from None

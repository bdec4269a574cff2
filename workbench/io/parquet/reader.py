"""The worker's side of reading Parquet: row groups to columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Columns, Indices, Numbers, Repeated
from workbench.core.errors import Location, ReadError
from workbench.io.files import File
from workbench.io.parquet.footer import (
    BYTES_A_VALUE,
    footer,
    for_decoding,
    leaves,
    parquet_file,
    parsed,
    seekable,
)
from workbench.io.parquet.values import batch_of, with_nanoseconds
from workbench.io.source import Fields
from workbench.plan.nested_fields import WantedParts, parts_of
from workbench.plan.source import Chunk, Reject

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 1 << 17
_LEAST_ROW = 32
"""The bytes that steps hold for a record, however few are read."""
_UNBUFFERED_GROUP = 32 << 20
_REPEATED_TEXT_BYTES = 5
"""A plain text takes 4 bytes and its length, so texts that take fewer are mostly repeats."""


@dataclass(frozen=True)
class Rows:
    """The `Origin` of consecutive rows."""

    file_name: str
    first: int

    def locate(self, index: int) -> Location:
        return Location(self.file_name, self.first + index + 1)

    def line_numbers(self, count: int) -> Indices:
        return np.arange(self.first + 1, self.first + count + 1)


class Groups(NamedTuple):
    """Consecutive row groups of one file."""

    file: File
    indices: range
    constants: Mapping[str, Any]
    rows: range = range(1 << 62)
    """The rows of the file that are wanted from them."""


@dataclass(frozen=True)
class ParquetReader:
    names: tuple[str, ...]
    bulk: int = 0
    """As in `Source.in_bulk`."""

    def __call__(self, part: Groups, fields: Fields, reject: Reject) -> Iterator[Chunk]:
        columns, groups = footer(part.file)
        wanted = [name for name in self.names if fields is None or name in fields]
        places = {name: columns[name].stored for name in wanted if name in columns}
        stored = [place for place in places.values() if isinstance(place, str)]
        texts = {column.stored for column in columns.values() if column.kind is str}
        first = sum(rows for rows, _ in groups[: part.indices.start])
        with seekable(part.file) as stream:
            for count, found in _batches(stream, part, stored, texts, parts_of(fields), self.bulk):
                batches: dict[str, Batch] = {}
                for name in wanted:
                    place = places.get(name)
                    if isinstance(place, range):
                        run = place[first : first + count]
                        batches[name] = Numbers(np.arange(count) * run.step + run.start)
                    elif place is None:
                        batches[name] = Repeated(part.constants.get(name), count)
                    else:
                        batches[name] = found[place]
                batch: Batch = Columns(batches, count)
                start, stop = max(first, part.rows.start), min(first + count, part.rows.stop)
                if start < stop:
                    batch = (
                        batch.slice(start - first, stop - first) if stop - start < count else batch
                    )
                    yield Chunk(batch, Rows(part.file.name, start))
                first += count


class _Sizing(NamedTuple):
    rows: int
    """For each batch."""
    coded: list[int]
    """The places of the texts that are worth keeping as dictionaries."""


def _sizing(
    metadata: Any,
    group: Any,
    places: Mapping[str, list[int]],
    texts: set[Any],
    apart: set[str],
    bulk: int,
) -> _Sizing:
    """How to read these fields' columns, judged from one row group."""
    chunks = [(name, place, group.column(place)) for name in places for place in places[name]]
    sizes = (sum(group.column(p).total_uncompressed_size for p in own) for own in places.values())
    weight = sum(max(size, BYTES_A_VALUE * group.num_rows) for size in sizes)
    coded = [
        place
        for name, place, chunk in chunks
        if name in apart
        and metadata.schema.column(place).converted_type == "UTF8"
        and _repeats(chunk, group.num_rows)
    ]
    # Only for these does the size in the file bound that in memory.
    is_bounded = all(
        not metadata.schema.column(place).max_repetition_level
        and (chunk.physical_type != "BYTE_ARRAY" or (name in texts and place in coded))
        for name, place, chunk in chunks
    )
    per_row = max(weight / max(1, group.num_rows), BYTES_A_VALUE)
    in_bulk = bulk * is_bounded / max(per_row, _LEAST_ROW)
    return _Sizing(int(max(1, min(_BATCH_BYTES / per_row, _BATCH_ROWS), in_bulk)), coded)


def _repeats(texts: Any, rows: int) -> bool:
    """Whether a column's chunk is much smaller than its texts would be, spelt out."""
    known = texts.statistics
    usual = min(len(known.min_raw), len(known.max_raw)) if known and known.has_min_max else 0
    most = max(_REPEATED_TEXT_BYTES, usual / 4)
    return bool(texts.has_dictionary_page and texts.total_uncompressed_size < most * rows)


def _batches(
    stream: Any, part: Groups, names: Sequence[str], texts: set[Any], parts: WantedParts, bulk: int
) -> Iterator[tuple[int, dict[str, Batch]]]:
    """The number of rows and the named columns of each batch."""
    schema, metadata = parsed(part.file)
    group, every = metadata.row_group(part.indices.start), leaves(schema, parts)
    places = {name: every[name] for name in names}
    # A struct of which only some fields are wanted becomes columns, and so keeps its dictionaries.
    apart = {name for name in names if name in texts or parts.get(name)}
    rows, coded = _sizing(metadata, group, places, texts, apart, bulk)
    int96 = [
        name
        for name in names
        if any(group.column(p).physical_type == "INT96" for p in places[name])
    ]
    # With no buffer a column's chunk is read whole, which saves a copy.
    groups = footer(part.file).groups
    buffer = 0 if all(groups[index][1] <= _UNBUFFERED_GROUP for index in part.indices) else 1 << 20

    def read(names: Sequence[str], **options: Any) -> Any:
        # By place, since pyarrow takes the name "a.b" for the part b of a field a too.
        options |= {"metadata": for_decoding(part.file), "buffer_size": buffer}
        indices = [index for name in names for index in places[name]]
        reader = parquet_file(stream, **options).reader
        return reader.iter_batches(rows, part.indices, indices, use_threads=False)

    tables = _cut(read(names, read_dictionary=coded), max(bulk, _BATCH_BYTES))
    finer = _Aligned(read(int96, int96_unit="ns")) if int96 else None
    for table in tables:
        nanos = finer.take(len(table)) if finer else None
        found = {}
        for field, array in zip(table.schema, table.columns, strict=True):
            try:
                if nanos is not None and field.name in int96:
                    found[field.name] = with_nanoseconds(array, nanos.column(field.name), field)
                else:
                    found[field.name] = batch_of(array, field, field.name in apart)
            except OverflowError:
                raise ReadError(
                    f"{part.file.name} has a date or time in {field.name!r} that Python cannot "
                    "hold, such as one past the year 9999. Choose the other fields with select."
                ) from None
            except ZoneInfoNotFoundError as error:
                raise ReadError(f"{part.file.name} has an unknown time zone: {error}") from None
        yield len(table), found


def _cut(tables: Iterator[Any], most: int) -> Iterator[Any]:
    """Record batches whose coded texts would take at most `most` bytes if they were spelt out."""
    for table in tables:
        coded = (one.dictionary for one in table.columns if pa.types.is_dictionary(one.type))
        rows = max(1, most // (1 + sum(one.nbytes // max(1, len(one)) for one in coded)))
        if len(table) <= rows:
            yield table
        else:
            yield from (table[start : start + rows] for start in range(0, len(table), rows))


class _Aligned:
    """Record batches, cut again to match those of another reader."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches, self._rest = batches, list[Any]()

    def take(self, count: int) -> Any:
        while sum(map(len, self._rest)) < count or not self._rest:
            self._rest.append(next(self._batches))
        joined = pa.concat_batches(self._rest)
        self._rest = [joined[count:]]
        return joined[:count]

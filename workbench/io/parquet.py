"""Parquet files, cut between row groups."""

from __future__ import annotations

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from workbench.batch import Batch, Columns, Values
from workbench.batch.arrow import from_arrow
from workbench.batch.sizes import even_bounds
from workbench.core.errors import Location, ReadError
from workbench.io.files import File
from workbench.io.source import Fields, FileSource, Parts, pack
from workbench.plan.source import Chunk, Reject, Split

_BATCH_BYTES = 4 << 20
_BYTES_A_VALUE = 8
_FOLDER_FIELD = re.compile(r"([^/\\=]+)=([^/\\]*)(?=[/\\])")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Rows:
    """The `Origin` of consecutive rows."""

    file: str
    first: int

    def locate(self, index: int) -> Location:
        return Location(self.file, self.first + index + 1)


class _Footer(NamedTuple):
    names: tuple[str, ...]
    groups: Sequence[tuple[int, int]]
    """Each row group's rows and weight."""


class _Groups(NamedTuple):
    """Consecutive row groups of one file."""

    file: File
    indices: range
    constants: Mapping[str, Any]
    rows: range = range(1 << 62)
    """The rows of the file that are wanted from them."""


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.open() as stream:
        try:
            seekable = stream if file.plain else io.BytesIO(stream.read())
            yield pq.ParquetFile(seekable, pre_buffer=False, buffer_size=1 << 20)
        except pa.ArrowException as error:
            raise ReadError(f"{file.name} cannot be read as Parquet: {error}") from error


@lru_cache(maxsize=1 << 14)
def _footer(file: File) -> _Footer:
    if not file.size:
        return _Footer((), ())
    with _opened(file) as parquet:
        names = [n for n in parquet.schema_arrow.names if not n.startswith("__index_level_")]
        groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
    if len(set(names)) < len(names):
        raise ReadError(f"{file.name} has several columns of the same name.")
    sizes = [max(g.total_byte_size, g.num_rows * len(names) * _BYTES_A_VALUE) for g in groups]
    return _Footer(tuple(names), [(g.num_rows, n) for g, n in zip(groups, sizes, strict=True)])


class ParquetFiles(FileSource):
    def _constants(self) -> list[tuple[File, dict[str, Any]]]:
        """Each file, with the fields that folders like `year=2024` below its place give it."""
        found: list[tuple[File, dict[str, Any]]] = []
        for place in self.places:
            fixed = len(re.split(r"[^/]*[*?[]", place.path)[0])
            for file in place.files():
                pairs = _FOLDER_FIELD.findall(file.path[fixed:])
                known = {n: unquote(v) for n, v in pairs if v != "__HIVE_DEFAULT_PARTITION__"}
                found.append((file, {name: known.get(name) for name, _ in pairs}))
        for name in {name for _, constants in found for name in constants}:
            having = [constants for _, constants in found if constants.get(name) is not None]
            if all(_INTEGER.fullmatch(constants[name]) for constants in having):
                for constants in having:
                    constants[name] = int(constants[name])
        return found

    def fields(self) -> tuple[str, ...] | None:
        names = (n for file, more in self._constants() for n in (*_footer(file).names, *more))
        return tuple(dict.fromkeys(names)) or None

    def size(self) -> int:
        return sum(weight for file in self.files() for _, weight in _footer(file).groups)

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        units = [
            (_Groups(file, range(index, index + 1), constants), weight)
            for file, constants in self._constants()
            for index, (_, weight) in enumerate(_footer(file).groups)
        ]
        reader = ParquetReader(self.fields() or ())
        runs = pack([weight for _, weight in units], count, lambda item, offset: False)
        return [Parts(reader, _merged([units[item][0] for item, _, _ in run])) for run in runs]


class EvenParquet(ParquetFiles):
    """One file of small row groups, cut into partitions whose sizes are within one."""

    def splits(self, count: int, fields: Fields) -> Sequence[Split]:
        (file,) = self.files()
        footer = _footer(file)
        starts = [0, *accumulate(rows for rows, _ in footer.groups)]

        def covering(start: int, stop: int) -> list[_Groups]:
            indices = range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
            return [_Groups(file, indices, {}, range(start, stop))] if start < stop else []

        bounds = pairwise(even_bounds(starts[-1], count))
        return [Parts(ParquetReader(footer.names), covering(*pair)) for pair in bounds]


def _merged(units: Sequence[_Groups]) -> list[_Groups]:
    """Neighbours joined, so that a file's footer is parsed once a split."""
    merged: list[_Groups] = []
    for unit in units:
        if merged and unit.indices.start:
            unit = unit._replace(indices=range(merged.pop().indices.start, unit.indices.stop))
        merged.append(unit)
    return merged


@dataclass(frozen=True)
class ParquetReader:
    names: tuple[str, ...]

    def __call__(self, part: _Groups, fields: Fields, reject: Reject) -> Iterator[Chunk]:
        footer = _footer(part.file)
        wanted = [name for name in self.names if fields is None or name in fields]
        stored = set(footer.names).intersection(wanted)
        first = sum(rows for rows, _ in footer.groups[: part.indices.start])
        rows, weight = footer.groups[part.indices.start]
        size = min(max(1, _BATCH_BYTES * rows // max(weight, 1)), 1 << 16)
        with _opened(part.file) as parquet:
            for whole in parquet.iter_batches(size, part.indices, list(stored), use_threads=False):
                start = max(first, part.rows.start)
                batch = whole[start - first : max(0, part.rows.stop - first)]
                first += len(whole)
                if not len(batch):
                    continue
                columns = {
                    name: _column(batch.column(name))
                    if name in stored
                    else Values([part.constants.get(name)] * len(batch))
                    for name in wanted
                }
                yield Chunk(Columns(columns, len(batch)), Rows(part.file.name, start))


def _column(array: Any) -> Batch:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):  # lists and dicts, which Arrow's kernels do not all take
        return Values(array.to_pylist(maps_as_pydicts="strict"))
    if pa.types.is_floating(array.type):
        array = array.cast(pa.float64())
    elif pa.types.is_integer(array.type) and array.type != pa.uint64():
        array = array.cast(pa.int64())
    elif pa.types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    return from_arrow(array)

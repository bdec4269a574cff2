"""What a Parquet file says of itself: its columns, its row groups and its pandas index."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from workbench.batch.arrow.types import DIGITS_64
from workbench.core.errors import ReadError
from workbench.io.files import File
from workbench.io.parquet.values import python_type
from workbench.plan.nested_fields import EACH, NO_KEY, WantedParts

BYTES_A_VALUE = 8

_CHUNKS_INSPECTED = 4000  # each takes some microseconds
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


class Column(NamedTuple):
    kind: type
    stored: str | range
    """Its name in the file or, for an evenly spaced index of pandas, its values."""
    complete: bool = False
    """Whether the file shows that no value is missing."""


class Footer(NamedTuple):
    columns: Mapping[str, Column]
    groups: Sequence[tuple[int, int]]
    """Each row group's rows and weight."""


@contextmanager
def seekable(file: File) -> Iterator[Any]:
    """A stream for pyarrow, whose complaints about it become a `ReadError`."""
    with file.open() as stream:
        try:
            seeks = file.plain or (file.on_web and not file.compression)
            yield stream if seeks else io.BytesIO(stream.read())
        except pa.ArrowException as error:
            raise ReadError(f"{file.name} cannot be read as Parquet: {error}") from error


def parquet_file(stream: Any, int96_unit: str = "us", **options: Any) -> Any:
    """In nanoseconds, which pyarrow prefers, Spark's 9999-12-31 would wrap round to 1816."""
    return pq.ParquetFile(
        stream, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit, **options
    )


def leaves(fields: Any, parts: WantedParts, start: int = 0) -> dict[str, list[int]]:
    """For each field, the places in a row group of the columns that hold its wanted values."""
    found = {}
    for field in fields:
        found[field.name] = _places(field, parts.get(field.name, {}), start)
        start += _leaf_count(field.type)
    return found


def _places(field: Any, wanted: WantedParts, start: int) -> list[int]:
    kind = python_type(field) if wanted else None
    if kind is list and EACH in wanted:
        return _places(field.type.value_field, wanted[EACH], start)
    if (
        kind is dict
        and pa.types.is_struct(field.type)
        and wanted.keys() <= {*field.type.names, NO_KEY}
    ):
        inner = leaves(field.type, wanted, start)
        # Any one part shows where the dict is missing.
        names = [name for name in inner if name in wanted] or list(inner)[:1]
        return [place for name in names for place in inner[name]]
    return list(range(start, start + _leaf_count(field.type)))


def _leaf_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


@lru_cache(maxsize=8)
def parsed(file: File) -> tuple[Any, Any]:
    """Its Arrow schema and all its metadata, which take longer to parse than a column to read."""
    with seekable(file) as stream:
        parquet = parquet_file(stream)
        return parquet.schema_arrow, parquet.metadata


@lru_cache(maxsize=8)
def for_decoding(file: File) -> Any:
    """Its metadata, made to ask for the types that batches hold, which saves converting each value.

    pyarrow takes a column's type from the Arrow schema in the metadata, and from nowhere else.
    """
    schema, metadata = parsed(file)
    fields = [field.with_type(_held_type(field.type)) for field in schema]
    stored = (column for column in metadata.schema if column.converted_type == "DECIMAL")
    as_integers = any(column.physical_type.startswith("INT") for column in stored)
    if fields != list(schema):
        with suppress(RuntimeError, pa.ArrowException):  # pyarrow would store them in another way
            empty = io.BytesIO()
            pq.write_metadata(pa.schema(fields), empty, store_decimal_as_integer=as_integers)
            (asking := pq.read_metadata(empty)).append_row_groups(metadata)
            return asking
    return metadata


def _held_type(kind: Any) -> Any:
    if pa.types.is_decimal128(kind) and kind.precision <= DIGITS_64:
        return pa.decimal64(kind.precision, kind.scale)
    return pa.string() if kind == pa.string_view() else kind


@lru_cache(maxsize=1 << 14)
def footer(file: File) -> Footer:
    if not file.size:
        return Footer({}, ())
    schema, metadata = parsed(file)
    if len(set(schema.names)) < len(schema.names):
        raise ReadError(f"{file.name} has several columns of the same name.")
    columns = _columns(schema, metadata.num_rows, _complete(schema, metadata))
    row_bytes = len(columns) * BYTES_A_VALUE
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return Footer(
        columns, [(g.num_rows, max(g.total_byte_size, g.num_rows * row_bytes)) for g in groups]
    )


def _complete(schema: Any, metadata: Any) -> set[str]:
    """The flat fields that have no nulls, and cannot hold NaN."""
    flat = [field for field in schema if python_type(field) not in (float, dict, list, object)]
    found = {field.name for field in flat if not field.nullable}
    if metadata.num_row_groups * (len(flat) - len(found)) <= _CHUNKS_INSPECTED:
        places = leaves(schema, {})
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        for field in flat:
            counts = (group.column(places[field.name][0]).statistics for group in groups)
            if field.nullable and all(one and one.null_count == 0 for one in counts):
                found.add(field.name)
    return found


def _columns(schema: Any, rows: int, complete: set[str]) -> dict[str, Column]:
    columns = {f.name: Column(python_type(f), f.name, f.name in complete) for f in schema}
    unnamed = [columns.pop(name) for name in schema.names if name.startswith(_UNNAMED_INDEX)]
    # One level of integers without a name is row numbers. Others are named as by `reset_index`.
    levels = len(_pandas(schema, "index_columns"))
    if levels > 1 or any(column.kind is not int for column in unnamed):
        copies = _index_copies(schema)
        for column in unnamed:
            level = "".join(filter(str.isdigit, str(column.stored))) or "0"
            is_only = levels <= 1 and "index" not in columns
            if column.stored not in copies:
                columns.setdefault("index" if is_only else f"level_{level}", column)
    for index in _pandas(schema, "index_columns"):
        with suppress(TypeError, KeyError, ValueError):  # it is a stored column's name
            values = range(index["start"], index["stop"], index["step"])
            if index["name"] is not None and len(values) == rows:
                columns.setdefault(str(index["name"]), Column(int, values, complete=True))
    return columns


def _index_copies(schema: Any) -> set[str]:
    """The stored levels of an index that was made from a column and kept beside it."""
    described = (one for one in _pandas(schema, "columns") if isinstance(one, dict))
    return {one.get("field_name", "") for one in described if one.get("name") in schema.names}


def _pandas(schema: Any, key: str) -> list[Any]:
    with suppress(TypeError, KeyError, ValueError):
        return list(json.loads(schema.metadata[b"pandas"])[key])
    return []

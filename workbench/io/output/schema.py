"""Records as Arrow tables, refusing the mixtures that Arrow would silently convert."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers
from workbench.batch.arrow import ArrowValues, masked, strings, to_arrow
from workbench.batch.arrow.buffers import list_parts
from workbench.batch.layouts import Mask
from workbench.batch.table import columns_of, known_names, require_columns, united
from workbench.core.errors import WorkbenchError, WriteError
from workbench.core.missing import is_missing
from workbench.core.records import as_dict

MAX_DEPTH = 48
"""Arrow reads a schema of 100 levels, and a list takes two."""

_EPOCH_DAY = date(1970, 1, 1).toordinal()
_EMPTY_DICT = pa.map_(pa.string(), pa.string())  # Parquet has no struct without fields
_PORTABLE = pa.string(), pa.binary(), pa.int64(), pa.float64(), pa.bool_(), pa.date32()
_FAMILIES: dict[str, Any] = {
    "true or false": bool | np.bool_,
    "numbers": Real,
    "decimals": Decimal,
    "text": str,
    "times": datetime,
    "dates": date,
    "dicts": Mapping,
    "lists": list | tuple | set | frozenset | np.ndarray,
}


@contextmanager
def refusing(field: str | None) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except (pa.ArrowException, TypeError, ValueError, OverflowError, RecursionError) as error:
        what = "these records" if field is None else f"the field {field!r}"
        why = "an integer needs more than 64 bits" if isinstance(error, OverflowError) else error
        raise WriteError(
            f"Arrow and Parquet cannot hold {what}: {why}. A column has one type. "
            "Convert the values with assign or map, or use write_json."
        ) from error


def _family(kind: type) -> str:
    if hasattr(kind, "_fields") or dataclasses.is_dataclass(kind):
        return "dicts"
    return next((f for f, kinds in _FAMILIES.items() if issubclass(kind, kinds)), kind.__name__)


def _array(values: list[Any], depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
    kinds = set(map(type, values)) - {type(None)}
    families = set(map(_family, kinds))
    if len(families) > 1 or any(
        kind.__name__ in ("NaTType", "NAType", "Decimal") for kind in kinds
    ):
        values = [None if is_missing(value) else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
        families = set(map(_family, kinds))
    if kinds == {Decimal, int}:  # a sum of none is 0
        return pa.array([None if value is None else Decimal(value) for value in values])
    if len(families) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(families))}")
    if families == {"dicts"}:
        rows = [{} if value is None else as_dict(value) for value in values]
        names = united(rows)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("it has a dict whose keys are not text")
        if not names:
            starts = to_arrow(np.zeros(len(values) + 1, np.int64)).cast(pa.int32())
            nothing = strings([])
            return pa.MapArray.from_arrays(starts, nothing, nothing, mask=_flags(_gaps(values)))
        parts = [_array([row.get(name) for row in rows], depth + 1) for name in names]
        return pa.StructArray.from_arrays(parts, names, mask=_flags(_gaps(values)))
    if families == {"lists"}:
        lists = [() if value is None else value for value in values]
        offsets = to_arrow(np.cumsum([0, *map(len, lists)])).cast(pa.int32())
        items = _array(list(chain.from_iterable(lists)), depth + 1)
        return pa.ListArray.from_arrays(offsets, items, mask=_flags(_gaps(values)))
    if families == {"times"}:
        # By identity, since not every library's zones can be hashed.
        zones = {id(value.tzinfo): value.tzinfo for value in values if value is not None}
        zone = _common_zone({one and _zone_name(one) for one in zones.values()})
        if kinds == {datetime}:
            epoch, step = (
                datetime(1970, 1, 1, tzinfo=UTC if zone else None),
                timedelta(microseconds=1),
            )
            steps = [value and (value - epoch) // step for value in values]
            return _numbers(steps, np.int64).view(pa.timestamp("us", zone))
        unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "us"
        return pa.array(values, pa.timestamp(unit, zone))
    return _scalars(values, kinds)


def _zone_name(zone: tzinfo) -> str:
    """Arrow's name for a zone of `zoneinfo`, of pytz or with a fixed offset; else UTC."""
    if isinstance(name := getattr(zone, "key", None) or getattr(zone, "zone", None), str):
        return name
    offset = zone.utcoffset(None)
    if not offset or offset % timedelta(minutes=1):
        return "UTC"
    return datetime(2000, 1, 1, tzinfo=timezone(offset)).isoformat()[19:]


def _common_zone(names: set[str | None]) -> str | None:
    """A column has one zone, so times of several become the same instants in UTC."""
    if len(names) > 1 and None in names:
        raise TypeError("it mixes times with and without a time zone")
    return names.pop() if len(names) == 1 else "UTC"


def _scalars(values: list[Any], kinds: set[type]) -> Any:
    """The usual types are put into buffers by hand, because `pa.array` imports pandas."""
    if not kinds:
        return pa.nulls(len(values))
    if kinds == {str}:
        return strings(values)
    if kinds == {date}:
        days = [value and value.toordinal() - _EPOCH_DAY for value in values]
        return _numbers(days, np.int32).view(pa.date32())
    if kinds in ({int}, {bool}):
        return _numbers(values, np.int64).cast(pa.int64() if int in kinds else pa.bool_())
    if kinds <= {int, float} and all(abs(v) <= 2**53 for v in values if type(v) is int):
        return _numbers(values, np.float64)
    return pa.array(values)


def _gaps(values: list[Any]) -> Mask:
    return np.array([value is None for value in values], np.bool_)


def _flags(mask: Mask) -> Any:
    return to_arrow(mask.view(np.int8)).cast(pa.bool_())


def _numbers(values: list[Any], dtype: type) -> Any:
    filled = [0 if value is None else value for value in values]
    return masked(to_arrow(np.array(filled, dtype)), _gaps(values))


def _column(column: Batch) -> Any:
    if isinstance(column, Numbers) and column.numbers() is not None:
        return to_arrow(column.array)
    if isinstance(column, ArrowValues) and (kind := _portable(column.array.type)) is not None:
        return column.array.cast(kind)
    return _array(column.rows())


def _portable(kind: Any, depth: int = 0) -> Any:
    """The type in which other programs can read such an array; `None` to judge by its values."""
    if pa.types.is_dictionary(kind):
        return _portable(kind.value_type)
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.bit_width < 128 else kind
    if pa.types.is_list(kind) or pa.types.is_struct(kind):
        fields = [kind.field(index) for index in range(kind.num_fields)]
        parts = [_portable(field.type, depth + 1) for field in fields]
        if not parts or depth >= MAX_DEPTH or any(part is None for part in parts):
            return None
        is_list = pa.types.is_list(kind)
        return pa.list_(*parts) if is_list else pa.struct(zip(kind.names, parts, strict=True))
    return kind if kind in _PORTABLE or pa.types.is_timestamp(kind) else None


def table_of(batch: Batch) -> Any:
    arrays = {}
    for name, column in columns_of(batch).items():
        with refusing(name):
            arrays[name] = _column(column)
    if not arrays:
        return pa.table([pa.nulls(len(batch))], ["-"]).select([])
    return pa.Table.from_arrays(list(arrays.values()), list(arrays))


def _wider(one: Any, other: Any) -> Any:
    """The type for the values of both. Arrow's own would turn text into bytes."""
    both = one, other
    if one == other or pa.null() in both:
        return other if one == pa.null() else one
    if _EMPTY_DICT in both and any(map(pa.types.is_struct, both)):
        return other if one == _EMPTY_DICT else one
    if all(map(pa.types.is_list, both)):
        return pa.list_(_wider(one.value_type, other.value_type))
    if all(map(pa.types.is_struct, both)):
        return pa.struct(list(widest((), both)))
    if all(map(pa.types.is_timestamp, both)):
        unit = "ns" if "ns" in (one.unit, other.unit) else "us"
        return pa.timestamp(unit, _common_zone({one.tz, other.tz}))
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in both)
    if all(pa.types.is_decimal(kind) or kind == pa.int64() for kind in both):
        one, other = (pa.decimal128(19) if kind == pa.int64() else kind for kind in both)
    elif one.id != other.id and not numbers:
        raise TypeError(f"it mixes {one} and {other}")
    schemas = [pa.schema([("value", kind)]) for kind in (one, other)]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def widest(names: Sequence[str], schemas: Iterable[Any]) -> Any:
    """The schema that begins with `names` and fits all of `schemas`."""
    kinds = dict.fromkeys(names, pa.null())
    for field in chain.from_iterable(schemas):
        with refusing(field.name):
            kinds[field.name] = _wider(kinds.get(field.name, field.type), field.type)
    return pa.schema([(name, kinds[name]) for name in united([kinds])])


def _widened(array: Any, kind: Any) -> Any:
    """A cast, in which an empty dict becomes a struct of nulls."""
    if array.type == kind or "map<" not in str(array.type):
        return array.cast(kind)
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([_widened(chunk, kind) for chunk in array.chunks], kind)
    if pa.types.is_list(kind):
        offsets, items = list_parts(array)
        starts, items = to_arrow(offsets).cast(pa.int32()), _widened(items, kind.value_type)
        return pa.ListArray.from_arrays(starts, items, kind, mask=array.is_null())
    had = () if array.type == _EMPTY_DICT else array.type.names
    parts = [
        _widened(array.field(f.name), f.type) if f.name in had else pa.nulls(len(array), f.type)
        for f in kind
    ]
    return pa.StructArray.from_arrays(parts, fields=list(kind), mask=array.is_null())


def conformed(table: Any, schema: Any) -> Any:
    if table.schema == schema:
        return table
    present = set(table.column_names)
    arrays = []
    for field in schema:
        with refusing(field.name):
            has = field.name in present
            arrays.append(
                _widened(table[field.name], field.type) if has else pa.nulls(len(table), field.type)
            )
    return pa.Table.from_arrays(arrays, schema=schema)


def arrow_table(batches: Iterable[Batch], fields: Iterable[Any] | None = None) -> Any:
    """One `pyarrow.Table` of the records, typed as Parquet would be, with `fields` first."""
    tables = [table_of(batch) for batch in batches if len(batch)]
    schema = widest(known_names(fields), [table.schema for table in tables])
    require_columns(tuple(schema.names), len(tables))
    if not tables:
        return pa.Table.from_batches([], schema)
    return pa.concat_tables(conformed(table, schema) for table in tables)

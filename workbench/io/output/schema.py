"""Records as Arrow tables, refusing the mixtures that Arrow would silently convert."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers
from workbench.batch.arrow import ArrowValues, to_arrow
from workbench.errors import WorkbenchError, WriteError
from workbench.io.output.format import PANDAS_GAPS, is_absent
from workbench.io.output.table import columns_of, united
from workbench.plan.records import as_dict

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
        raise WriteError(
            f"Parquet cannot hold {what}: {error}. A column has one type, and integers have 64 "
            "bits. Convert the values with assign or map, or use write_json."
        ) from error


def _family(kind: type) -> str:
    if hasattr(kind, "_fields") or dataclasses.is_dataclass(kind):
        return "dicts"
    return next((f for f, kinds in _FAMILIES.items() if issubclass(kind, kinds)), kind.__name__)


def _array(values: list[Any]) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    families = set(map(_family, kinds))
    # NaN is a missing value in any column.
    if (len(families) > 1 and "numbers" in families) or any(
        kind.__name__ in PANDAS_GAPS for kind in kinds
    ):
        values = [None if is_absent(value) else value for value in values]
        families = {_family(kind) for kind in set(map(type, values)) - {type(None)}}
    if len(families) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(families))}")
    if families == {"dicts"}:
        rows = [{} if value is None else as_dict(value) for value in values]
        names = united(rows)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("it has a dict whose keys are not text")
        if not names:  # Parquet has no empty struct
            return pa.nulls(len(values))
        parts = [_array([row.get(name) for row in rows]) for name in names]
        return pa.StructArray.from_arrays(parts, names, mask=pa.array([v is None for v in values]))
    if families == {"lists"}:
        lists = [() if value is None else value for value in values]
        offsets = pa.array(np.cumsum([0, *map(len, lists)]), pa.int32())
        items = _array(list(chain.from_iterable(lists)))
        return pa.ListArray.from_arrays(offsets, items, mask=pa.array([v is None for v in values]))
    if families == {"times"}:
        zoned = {value.tzinfo is not None for value in values if value is not None}
        if len(zoned) > 1:
            raise TypeError("it mixes times with and without a time zone")
        unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "us"
        return pa.array(values, pa.timestamp(unit, "UTC" if True in zoned else None))
    return pa.array(values)


def _column(column: Batch) -> Any:
    if isinstance(column, Numbers) and column.numbers() is not None:
        return to_arrow(column.array)
    if isinstance(column, ArrowValues):
        kind = column.array.type
        if kind in (pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.date32()):
            return column.array
        if pa.types.is_timestamp(kind):
            unit = "ns" if kind.unit == "ns" else "us"
            return column.array.cast(pa.timestamp(unit, kind.tz and "UTC"))
    return _array(column.rows())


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
    if all(map(pa.types.is_list, both)):
        return pa.list_(_wider(one.value_type, other.value_type))
    if all(map(pa.types.is_struct, both)):
        return pa.struct(list(widest((), both)))
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in both)
    if one.id != other.id and not numbers:
        raise TypeError(f"it mixes {one} and {other}")
    schemas = [pa.schema([("value", kind)]) for kind in both]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def widest(names: Sequence[str], schemas: Iterable[Any]) -> Any:
    """The schema that begins with `names` and fits all of `schemas`."""
    kinds = dict.fromkeys(names, pa.null())
    for field in chain.from_iterable(schemas):
        with refusing(field.name):
            kinds[field.name] = _wider(kinds.get(field.name, field.type), field.type)
    return pa.schema([(name, kinds[name]) for name in united([kinds])])


def conformed(table: Any, schema: Any) -> Any:
    if table.schema == schema:
        return table
    present = set(table.column_names)
    arrays = []
    for field in schema:
        with refusing(field.name):
            has = field.name in present
            arrays.append(
                table[field.name].cast(field.type) if has else pa.nulls(len(table), field.type)
            )
    return pa.Table.from_arrays(arrays, schema=schema)

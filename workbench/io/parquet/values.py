"""The columns of a Parquet file as batches, and the Python types of their values."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Columns, Values
from workbench.batch.arrow import from_arrow, view

EPOCH = datetime(1970, 1, 1)
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_DAY = 86_400
_FIRST_DAY, _LAST_DAY = (date.min - EPOCH.date()).days, (date.max - EPOCH.date()).days
_types = pa.types
_KINDS = {
    bool: (_types.is_boolean,),
    int: (_types.is_integer,),
    float: (_types.is_floating,),
    Decimal: (_types.is_decimal,),
    str: (_types.is_string, _types.is_large_string, _types.is_string_view),
    bytes: (_types.is_binary, _types.is_large_binary, _types.is_binary_view),
    date: (_types.is_date,),
    datetime: (_types.is_timestamp,),
    time: (_types.is_time,),
    timedelta: (_types.is_duration,),
    dict: (_types.is_struct, _types.is_map),
    list: (_types.is_list, _types.is_large_list, _types.is_fixed_size_list),
}


def python_type(field: Any) -> type:
    """The type of a field's values, or `object`."""
    kind = field.type.value_type if _types.is_dictionary(field.type) else field.type
    found = (python for python, tests in _KINDS.items() if any(test(kind) for test in tests))
    return object if _pandas_type(field) else next(found, object)


def _pandas_type(field: Any) -> tuple[str, dict[str, Any]] | None:
    """A period or interval is an extension type once pandas has said so, and else only noted."""
    notes = field.metadata or {}
    name = getattr(field.type, "extension_name", None)
    if (name or notes.get(b"ARROW:extension:name", b"").decode()).startswith("pandas."):
        if name:
            return name, json.loads(field.type.__arrow_ext_serialize__())
        name = notes[b"ARROW:extension:name"].decode()
        return name, json.loads(notes[b"ARROW:extension:metadata"])
    return None


def batch_of(array: Any, field: Any, apart: bool = False) -> Batch:
    """Raises `OverflowError` for a date or time that Python cannot hold."""
    kind = array.type
    if of_pandas := _pandas_type(field):
        return _pandas_values(getattr(array, "storage", array).to_pylist(), *of_pandas)
    if _types.is_temporal(kind) or _types.is_nested(kind):
        for leaf in leaf_arrays(array):
            _require_python_range(leaf)
    return _as_columns(array) if apart else from_arrow(array)


def _as_columns(array: Any) -> Batch:
    if not _types.is_struct(array.type) or array.null_count:
        return from_arrow(array)
    columns = zip(array.type.names, map(_as_columns, array.flatten()), strict=True)
    return Columns(dict(columns), len(array))


def leaf_arrays(array: Any) -> Iterator[Any]:
    """The flat arrays inside a nested one."""
    if _types.is_map(array.type):
        array = array.cast(pa.list_(array.type.field(0)))
    if not _types.is_nested(array.type):
        yield array
        return
    for part in array.flatten() if _types.is_struct(array.type) else [array.flatten()]:
        yield from leaf_arrays(part)


def _require_python_range(array: Any) -> None:
    kind, days = array.type, range(_FIRST_DAY, _LAST_DAY + 1)
    if _types.is_timestamp(kind) and kind.tz not in (None, "UTC") and kind.tz[0] not in "+-":
        ZoneInfo(kind.tz)  # raises here, where the file is known
    if _types.is_duration(kind) and kind.unit in ("s", "ms"):
        per_day, days = _DAY * PER_SECOND[kind.unit], range(timedelta.min.days, timedelta.max.days)
        array = array.view(pa.int64())
    elif _types.is_timestamp(kind) and kind.unit != "ns":
        per_day = _DAY * PER_SECOND[kind.unit]
    elif _types.is_date(kind):
        per_day = 1 if kind == pa.date32() else _DAY * 1000
    else:
        return
    stored = view(array)  # where it has nulls these are arbitrary, and may call for a closer look
    if (
        not len(array)
        or days[0] < int(stored.min()) // per_day <= int(stored.max()) // per_day < days[-1]
    ):
        return
    extremes = pc.min_max(array)
    for extreme in (extremes["min"], extremes["max"]) if extremes["min"].is_valid else ():
        day = extreme.cast(pa.int64() if kind.bit_width == 64 else pa.int32()).as_py() // per_day
        if day not in days:
            raise OverflowError
        if day in (_FIRST_DAY, _LAST_DAY):
            extreme.as_py()  # its zone may carry it over the edge


def with_nanoseconds(micros: Any, nanos: Any, field: Any) -> Batch:
    """An INT96 column from a reading that may have lost digits and one that may have wrapped."""

    def numbers(array: Any) -> list[Any]:
        times = (leaf for leaf in leaf_arrays(array) if _types.is_timestamp(leaf.type))
        return [view(leaf.drop_null()) for leaf in times]

    pairs = list(zip(numbers(micros), numbers(nanos), strict=True))
    if all((coarse * 1000 == fine).all() for coarse, fine in pairs):  # wrapping alike
        return batch_of(micros, field)
    if all((coarse == fine // 1000).all() for coarse, fine in pairs):
        return batch_of(nanos, field)
    if len(micros) == 1:  # no type has both its year and its nanoseconds
        return batch_of(micros, field)
    half = len(micros) // 2
    halves = (micros[:half], nanos[:half]), (micros[half:], nanos[half:])
    return Values([value for pair in halves for value in with_nanoseconds(*pair, field).rows()])


def _pandas_values(stored: list[Any], name: str, about: dict[str, Any]) -> Batch:
    import pandas as pd

    def value(one: Any) -> Any:
        if name == "pandas.period":
            return pd.Period(ordinal=one, freq=about["freq"])
        left, right = pd.Index([one["left"], one["right"]]).tolist()
        return pd.Interval(left, right, about["closed"])

    return Values([None if one is None else value(one) for one in stored])

"""Arrow arrays as Python objects, and Python objects as Arrow arrays, with no value changed."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from itertools import chain, compress, pairwise, repeat, starmap
from operator import attrgetter, floordiv, is_, is_not, sub
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from workbench.batch.arrow.buffers import (
    binaries,
    joined_strings,
    list_parts,
    nulls,
    spaced,
    strings,
    to_arrow,
    unpack,
    view,
    wrap,
)
from workbench.batch.arrow.types import DIGITS_128, normalised
from workbench.batch.layouts import Columns, Values
from workbench.core.errors import ReadError, brief
from workbench.core.instants import instants

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1) // _MICROSECOND
_FIRST_DAY, _LAST_DAY = (date.min - _EPOCH.date()).days, (date.max - _EPOCH.date()).days
_MAX_DEPTH = 16


def to_objects(array: Any) -> list[Any]:
    """`array.to_pylist()`, with maps as dicts. Only nanoseconds need pandas."""
    if array.null_count == len(array):
        return [None] * len(array)
    kind = array.type
    if types.is_dictionary(kind):
        if len(array.dictionary) > len(array):
            return to_objects(array.dictionary_decode())
        convert: Callable[[Any], list[Any]] = _looked_up
    elif kind.id in _TO_OBJECTS:
        convert = _TO_OBJECTS[kind.id]
    else:
        return _by_arrow(array)
    if (missing := nulls(array)) is None:
        return convert(array)
    objects = np.full(len(array), None, object)
    present = convert(array.drop_null())
    objects[~missing] = np.fromiter(present, object, len(present))
    rows: list[Any] = objects.tolist()
    return rows


def _by_arrow(array: Any) -> list[Any]:
    rows: list[Any] = (
        array.to_pylist(maps_as_pydicts="strict") if array.type.num_fields else array.to_pylist()
    )
    return rows


def _looked_up(array: Any) -> list[Any]:
    return Values(to_objects(array.dictionary)).take(view(array.indices)).rows()


def _numbers(array: Any) -> Any:
    return (unpack(array) if array.type == pa.bool_() else view(array)).tolist()


def _decimals(array: Any) -> list[Any]:
    return list(map(Decimal, array.cast(pa.string()).to_pylist()))


def _dates(array: Any) -> Any:
    days = view(array)
    first, last = int(days.min()), int(days.max())
    if first < _FIRST_DAY or last > _LAST_DAY:
        raise OverflowError("date value out of range")
    if 2 * (last - first) > len(days):
        return days.astype("datetime64[D]").tolist()
    calendar = np.arange(first, last + 1).astype("datetime64[D]").astype(object)
    return calendar.take(days - first).tolist()


def _durations(array: Any) -> Any:
    array = normalised(array)
    if array.type.unit != "us" or view(array).min() == np.iinfo(np.int64).min:  # numpy's NaT
        return _by_arrow(array)
    return view(array).view("timedelta64[us]").tolist()


def _moments(array: Any) -> Any:
    array = normalised(array)
    if array.type.unit != "us":
        return _by_arrow(array)
    micros = view(array)
    if int(micros.min()) // _DAY < _FIRST_DAY or int(micros.max()) // _DAY > _LAST_DAY:
        raise OverflowError("date value out of range")
    if not array.type.tz:
        return micros.view("datetime64[us]").tolist()
    zone = _zone(array.type.tz)
    moments = map(_EPOCH.replace(tzinfo=zone).__add__, micros.view("timedelta64[us]").tolist())
    return list(moments if zone is UTC else map(zone.fromutc, moments))


def _zone(name: str) -> tzinfo:
    if name[0] in "+-":
        return timezone(datetime.strptime(name, "%z").utcoffset() or timedelta())
    return UTC if name == "UTC" else ZoneInfo(name)


def _dicts(array: Any) -> list[Any]:
    names = array.type.names
    if len(set(names)) < len(names):
        return _by_arrow(array)  # which refuses them
    fields = (Values(to_objects(field)) for field in array.flatten())
    return Columns(dict(zip(names, fields, strict=True)), len(array)).rows()


def _lists(array: Any) -> list[Any]:
    offsets, items = list_parts(array)
    return list(map(to_objects(items).__getitem__, starmap(slice, pairwise(offsets.tolist()))))


def _maps(array: Any) -> list[Any]:
    offsets, entries = list_parts(array)
    pairs = list(zip(*map(to_objects, entries.flatten()), strict=True))
    spans = list(pairwise(offsets.tolist()))
    maps = [dict(pairs[start:stop]) for start, stop in spans]
    if sum(map(len, maps)) < len(pairs):
        every = (pairs[start:stop] for start, stop in spans)
        odd = next(own for own in every if len(dict(own)) < len(own))
        raise ReadError(
            f"A map has a key twice, which a dict cannot hold: {brief(odd)}. "
            "Choose the other fields with select."
        )
    return maps


_TO_OBJECTS: dict[int, Callable[[Any], list[Any]]] = {
    pa.bool_().id: _numbers,
    pa.int64().id: _numbers,
    pa.float64().id: _numbers,
    pa.decimal64(1).id: _decimals,
    pa.decimal128(1).id: _decimals,
    pa.date32().id: _dates,
    pa.duration("us").id: _durations,
    pa.timestamp("us").id: _moments,
    pa.struct([]).id: _dicts,
    pa.list_(pa.null()).id: _lists,
    pa.map_(pa.string(), pa.null()).id: _maps,
}


def from_objects(values: list[Any], depth: int = 0) -> Any:
    """The array whose `to_objects` are these very values; `None` if there is none."""
    kinds = set(map(type, values))
    has_nulls = type(None) in kinds
    kinds.discard(type(None))
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) > 1 or depth > _MAX_DEPTH:
        return None
    kind = kinds.pop()
    present = [value for value in values if value is not None] if has_nulls else values
    try:
        if kind in (list, dict):
            array = (_of_lists if kind is list else _of_dicts)(present, depth + 1)
        else:
            array = _FROM_OBJECTS[kind](present) if kind in _FROM_OBJECTS else None
    except (OverflowError, UnicodeEncodeError, pa.ArrowInvalid):
        return None
    if array is None or not has_nulls:
        return array
    missing = np.frombuffer(bytes(map(is_, values, repeat(None))), np.bool_)
    return spaced(array, missing)


def _of_numbers(values: list[Any]) -> Any:
    numbers = Values(values, type(values[0])).numbers()
    return None if numbers is None else to_arrow(numbers)


def _of_texts(values: list[str]) -> Any:
    array = joined_strings(values)
    return strings(values) if array is None else array


def _of_decimals(values: list[Decimal]) -> Any:
    exponent = values[0].as_tuple().exponent
    if not isinstance(exponent, int) or not 0 <= -exponent <= DIGITS_128:
        return None
    if not all(map(values[0].same_quantum, values)):
        return None
    if any(value.is_signed() for value in values if not value):  # Arrow has no -0
        return None
    if max(map(Decimal.adjusted, values)) - exponent >= DIGITS_128:
        return None
    return normalised(_of_texts(list(map(str, values))).cast(pa.decimal128(DIGITS_128, -exponent)))


def _of_dates(values: list[date]) -> Any:
    days = np.fromiter(map(date.toordinal, values), np.int32, len(values))
    return wrap(days - _EPOCH.toordinal(), pa.date32())


def _micros(spans: Any) -> NDArray[np.int64]:
    return np.fromiter(map(floordiv, spans, repeat(_MICROSECOND)), np.int64)


def _of_times(values: list[time]) -> Any:
    if any(value.tzinfo is not None or value.fold for value in values):
        return None
    moments = map(datetime.combine, repeat(_EPOCH), values)
    return wrap(_micros(map(sub, moments, repeat(_EPOCH))), pa.time64("us"))


def _of_moments(values: list[datetime]) -> Any:
    zone = values[0].tzinfo
    name = None if zone is None else _zone_name(zone)
    if zone is not None and name is None:
        return None
    zones = list(map(attrgetter("tzinfo"), values))
    if not all(map(is_, zones, repeat(zone))) and (
        isinstance(zone, ZoneInfo) or len(set(map(repr, zones))) > 1
    ):
        return None
    # The fold of an unambiguous time would be lost, and a time that spring skips would move.
    if isinstance(zone, ZoneInfo):
        unusual = compress(values, map(is_not, values, instants(values)))
        doubtful = chain(unusual, compress(values, map(attrgetter("fold"), values)))
        if any(repr(value.astimezone(UTC).astimezone(zone)) != repr(value) for value in doubtful):
            return None
    elif any(map(attrgetter("fold"), values)):
        return None
    micros = _micros(map(sub, values, repeat(_UTC_EPOCH if name else _EPOCH)))
    return wrap(micros, pa.timestamp("us", name))


def _zone_name(zone: tzinfo) -> str | None:
    """The name from which `_zone` makes this zone again."""
    if isinstance(zone, ZoneInfo):
        return zone.key if zone.key and _zone(zone.key) is zone else None  # Python tests identity
    if not isinstance(zone, timezone):
        return None
    name = "UTC" if zone is UTC else _EPOCH.replace(tzinfo=zone).isoformat()[19:25]
    return name if repr(_zone(name)) == repr(zone) else None


def _of_lists(values: list[list[Any]], depth: int) -> Any:
    items = from_objects(list(chain.from_iterable(values)), depth)
    if items is None:
        return None
    return pa.ListArray.from_arrays(wrap(np.cumsum([0, *map(len, values)]), pa.int32()), items)


def _of_dicts(values: list[dict[Any, Any]], depth: int) -> Any:
    names = list(values[0])
    if set(map(type, names)) != {str} or any(list(value) != names for value in values):
        return None
    fields = [from_objects([value[name] for value in values], depth) for name in names]
    if any(field is None for field in fields):
        return None
    return pa.StructArray.from_arrays(fields, names)


_FROM_OBJECTS: dict[type, Callable[[list[Any]], Any]] = {
    bool: lambda values: to_arrow(np.frombuffer(bytes(values), np.bool_)),
    int: _of_numbers,
    float: _of_numbers,
    str: _of_texts,
    bytes: binaries,
    Decimal: _of_decimals,
    date: _of_dates,
    time: _of_times,
    datetime: _of_moments,
    timedelta: lambda values: wrap(_micros(values), pa.duration("us")),
}


def scalar(value: Any, type: Any = None) -> Any:
    """`value` for a kernel, cast to `type` if one is given. Raises ValueError if that changes it.

    A zoned time keeps its instant, and is in UTC unless `type` names a zone.
    """
    if isinstance(value, datetime) and value.utcoffset() is not None:
        value = value.astimezone(UTC)
    array = from_objects([value])
    if array is None:
        raise ValueError(f"Arrow has no type for {value!r}")
    if type is not None and array.type != type:
        if array.type == pa.int64() and types.is_decimal(type):
            array = _of_decimals([Decimal(value)])
        array = array.cast(type)
    return array[0]

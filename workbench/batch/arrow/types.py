"""One Arrow type for each kind of Python value, so that kernels need handle no others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from workbench.batch.arrow.buffers import decimal_words, list_parts, nulls, unpack, view, wrap

DIGITS_64, DIGITS_128 = 18, 38
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())

_USUAL = {make().id for make in (pa.int64, pa.float64, pa.string, pa.bool_, pa.date32, pa.null)}
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary)


def normalised(array: Any) -> Any:
    """The same values in the usual type for their kind, if that can hold them.

    The usual types are `int64`, `float64`, `bool`, `string` or a dictionary of those, `binary`,
    `decimal64(18, scale)` or else `decimal128(38, scale)`, `date32`, timestamps, times and
    durations in microseconds, and lists and structs of all these.
    """
    kind = array.type
    if kind.id in _USUAL:
        return array
    if types.is_dictionary(kind):
        return _dictionary(array)
    if types.is_decimal(kind):
        return _decimals(array)
    if types.is_run_end_encoded(kind):
        return normalised(pc.run_end_decode(array))
    if types.is_time(kind):  # Python's times end at microseconds
        return array.cast(pa.time64("us"), safe=False)
    if kind.num_fields:
        return _nested(array)
    return _cast_if_exact(array, _usual(kind))


def _usual(kind: Any) -> Any:
    if types.is_integer(kind):
        return pa.int64()
    if types.is_floating(kind):
        return pa.float64()
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_date(kind):
        return pa.date32()
    if any(is_bytes(kind) for is_bytes in _BYTES):
        return pa.binary()
    return pa.string() if kind in _TEXTS else kind


def _cast_if_exact(array: Any, kind: Any) -> Any:
    try:
        return array if array.type == kind else array.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        return array


def _dictionary(array: Any) -> Any:
    values = normalised(array.dictionary)
    if values.type != pa.string() or values.null_count:
        return values.take(array.indices)
    if array.type == CODED_TEXT:
        return array
    return pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), values, safe=False)


def decoded(array: Any) -> Any:
    """A dictionary array as plain strings, which more kernels take; any other as it is."""
    return array.dictionary_decode() if types.is_dictionary(array.type) else array


def _decimals(array: Any) -> Any:
    kind = array.type
    if not 0 <= kind.scale <= DIGITS_64:
        return array if kind.bit_width > 64 else array.cast(pa.decimal128(DIGITS_128, kind.scale))
    narrow = pa.decimal64(DIGITS_64, kind.scale)
    if kind.bit_width == 64:
        return array.view(narrow)
    if kind.bit_width != 128 or not len(array):
        array = _cast_if_exact(array, narrow)
    else:  # many times faster than a cast, which rescales each value
        high, low = decimal_words(array)
        if kind.precision <= DIGITS_64 or ((high == low >> 63).all() and fits_decimal64(low)):
            return wrap(low, narrow, nulls(array))
    if array.type == narrow:
        return array
    return _cast_if_exact(array, pa.decimal128(DIGITS_128, kind.scale))


def fits_decimal64(units: Any) -> bool:
    return bool(max(int(units.max(initial=0)), -int(units.min(initial=0))) < 10**DIGITS_64)


def _nested(array: Any) -> Any:
    kind = array.type
    if types.is_map(kind) or types.is_union(kind):
        return array
    missing = array.is_null() if array.null_count else None
    if types.is_struct(kind):
        fields = [decoded(normalised(field)) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, kind.names, mask=missing)
    if types.is_list(kind):
        offsets, items = list_parts(array)
    else:
        sizes = view(pc.list_value_length(array)) * unpack(array.is_valid())
        offsets = np.concatenate(([0], sizes.cumsum()))
        items = array.flatten()
    if len(items) >> 31:
        return array
    items = decoded(normalised(items))
    return pa.ListArray.from_arrays(wrap(offsets, pa.int32()), items, mask=missing)


def concatenated(arrays: Sequence[Any]) -> Any:
    """One array of all their values; `None` if no type holds them all unchanged."""
    kinds = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    if kinds == {pa.string(), CODED_TEXT} or (kinds == {CODED_TEXT} and _barely_repeat(arrays)):
        kinds = {pa.string()}
    elif len(kinds) > 1 and all(map(types.is_decimal, kinds)):
        widest = max(kinds, key=lambda kind: kind.precision)
        kinds = {widest} if all(kind.scale == widest.scale for kind in kinds) else kinds
    if len(kinds) > 1:
        return None
    kind = kinds.pop()
    try:
        return pa.concat_arrays([_as_type(array, kind) for array in arrays])
    except (pa.ArrowInvalid, pa.ArrowCapacityError, pa.ArrowNotImplementedError):
        return None  # such as past the 2 GB that one array of strings can hold


def _as_type(array: Any, kind: Any) -> Any:
    if array.type == kind:
        return array
    return pa.nulls(len(array), kind) if array.null_count == len(array) else array.cast(kind)


def _barely_repeat(arrays: Sequence[Any]) -> bool:
    """Whether uniting the arrays' dictionaries would cost more than it saves."""
    entries = sum(len(array.dictionary) for array in arrays if array.type == CODED_TEXT)
    return 2 * entries + 256 * len(arrays) > sum(map(len, arrays))

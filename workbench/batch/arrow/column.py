"""The batch that is an Arrow array, and the way from each to the other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from workbench.batch.arrow.buffers import (
    decimal_words,
    joined_strings,
    list_parts,
    nulls,
    spaced,
    string_array,
    string_parts,
    to_arrow,
    unpack,
    view,
    wrap,
)
from workbench.batch.arrow.objects import from_objects, scalar, to_objects
from workbench.batch.arrow.types import CODED_TEXT, concatenated, decoded, normalised
from workbench.batch.factorizing import encode_integers, encode_slots, encode_words, text_words
from workbench.batch.hashing import (
    crc32_each,
    day_hashes,
    decimal_hashes,
    integer_hashes,
    long_integer_hashes,
    microsecond_hashes,
)
from workbench.batch.layouts import (
    INTEGER,
    Batch,
    Columns,
    Indices,
    Mask,
    Numbers,
    Repeated,
    Unit,
    Values,
)
from workbench.batch.lazy import TextLines
from workbench.batch.lists import Lists
from workbench.core.keys import key_hash

_SAMPLE = 4096
_LONG_TEXT = 256
_UUID = pa.uuid()
_AS_PY = {one.id for one in (pa.string(), CODED_TEXT, pa.date32(), pa.decimal64(1))}
"""The types whose scalars give what `to_objects` does, in a tenth of the time."""


def from_arrow(array: Any) -> Batch:
    """The batch of an array's values, of any type, chunked or not. Maps become dicts."""
    if isinstance(array, pa.ChunkedArray):
        chunks = [normalised(chunk) for chunk in array.chunks] or [pa.nulls(0, array.type)]
        array = chunks[0] if len(chunks) == 1 else concatenated(chunks)
        if array is None:
            return Values([row for chunk in chunks for row in to_objects(chunk)])
    return _batch(normalised(array))


def _batch(array: Any) -> Batch:
    if not array.null_count:
        if array.type in (pa.int64(), pa.float64()):
            return Numbers(view(array))
        if array.type == pa.bool_():
            return Numbers(unpack(array))
    return ArrowValues(array)


def from_scalars(batch: Values, kind: type) -> Batch | None:
    """Values that seem to be of one `kind` as a column, unless they are not, or are long texts."""
    if isinstance(batch, TextLines) and len(batch.data) < min(1 << 31, _LONG_TEXT * len(batch)):
        lines = string_array(np.append(0, batch.ends).astype(np.int32), batch.data).view(
            pa.binary()
        )
        return ArrowValues(pc.binary_slice(lines, 0, -1).view(pa.string()))
    values = batch.values
    if kind is str:
        sample = values[:: 1 + len(values) // 8]
        if sum(len(value) for value in sample if type(value) is str) > 8 * _LONG_TEXT:
            return None
    array = joined_strings(values) if batch.all_of_type(str) else from_objects(values)
    return None if array is None else _batch(array)


def as_arrow(batch: Batch) -> Any:
    """The array of exactly the batch's values; `None` if no one type holds them unchanged."""
    if isinstance(batch, ArrowValues):
        return batch.array
    if isinstance(batch, Numbers):
        return to_arrow(batch.array)
    if isinstance(batch, Repeated):
        one = from_objects([batch.value])
        return None if one is None else pa.repeat(one[0], len(batch))
    if isinstance(batch, Columns) and set(map(type, batch.columns)) == {str}:
        fields = [as_arrow(column) for column in batch.columns.values()]
        if any(field is None for field in fields):
            return None
        return pa.StructArray.from_arrays(list(map(decoded, fields)), list(batch.columns))
    if type(batch) is Lists:
        if (items := as_arrow(batch.items)) is None or len(items) >> 31:
            return None
        return pa.ListArray.from_arrays(wrap(batch.bounds, pa.int32()), decoded(items))
    return from_objects(batch.rows())


def lists_in(array: Any) -> Lists | None:
    """An array of lists, none of which is null, as one batch of their items."""
    if not types.is_list(array.type):
        return None
    offsets, items = list_parts(array)
    return Lists(from_arrow(items), offsets.astype(np.intp))


def fields_in(array: Any) -> Columns | None:
    """An array of structs, none of which is null, as one batch for each field."""
    if not types.is_struct(array.type) or len(set(names := array.type.names)) < len(names):
        return None
    return Columns(dict(zip(names, map(from_arrow, array.flatten()), strict=True)), len(array))


def looked_up(array: Any, codes: Indices) -> Batch:
    """The array's values at `codes`. Texts that repeat stay coded."""
    if (array := decoded(array)).type != pa.string() or len(array) > len(codes) // 2:
        return _batch(array).take(codes)
    gaps = nulls(array)
    indices = wrap(codes, pa.int32(), None if gaps is None else gaps.take(codes))
    entries = array if gaps is None else array.fill_null(scalar(""))
    return ArrowValues(pa.DictionaryArray.from_arrays(indices, entries, safe=False))


def truth_of(batch: ArrowValues) -> Mask | None:
    """`bool` of each value."""
    array, kind = batch.array, batch.array.type
    found: Any
    if kind == CODED_TEXT and len(array.dictionary):
        found = (view(pc.binary_length(array.dictionary)) > 0).take(
            view(array.indices), mode="clip"
        )
    elif kind in (pa.string(), pa.binary()):
        found = view(pc.binary_length(array)) > 0
    elif types.is_list(kind) or types.is_map(kind):
        found = np.diff(list_parts(array)[0]) > 0
    elif kind.num_fields and types.is_struct(kind):
        found = True
    elif (ordinals := batch.ordinals()) is not None:
        found = (types.is_temporal(kind) and not types.is_duration(kind)) or ordinals != 0
    else:
        return None
    mask: Mask = unpack(array.is_valid()) & found
    return mask


def with_gaps(batch: Batch, present: Mask) -> Batch | None:
    """A column's records at the places that `present` marks, and `None` at the others."""
    array = as_arrow(batch) if type(batch) in (Numbers, ArrowValues, Lists) else None
    return None if array is None else _batch(spaced(array, ~present))


class ArrowValues(Batch):
    """An array of a type that `normalised` gives. Make one with `from_arrow`."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrowValues, (_trimmed(self.array),)

    def __len__(self) -> int:
        return len(self.array)

    def rows(self) -> list[Any]:
        return to_objects(self.array)

    def row(self, index: int) -> Any:
        return self.array[index].as_py() if self.array.type.id in _AS_PY else super().row(index)

    def take(self, indices: Indices) -> Batch:
        if not self.array.null_count and self.unit() not in (None, INTEGER):
            return self.like(view(self.array).take(indices))  # twice Arrow's speed
        return _batch(self.array.take(to_arrow(indices)))

    def keep(self, mask: Mask) -> Batch:
        return _batch(self.array.filter(to_arrow(mask)))

    def slice(self, start: int, stop: int) -> Batch:
        return ArrowValues(self.array[start:stop])

    def joined(self, others: Sequence[Self]) -> Batch | None:
        array = concatenated([self.array, *(other.array for other in others)])
        return None if array is None else _batch(array)

    def weight(self) -> int | None:
        kind = self.array.type
        if kind == CODED_TEXT:
            entries = self.array.dictionary
            return len(self) * (57 + int(entries.nbytes) // max(1, len(entries)))
        if kind == pa.string():
            return 57 * len(self) + int(self.array.nbytes)
        if types.is_decimal(kind) or kind == _UUID:
            return 112 * len(self)
        if types.is_temporal(kind):
            return 48 * len(self)
        return 36 * len(self) if types.is_primitive(kind) else None

    def footprint(self) -> int:
        return int(self.array.nbytes)

    def widest(self) -> int:
        if not len(self) or types.is_dictionary(kind := self.array.type):
            return 0
        if kind in (pa.string(), pa.binary()):
            return int(np.diff(string_parts(self.array)[0]).max())
        if types.is_list(kind) or types.is_map(kind):
            sizes = np.diff(list_parts(self.array)[0])
            return int(sizes.max()) * self.footprint() // max(1, int(sizes.sum()))
        return self.footprint() // len(self)

    def hashes(self) -> NDArray[np.int64] | None:
        array, kind = self.array, self.array.type
        if array.null_count == len(array):
            return None
        if kind == CODED_TEXT and len(array.dictionary) < len(array):
            found = _text_hashes(array.dictionary).take(view(array.indices), mode="clip")
        elif kind in (pa.string(), pa.binary(), CODED_TEXT):
            found = _text_hashes(decoded(array))
        elif kind == _UUID:
            found = long_integer_hashes(*_halves(array))
        elif self.unit() == INTEGER:
            found = integer_hashes(np.asarray(self.ordinals()))
        elif types.is_decimal64(kind):
            found = decimal_hashes(view(array), kind.scale)
        elif kind == pa.date32():
            found = day_hashes(view(array))
        elif self.unit() is not None and getattr(kind, "unit", None) == "us":
            found = microsecond_hashes(view(array))
        else:
            return None
        missing = nulls(array)
        return found if missing is None else np.where(missing, key_hash(None), found)

    def numbers(self) -> NDArray[Any] | None:
        plain = _batch(self.array)
        return plain.numbers() if isinstance(plain, Numbers) else None

    def ordinals(self) -> NDArray[Any] | None:
        if self.array.type == pa.bool_():
            return unpack(self.array).view(np.int8)
        has_them = self.array.type == pa.float64() or self.unit() is not None
        return view(self.array) if has_them else None

    def unit(self) -> Unit | None:
        return _unit(self.array.type)

    def zones(self) -> tuple[str, ...]:
        kind = self.array.type
        return (kind.tz,) if getattr(kind, "tz", None) and kind.unit == "us" else ()

    def like(self, ordinals: NDArray[np.int64]) -> Batch:
        return _batch(wrap(ordinals, self.array.type))

    def wide_decimals(self) -> tuple[int, NDArray[np.int64], NDArray[np.uint64]] | None:
        if not types.is_decimal128(self.array.type) or not len(self):
            return None
        high, low = decimal_words(self.array)
        return self.array.type.scale, high, low.view(np.uint64)

    def ordered_words(self) -> list[NDArray[np.uint64]] | None:
        if self.array.type != pa.string() or self.array.null_count or not len(self):
            return None
        words = text_words(*string_parts(self.array))
        return words and [word.byteswap() for word in words]

    def among_first(self, count: int, down: bool) -> Mask | None:
        array = self.array
        if array.type != pa.string() or array.null_count:
            return None
        firsts = array.take((pc.top_k_unstable if down else pc.bottom_k_unstable)(array, count))
        if down:
            return unpack(pc.greater_equal(array, pc.min(firsts)))
        return unpack(pc.less_equal(array, pc.max(firsts)))

    def ranks(self) -> NDArray[Any] | None:
        if self.array.type == _UUID:
            return ArrowValues(self.array.storage.cast(pa.binary())).ranks()
        if not _is_text_or_wide(self.array.type):
            return self.ordinals()
        distinct, codes = self.encoded() or (self, np.arange(len(self)))
        # UTF-8 sorts byte by byte as Python's texts do code point by code point.
        order = view(pc.array_sort_indices(decoded(as_arrow(distinct)))).view(np.intp)
        ranks = np.empty(len(order), np.intp)
        ranks[order] = np.arange(len(order))
        return ranks.take(codes)

    def missing(self) -> Mask | None:
        if not types.is_floating(self.array.type):
            return nulls(self.array)
        mask = unpack(pc.is_null(self.array, nan_is_null=True))
        return mask if mask.any() else None

    def _words(self) -> list[Any] | None:
        """Short texts as integers, where so many differ that Arrow's hash table would be slow."""
        array = self.array
        if array.type not in (pa.string(), pa.binary()) or array.null_count or len(array) < _SAMPLE:
            return None
        # Arrow's table is the faster while it fits the CPU's cache, and for longer texts until
        # nearly all differ.
        is_short = array.nbytes < 12 * len(array) and len(array) < 1 << 20
        if len(array[:_SAMPLE].unique()) < _SAMPLE * (0.4 if is_short else 0.96):
            return None
        return text_words(*string_parts(array))

    def slots(self) -> tuple[NDArray[Any], int] | None:
        array = self.array
        if array.type != CODED_TEXT or not 0 < len(array.dictionary) <= len(array):
            return None
        slots, entries = view(array.indices), array.dictionary.dictionary_encode()
        if (bound := len(entries.dictionary)) < len(entries):
            slots = view(entries.indices).take(slots, mode="clip")
        missing = nulls(array)
        return (slots, bound) if missing is None else (np.where(missing, bound, slots), bound + 1)

    def encoded(self) -> tuple[Batch, Indices] | None:
        # Only where Arrow's equality is Python's: not for floats, with their NaNs and -0.0.
        array = self.array
        if slots := self.slots():
            firsts, codes = encode_slots(*slots)
        elif self.unit() is not None:
            firsts, codes = encode_integers(np.asarray(self.ordinals()), nulls(array))
        elif array.type == _UUID:
            firsts, codes = encode_words([*_halves(array), unpack(array.is_valid()).astype("u8")])
        elif _is_text_or_wide(array.type):
            return ArrowValues(decoded(array))._hashed()
        else:
            return None
        return _batch(decoded(array.take(to_arrow(firsts)))), codes

    def _hashed(self) -> tuple[Batch, Indices]:
        if words := self._words():
            firsts, codes = encode_words(words)
            return self.take(firsts), codes
        coded = pc.dictionary_encode(self.array, null_encoding="encode")
        return ArrowValues(coded.dictionary), view(coded.indices).astype(np.intp)


def _is_text_or_wide(kind: Any) -> bool:
    """Whether its values have no `ordinals`, but Arrow equates and orders them as Python does."""
    return kind in (pa.string(), pa.binary(), CODED_TEXT) or bool(types.is_decimal128(kind))


def _unit(kind: Any) -> Unit | None:
    if kind in (pa.int64(), pa.bool_()):
        return INTEGER
    if types.is_decimal64(kind):
        return Unit("decimal", kind.scale)
    if kind == pa.date32():
        return Unit("date")
    scale = {"s": 0, "ms": 3, "us": 6, "ns": 9}.get(getattr(kind, "unit", ""))
    if scale is None:
        return None
    if types.is_timestamp(kind):
        return Unit("instant" if kind.tz else "datetime", scale)
    return Unit("duration" if types.is_duration(kind) else "time", scale)


def _halves(uuids: Any) -> list[NDArray[np.uint64]]:
    """The high and the low 64 bits of each. Those of a null are 0."""
    data = uuids.storage.buffers()[1] or b""
    words = np.frombuffer(data, ">u8", 2 * (uuids.offset + len(uuids)))[2 * uuids.offset :]
    return [np.where(unpack(uuids.is_valid()), words[half::2], 0) for half in (0, 1)]


def _text_hashes(array: Any) -> NDArray[np.int64]:
    if len(array) >= _SAMPLE and (hashed := crc32_each(*string_parts(array))) is not None:
        return hashed
    encoded = array.view(pa.binary()).to_pylist()
    if array.null_count:
        encoded = [text or b"" for text in encoded]
    return np.fromiter(map(crc32, encoded), np.int64, len(encoded))


def _trimmed(array: Any) -> Any:
    """Without what a pickle would carry needlessly: a slice's parent, or a large dictionary."""
    if array.type == CODED_TEXT and len(array.dictionary) > len(array) // 2:
        return decoded(array)
    is_slice = array.offset or array.get_total_buffer_size() > array.nbytes + 256
    return pa.concat_arrays([array]) if is_slice else array

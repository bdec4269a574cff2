"""A column kept in Arrow's memory until Python objects are needed."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any, Self
from zlib import crc32
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from workbench.batch.factorizing import crc32_each, encode_words, text_words
from workbench.batch.layouts import Batch, Indices, Mask, Numbers

# Buffers are wrapped by hand throughout: pyarrow's own numpy conversions import pandas.
_DTYPES = {pa.int64(): np.int64, pa.float64(): np.float64, pa.int32(): np.int32}
_SAMPLE = 4096
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def from_arrow(array: Any) -> Batch:
    """The batch whose rows are `array.to_pylist()`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.type in (pa.int64(), pa.float64()) and not array.null_count:
        return Numbers(view(array))
    return ArrowValues(array)


def to_arrow(array: NDArray[Any]) -> Any:
    """An Arrow array over an int64 or float64 numpy array."""
    buffer = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, buffer])


def strings(texts: Sequence[str | None]) -> Any:
    """An Arrow array of strings."""
    encoded = [(text or "").encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    array = _string_array(offsets, b"".join(encoded))
    return masked(array, np.array([text is None for text in texts], np.bool_))


def _string_array(offsets: NDArray[np.int32], data: bytes) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def from_texts(texts: list[str]) -> Batch | None:
    """Texts as one array, unless they are long, or hold a NUL or what UTF-8 cannot."""
    if sum(map(len, texts[:: 1 + len(texts) // 8])) > 8 * 256:
        return None
    try:
        data = "\0".join(texts).encode()
    except UnicodeEncodeError:
        return None
    gaps = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(gaps) != len(texts) - 1 or len(data) >= 1 << 31:
        return None
    offsets = np.empty(len(texts) + 1, np.int32)
    offsets[0], offsets[1:-1], offsets[-1] = 0, gaps - np.arange(len(gaps)), len(data) - len(gaps)
    return ArrowValues(_string_array(offsets, data.translate(None, b"\0")))


@cache
def _other_spaces() -> list[str]:
    return [c for c in map(chr, range(0x3001)) if c.isspace() and not c.encode().isspace()]


def split_text(text: str) -> Batch | None:
    """`text.split()`, where Arrow's white space is Python's."""
    if any(space in text for space in _other_spaces()):
        return None
    try:
        data = text.encode().strip()
    except UnicodeEncodeError:
        return None
    if not 0 < len(data) < 1 << 31:
        return None
    whole = _string_array(np.array([0, len(data)], np.int32), data)
    return ArrowValues(pc.ascii_split_whitespace(whole).values)


def masked(array: Any, nulls: Mask) -> Any:
    """An array of numbers or strings, with nulls at `nulls` too."""
    if not nulls.any():
        return array
    valid = ~nulls & unpack(array.is_valid()) if array.null_count else ~nulls
    bits = np.packbits(np.concatenate((np.zeros(array.offset, np.bool_), valid)), bitorder="little")
    buffers = [pa.py_buffer(bits), *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def view(array: Any) -> NDArray[Any]:
    """The numbers of an array, in place. Where it has nulls they are arbitrary."""
    dtype = np.dtype(_DTYPES[array.type])
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def unpack(flags: Any) -> Mask:
    """An array of booleans that has no nulls, as numpy's."""
    bits = np.unpackbits(np.frombuffer(flags.buffers()[1], np.uint8), bitorder="little")
    return bits[flags.offset : flags.offset + len(flags)].view(np.bool_)


def _moments(array: Any) -> list[Any] | None:
    """Timestamps as `datetime`s, unless that would round them. Arrow's own way imports pandas."""
    try:
        micros = array.cast(pa.timestamp("us", array.type.tz)).view(pa.int64())
    except pa.ArrowInvalid:
        return None
    numbers = view(micros)
    if array.null_count:
        numbers = np.where(unpack(array.is_valid()), numbers, np.iinfo(np.int64).min)  # NaT
    if not array.type.tz:
        naive: list[Any] = numbers.view("datetime64[us]").tolist()
        return naive
    zone, spans = _zone(array.type.tz), numbers.view("timedelta64[us]").tolist()
    return [None if span is None else (_EPOCH + span).astimezone(zone) for span in spans]


def _zone(name: str) -> tzinfo | None:
    if name[0] in "+-":
        return datetime.strptime(name, "%z").tzinfo
    return UTC if name == "UTC" else ZoneInfo(name)


class ArrowValues(Batch):
    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would carry its parent's whole buffers.
        return ArrowValues, (pa.concat_arrays([self.array]),)

    def __len__(self) -> int:
        return len(self.array)

    def rows(self) -> list[Any]:
        if pa.types.is_timestamp(self.array.type) and (moments := _moments(self.array)):
            return moments
        values: list[Any] = self.array.to_pylist()
        return values

    def take(self, indices: Indices) -> Batch:
        return from_arrow(self.array.take(to_arrow(indices)))

    def slice(self, start: int, stop: int) -> Batch:
        return ArrowValues(self.array[start:stop])

    def joined(self, others: Sequence[Self]) -> Batch | None:
        arrays = [self.array, *(other.array for other in others)]
        if any(array.type != self.array.type for array in arrays):
            return None
        try:
            return ArrowValues(pa.concat_arrays(arrays))
        except pa.ArrowInvalid:  # past the 2 GB that one array of strings can hold
            return None

    def adopt(self, other: Batch) -> Batch:
        """`other` in this layout, if it is numbers."""
        numbers = other.numbers() if isinstance(other, Numbers) else None
        return other if numbers is None else ArrowValues(to_arrow(numbers))

    def text_hashes(self) -> NDArray[np.int64] | None:
        """`key_hash` of each record, if they are all texts."""
        if self.array.type != pa.string() or self.array.null_count:
            return None
        if len(self.array) >= _SAMPLE and (hashed := crc32_each(*self._texts())) is not None:
            return hashed
        encoded = self.array.view(pa.binary()).to_pylist()
        return np.fromiter(map(crc32, encoded), np.int64, len(encoded))

    def equals_text(self, text: str) -> Mask | None:
        if self.array.type != pa.string() or not len(self.array):
            return None
        return unpack(pc.is_in(self.array, strings([text])))

    def numbers(self) -> NDArray[Any] | None:
        plain = from_arrow(self.array)
        return plain.array if isinstance(plain, Numbers) else None

    def missing(self) -> Mask | None:
        if not len(self.array):
            return None
        mask = unpack(pc.is_null(self.array, nan_is_null=True))
        return mask if mask.any() else None

    def _words(self) -> list[Any] | None:
        """Short texts as integers, where so many differ that Arrow's hash table would be slow."""
        array = self.array
        if array.type != pa.string() or array.null_count or len(array) < _SAMPLE:
            return None
        # Our table grows with the records and Arrow's with the distinct ones, so a long array
        # must repeat less.
        if len(array[:_SAMPLE].unique()) < _SAMPLE * (0.4 if len(array) < 1 << 20 else 0.8):
            return None
        return text_words(*self._texts())

    def _texts(self) -> tuple[NDArray[np.int32], Any]:
        """The offsets of an array of strings, from 0, and its bytes."""
        _, offsets, data = self.array.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(self.array) + 1, 4 * self.array.offset)
        return bounds - bounds[0], data[int(bounds[0]) :]

    def encoded(self) -> tuple[Batch, Indices] | None:
        # Only where Arrow's equality is Python's: not for floats, with their NaNs and -0.0.
        if self.array.type not in (pa.string(), pa.large_string(), pa.int64()):
            return None
        if words := self._words():
            firsts, codes = encode_words(words)
            return self.take(firsts), codes
        coded = pc.dictionary_encode(self.array, null_encoding="encode")
        return from_arrow(coded.dictionary), view(coded.indices).astype(np.intp)

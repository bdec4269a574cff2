"""Arrow arrays as numpy's and back, over the same memory where they can share it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from workbench.batch.layouts import Mask

_DTYPES: dict[int, np.dtype[Any]] = {}
"""By type id, since hashing an Arrow type formats its name."""


def to_arrow(array: NDArray[Any]) -> Any:
    """An Arrow array of a numpy array's numbers or booleans."""
    return wrap(array, pa.from_numpy_dtype(array.dtype))


def wrap(array: NDArray[Any], kind: Any, missing: Mask | None = None) -> Any:
    """The inverse of `view`: an array of the type `kind` that stores these numbers."""
    if kind == pa.bool_():
        data = np.packbits(array, bitorder="little")
    else:
        data = np.ascontiguousarray(array, _storage(kind))
    valid = None if missing is None or not missing.any() else _bitmap(~missing)
    return pa.Array.from_buffers(kind, len(array), [valid, pa.py_buffer(data)])


def view(array: Any) -> NDArray[Any]:
    """The numbers that an array stores, in place. Where it has nulls they are arbitrary.

    A date is stored as days, a time as microseconds, and a `decimal64` without its point.
    """
    dtype = _storage(array.type)
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def decimal_words(array: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The high and the low 64 bits of each value of a `decimal128` array that is not empty."""
    words = np.frombuffer(array.buffers()[1], np.int64, 2 * len(array), 16 * array.offset)
    return words[1::2], words[::2]


def _storage(kind: Any) -> np.dtype[Any]:
    if (dtype := _DTYPES.get(kind.id)) is None:
        is_unsigned = pa.types.is_unsigned_integer(kind)
        letter = "f" if pa.types.is_floating(kind) else "u" if is_unsigned else "i"
        dtype = _DTYPES[kind.id] = np.dtype(f"{letter}{kind.byte_width}")
    return dtype


def unpack(flags: Any) -> Mask:
    """An array of booleans as numpy's. Null is false."""
    if not len(flags):
        return np.empty(0, np.bool_)
    valid, data = flags.buffers()
    mask = _bits(data, flags.offset, len(flags))
    return mask & _bits(valid, flags.offset, len(flags)) if flags.null_count else mask


def nulls(array: Any) -> Mask | None:
    """Where an array is null; `None` if nowhere."""
    return unpack(array.is_null()) if array.null_count else None


def _bits(buffer: Any, start: int, count: int) -> Mask:
    packed = np.frombuffer(buffer, np.uint8)[start // 8 :]
    return np.unpackbits(packed, count=start % 8 + count, bitorder="little")[start % 8 :].view(bool)


def _bitmap(mask: Mask) -> Any:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def masked(array: Any, missing: Mask) -> Any:
    """The array with nulls at `missing` too."""
    if not missing.any():
        return array
    if array.type.num_fields or array.type == pa.null() or pa.types.is_dictionary(array.type):
        return array.take(wrap(np.arange(len(array)), pa.int64(), missing))
    valid = ~missing & unpack(array.is_valid()) if array.null_count else ~missing
    bitmap = _bitmap(np.concatenate((np.zeros(array.offset, np.bool_), valid)))
    buffers = [bitmap, *array.buffers()[1:]]
    return pa.Array.from_buffers(array.type, len(array), buffers, offset=array.offset)


def spaced(array: Any, gaps: Mask) -> Any:
    """A longer array, with nulls at `gaps` and this one's values between them."""
    places = np.zeros(len(gaps), np.int64)
    places[np.flatnonzero(~gaps)] = np.arange(len(array))
    return array.take(wrap(places, pa.int64(), gaps))


def strings(texts: Sequence[str | None]) -> Any:
    """An Arrow array of strings."""
    array = binaries([(text or "").encode() for text in texts]).view(pa.string())
    return masked(array, np.array([text is None for text in texts], np.bool_))


def binaries(items: Sequence[bytes]) -> Any:
    offsets = np.array([0, *map(len, items)]).cumsum()
    if offsets[-1] >> 31:
        raise OverflowError("one array holds at most 2 GB of text")
    return string_array(offsets.astype(np.int32), b"".join(items)).view(pa.binary())


def string_array(offsets: NDArray[np.int32], data: bytes) -> Any:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def joined_strings(texts: list[str]) -> Any:
    """As `strings`, and far faster, but `None` if a text holds a NUL or what UTF-8 cannot."""
    try:
        data = "\0".join(texts).encode()
    except UnicodeEncodeError:
        return None
    gaps = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(gaps) != len(texts) - 1 or len(data) >= 1 << 31:
        return None
    offsets = np.empty(len(texts) + 1, np.int32)
    offsets[0], offsets[1:-1], offsets[-1] = 0, gaps - np.arange(len(gaps)), len(data) - len(gaps)
    return string_array(offsets, data.translate(None, b"\0"))


def string_parts(array: Any) -> tuple[NDArray[np.int32], Any]:
    """The offsets of an array of strings, from 0, and its bytes."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    return bounds - bounds[0], data[int(bounds[0]) :]


def list_parts(array: Any) -> tuple[NDArray[np.int32], Any]:
    """The offsets of an array of lists or maps, from 0, and the items that they span."""
    if not len(array):
        return np.zeros(1, np.int32), array.values[:0]
    bounds = view(array.offsets)
    return bounds - bounds[0], array.values[int(bounds[0]) : int(bounds[-1])]

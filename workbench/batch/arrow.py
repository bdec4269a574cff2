"""A column kept in Arrow's memory until Python objects are needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from workbench.batch.layouts import Batch, Indices, Mask, Numbers

# Buffers are wrapped by hand throughout: pyarrow's own numpy conversions import pandas.
_DTYPES = {pa.int64(): np.int64, pa.float64(): np.float64, pa.int32(): np.int32}


def from_arrow(array: Any) -> Batch:
    """The batch whose rows are `array.to_pylist()`."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if array.type in (pa.int64(), pa.float64()) and not array.null_count:
        return Numbers(_view(array))
    return ArrowValues(array)


def to_arrow(array: NDArray[Any]) -> Any:
    """An Arrow array over an int64 or float64 numpy array."""
    buffer = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, buffer])


def _view(array: Any) -> NDArray[Any]:
    dtype = np.dtype(_DTYPES[array.type])
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _unpack(flags: Any) -> Mask:
    bits = np.unpackbits(np.frombuffer(flags.buffers()[1], np.uint8), bitorder="little")
    return bits[flags.offset : flags.offset + len(flags)].view(np.bool_)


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

    def numbers(self) -> NDArray[Any] | None:
        plain = from_arrow(self.array)
        return plain.array if isinstance(plain, Numbers) else None

    def missing(self) -> Mask | None:
        if not len(self.array):
            return None
        mask = _unpack(pc.is_null(self.array, nan_is_null=True))
        return mask if mask.any() else None

    def encoded(self) -> tuple[Batch, Indices] | None:
        # Only where Arrow's equality is Python's: not for floats, with their NaNs and -0.0.
        if self.array.type not in (pa.string(), pa.large_string(), pa.int64()):
            return None
        coded = pc.dictionary_encode(self.array, null_encoding="encode")
        return from_arrow(coded.dictionary), _view(coded.indices).astype(np.intp)

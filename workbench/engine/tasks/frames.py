"""Frames: the pickled pieces of a task's output. Large outputs go to a file, not to the kernel.

A frame is a plain pickle, unless it holds large arrays. Those are then written straight from
their memory, after the pickle, and are read back as views of the frame.
"""

from __future__ import annotations

import os
import pickle
import struct
import tempfile
from collections.abc import Sequence
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from workbench.core.errors import ResourceError
from workbench.engine.backends.pickling import dumps

INLINE_BYTES = 128 << 10
"""The most of a task's output that may travel with its report, and not in a file."""

_LARGE_BUFFER = 16 << 10
_ALIGNMENT = 64
_HEADER = struct.Struct("<4xI")
"""Four zeros, with which no pickle starts, and the number of parts. Their sizes follow."""


class Unpicklable(Exception):
    pass


class FileSlice(NamedTuple):
    path: str
    offset: int
    size: int


Frame: TypeAlias = bytes | FileSlice


class FrameInfo(NamedTuple):
    records: int
    size: int
    weight: int
    """About how many bytes its records take in memory."""
    footprint: int
    """As `weight`, but with columns counted as arrays, if the writer told that apart."""


def raw(frame: Frame) -> bytes:
    if isinstance(frame, bytes):
        return frame
    with open(frame.path, "rb") as file:
        file.seek(frame.offset)
        return file.read(frame.size)


def is_readable(frame: Frame) -> bool:
    return isinstance(frame, bytes) or os.path.exists(frame.path)


def load(frame: Frame) -> Any:
    data = _writable(frame)
    if data[0]:
        return pickle.loads(data)
    (count,) = _HEADER.unpack_from(data)
    parts, end = [], _HEADER.size + 8 * count
    for size in struct.unpack_from(f"<{count}Q", data, _HEADER.size):
        start = end + -end % _ALIGNMENT
        parts.append(data[start : (end := start + size)])
    return pickle.loads(parts[0], buffers=parts[1:])


def _writable(frame: Frame) -> memoryview:
    """A private copy, since a record may be an array that the user's function changes."""
    if isinstance(frame, bytes):
        return memoryview(frame if frame[0] else bytearray(frame))
    data = np.empty(frame.size, np.uint8).data
    with open(frame.path, "rb") as file:
        file.seek(frame.offset)
        if file.readinto(data) < frame.size:
            raise EOFError(f"The temporary file {frame.path} has been cut short.")
    return data


def _encoded(value: object) -> list[bytes | memoryview]:
    """The pieces of a frame, in order."""
    parts: list[bytes | memoryview] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if (data := buffer.raw()).nbytes >= _LARGE_BUFFER:
            parts.append(data)
        return data.nbytes < _LARGE_BUFFER

    parts.insert(0, dumps(value, is_in_band))
    if len(parts) == 1:
        return parts
    header = _HEADER.pack(len(parts)) + struct.pack(f"<{len(parts)}Q", *map(len, parts))
    pieces: list[bytes | memoryview] = [header]
    end = len(header)
    for part in parts:
        pieces += [bytes(padding := -end % _ALIGNMENT), part]
        end += padding + len(part)
    return pieces


class FrameWriter:
    """Keeps its first `inline_bytes` in memory, and all of them if there is no folder."""

    def __init__(self, folder: str | None, inline_bytes: int = INLINE_BYTES) -> None:
        self.folder, self._inline_bytes = folder, inline_bytes
        self.frames: list[Frame] = []
        self.infos: list[FrameInfo] = []
        self.path: str | None = None
        self._file: IO[bytes] | None = None
        self._total = self._offset = 0

    def add(self, value: object, records: int, weight: int, footprint: int = 0) -> int:
        """Write a frame, and return its index."""
        try:
            pieces = _encoded(value)
        except MemoryError:
            raise
        except Exception as error:
            raise Unpicklable from error
        size = sum(map(len, pieces))
        self._total += size
        if self.folder is None or self._total <= self._inline_bytes:
            self.frames.append(b"".join(pieces))
        else:
            self.frames.append(self._spilled(pieces, size))
        self.infos.append(FrameInfo(records, size, max(weight, size), footprint or weight))
        return len(self.frames) - 1

    def _spilled(self, pieces: Sequence[bytes | memoryview], size: int) -> FileSlice:
        try:
            if self._file is None or self.path is None:
                descriptor, self.path = tempfile.mkstemp(dir=self.folder)
                self._file = os.fdopen(descriptor, "wb", 64 << 10)
            self._file.writelines(pieces)
        except OSError as error:
            raise cannot_spill(error) from error
        self._offset += size
        return FileSlice(self.path, self._offset - size, size)

    def close(self) -> None:
        try:
            if self._file:
                self._file.close()
        except OSError as error:
            raise cannot_spill(error) from error


def cannot_spill(error: OSError) -> ResourceError:
    return ResourceError(
        f"The temporary folder's disk is full, or cannot be written ({error.strerror}). Free some "
        "space, or let shuffles spill elsewhere with wb.configure(temp_dir=...), or on a cluster "
        "with Dask's --local-directory."
    )

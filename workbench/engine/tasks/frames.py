"""Frames: the pickled pieces of a task's output. Large outputs go to a file, not to the kernel."""

from __future__ import annotations

import os
import pickle
import tempfile
from typing import IO, Any, NamedTuple, TypeAlias

from workbench.core.errors import ResourceError
from workbench.engine.backends.pickling import dumps

_INLINE_BYTES = 128 << 10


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


def raw(frame: Frame) -> bytes:
    if isinstance(frame, bytes):
        return frame
    with open(frame.path, "rb") as file:
        file.seek(frame.offset)
        return file.read(frame.size)


def is_readable(frame: Frame) -> bool:
    return isinstance(frame, bytes) or os.path.exists(frame.path)


def load(frame: Frame) -> Any:
    return pickle.loads(raw(frame))


class FrameWriter:
    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self.frames: list[Frame] = []
        self.infos: list[FrameInfo] = []
        self.path: str | None = None
        self._file: IO[bytes] | None = None
        self._total = 0

    def add(self, value: object, records: int, weight: int) -> int:
        """Write a frame, and return its index."""
        try:
            data = dumps(value)
        except MemoryError:
            raise
        except Exception as error:
            raise Unpicklable from error
        self._total += len(data)
        if self.folder is None or self._total <= _INLINE_BYTES:
            self.frames.append(data)
        else:
            self.frames.append(self._spilled(data))
        self.infos.append(FrameInfo(records, len(data), max(weight, len(data))))
        return len(self.frames) - 1

    def _spilled(self, data: bytes) -> FileSlice:
        try:
            if self._file is None or self.path is None:
                descriptor, self.path = tempfile.mkstemp(dir=self.folder)
                self._file = os.fdopen(descriptor, "wb")
            offset = self._file.tell()
            self._file.write(data)
        except OSError as error:
            raise _cannot_spill(error) from error
        return FileSlice(self.path, offset, len(data))

    def close(self) -> None:
        try:
            if self._file:
                self._file.close()
        except OSError as error:
            raise _cannot_spill(error) from error


def _cannot_spill(error: OSError) -> ResourceError:
    return ResourceError(
        f"The temporary folder's disk is full, or cannot be written ({error.strerror}). Free some "
        "space, or let shuffles spill elsewhere with wb.configure(temp_dir=...)."
    )

"""Reading a local file as it was when it was listed, although it may be written to meanwhile."""

from __future__ import annotations

import io
import os
import socket
import time
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from workbench.core.errors import ReadError

_SAMPLE = 4096
_LONGEST_LAST_LINE = 1 << 20
_APPEND_SECONDS = 0.1
_MACHINE = socket.gethostname()


class FileChanged(ReadError):
    """A file is no longer the version that a run began with."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} changed while it was being read. Run again once it has been written."
        )


class Version(NamedTuple):
    machine: str
    """Another machine may have its own copy of the file, with other times."""
    modified: int
    inode: int
    status_changed: int
    checksum: int
    """Of its first and last bytes, which appending leaves as they are."""

    @property
    def is_of_this_machine(self) -> bool:
        return self.machine == _MACHINE


def version_of(path: str, status: os.stat_result) -> Version:
    return _version(path, status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)


@lru_cache(maxsize=1 << 16)  # a run lists its files several times
def _version(path: str, size: int, modified: int, inode: int, status_changed: int) -> Version:
    with io.FileIO(path) as file:
        return Version(_MACHINE, modified, inode, status_changed, crc32(_ends(file, size)))


def _ends(file: io.FileIO, size: int) -> bytes:
    """The first and last bytes of the file's first `size`."""
    file.seek(0)
    if size <= 2 * _SAMPLE:
        return file.read(size)
    first = file.read(_SAMPLE)
    file.seek(size - _SAMPLE)
    return first + file.read(_SAMPLE)


class Snapshot(io.BufferedIOBase):
    """The bytes that a file had at one version. It raises `FileChanged` rather than give others."""

    def __init__(self, file: io.FileIO, name: str, size: int, version: Version) -> None:
        self._file, self._name, self._size, self._version = file, name, size, version
        self._position, self._end = 0, size
        self._accepted = size, version.modified, version.inode
        if not version.is_of_this_machine:
            self._compare_ends()
            self._accepted = size, *self._state()[1:]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._end)[whence]
        self._position = self._file.seek(position)  # which refuses a place before the start
        return position

    def read(self, size: int | None = -1) -> bytes:
        wanted = 1 << 62 if size is None or size < 0 else size
        parts = []
        while True:
            self._file.seek(self._position)
            part = self._file.read(max(0, min(wanted, self._end - self._position)))
            self._check()  # afterwards, so that it vouches for these bytes
            self._position, wanted = self._position + len(part), wanted - len(part)
            if not part:
                break
            parts.append(part)
            if not wanted:
                break
        return b"".join(parts)

    read1 = read

    def _state(self) -> tuple[int, int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns, status.st_ino

    def _check(self) -> None:
        state = self._state()
        if state == self._accepted:
            return
        ends = self._compare_ends()
        if state[0] == self._size and state[1] != self._accepted[1]:
            time.sleep(_APPEND_SECONDS)  # a write sets the file's time before it sets its size
            state = self._state()
            if state[0] == self._size:
                raise FileChanged(self._name)
        if state[0] < self._size:
            raise FileChanged(self._name)
        self._accepted = state
        if self._end == self._size and b"\0" not in ends and not ends.endswith((b"\n", b"\r")):
            self._file.seek(self._size)  # the last line of a log was half written
            self._end += self._file.read(_LONGEST_LAST_LINE).find(b"\n") + 1 if ends else 0

    def _compare_ends(self) -> bytes:
        ends = _ends(self._file, self._size)
        if crc32(ends) != self._version.checksum:
            raise FileChanged(self._name)
        return ends

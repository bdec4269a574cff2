"""What a cluster's workers run: each of our tasks, and the tasks that hand on their blocks.

A task writes its frames to a file in its worker's own folder. Dask moves them to another worker
as a `Bundle`, the result of a `gather` task on the worker that has the files.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib.metadata
import os
import pickle
import shutil
import sys
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, TypeAlias

import xxhash
from distributed import Worker, WorkerPlugin, get_worker
from distributed.utils import sync

from workbench.engine.backends.allocator import keep_freed_memory
from workbench.engine.tasks.frames import FileSlice, Frame, cannot_spill, is_readable, raw
from workbench.engine.tasks.task import TaskSpec, run_task

Key: TypeAlias = tuple[str, int]
"""The name of one submission of a stage, and a task's number in it."""

_KEPT_IN_MEMORY = 256 << 10
"""A larger bundle goes to disk as it arrives, so that a task's input need not fit in memory."""

_MOST_KEPT = 32 << 20

_threads: dict[Key, int] = {}
_stopped = deque[str](maxlen=100)
"""A stage's next task may start before Dask's word to cancel it arrives."""
_lock = threading.Lock()


class Ran(NamedTuple):
    report: bytes
    frames: list[Frame]
    digest: bytes
    """Of the file, to tell whether a task that is redone writes the same."""
    worker: str


@dataclass(frozen=True, eq=False)
class Order:
    """One task for a worker."""

    key: Key
    spec: TaskSpec
    blocks: Mapping[int, Sequence[Any]]
    """Each is the number of an input, or for each frame that of a bundle and the index there."""
    numbers: Sequence[int]
    """Of the task's inputs, which are bundles and the partitions of a bag."""

    def __dask_tokenize__(self) -> Key:
        return self.key  # Dask would otherwise hash every block, to name the graph


class Lost(Exception):
    """Stored records are gone. The arguments are the paths of their files, where known."""

    def __str__(self) -> str:
        return "Records that a worker had stored are gone. Run the chain again."


class _Stop(BaseException):
    pass


class _Folder:
    """A task's folder, which is removed with this object."""

    alive: ClassVar[weakref.WeakValueDictionary[str, _Folder]] = weakref.WeakValueDictionary()

    def __init__(self, parent: str) -> None:
        self.path = tempfile.mkdtemp(prefix="workbench-", dir=parent)
        self.alive[self.path] = self
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class _TaskFolders(WorkerPlugin):
    """Lets go of a task's folder when Dask releases its key, as it does if the kernel dies."""

    name = "workbench-task-folders"
    local_directory: str | None = None
    """That of a worker in this process. Dask does not tell a value where it is being unpickled."""

    def __init__(self) -> None:
        self.folders: dict[Any, _Folder] = {}

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if finish in ("released", "forgotten"):
            self.folders.pop(key, None)


_installing = threading.Lock()


def _new_folder(worker: Worker, key: Key) -> str:
    with _installing:
        if _TaskFolders.name not in worker.plugins:
            sync(worker.loop, worker.plugin_add, _TaskFolders())
    prepare(worker)
    plugin = worker.plugins[_TaskFolders.name]
    assert isinstance(plugin, _TaskFolders)
    try:
        plugin.folders[key] = _Folder(worker.local_directory)
    except OSError as error:
        raise cannot_spill(error) from error
    return plugin.folders[key].path


class Capacity(NamedTuple):
    threads: int
    memory_limit: int | None
    versions: dict[str, str]


@functools.cache
def versions() -> dict[str, str]:
    """What must be the same everywhere: another version might send a key to another reducer."""
    found = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # it is only on the path
        found["mapreduce-workbench"] = importlib.metadata.version("mapreduce-workbench")
    return found


def prepare(dask_worker: Worker) -> Capacity:
    """Make a worker ready to receive bundles."""
    _TaskFolders.local_directory = dask_worker.local_directory
    return Capacity(dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit, versions())


def is_stuck(dask_worker: Worker) -> bool:
    """Whether Dask has paused it for lack of memory, with no task left that might free some."""
    return dask_worker.status.name == "paused" and not dask_worker.state.executing_count


def run(order: Order, work: bytes, inputs: Sequence[Any]) -> Ran | None:
    """`None` if the stage was stopped."""
    key, given = order.key, dict(zip(order.numbers, inputs, strict=True))

    def found(block: Any) -> Any:
        return given[block] if isinstance(block, int) else [given[b].frames[i] for b, i in block]

    if key[0] in _stopped:
        return None
    if lost := [path for one in inputs if isinstance(one, Bundle) for path in one.lost]:
        raise Lost(*lost)
    worker = get_worker()
    limit = worker.memory_manager.memory_limit or sys.maxsize
    keep_freed_memory(min(limit // 64 // worker.state.nthreads, _MOST_KEPT))
    spec = order.spec._replace(work=work, folder=_new_folder(worker, key))
    blocks = {step: list(map(found, own)) for step, own in order.blocks.items()}
    try:
        try:
            with _lock:
                if key[0] in _stopped:
                    return None
                _threads[key] = threading.get_ident()
            report, frames = run_task(spec, blocks)
        finally:
            with _lock:
                _threads.pop(key, None)
    except _Stop:
        return None
    finally:
        # Dask pauses a worker for memory that is only kept.
        if (
            arrow := sys.modules.get("pyarrow")
        ) and worker.monitor.get_process_memory() > limit / 3:
            arrow.default_memory_pool().release_unused()
    return Ran(report, frames, _digest(frames), worker.address)


def _digest(frames: Sequence[Frame]) -> bytes:
    if not frames or isinstance(frames[-1], bytes):
        return b""
    with open(frames[-1].path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()


def stop(keys: Sequence[Key]) -> None:
    """Interrupt those of the tasks that are running here. Dask only cancels those that wait."""
    with _lock:
        _stopped.extend({name for name, _ in keys})
        for thread in filter(None, (_threads.pop(key, None) for key in keys)):
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread), ctypes.py_object(_Stop))


class Bundle:
    """Frames from any number of tasks. They are read from their files only if Dask moves it."""

    def __init__(self, frames: Sequence[Frame], size: int, lost: Sequence[str] = ()) -> None:
        self.frames, self.size, self.lost = frames, size, lost

    def __iter__(self) -> Iterator[Frame]:
        if self.lost or not all(map(is_readable, self.frames)):
            raise Lost(*self.lost)
        return iter(self.frames)

    def __sizeof__(self) -> int:
        return self.size  # by this Dask limits the bytes in transit, and places tasks

    def __reduce__(self) -> tuple[Any, ...]:
        # An error here would be taken for a network fault, and the transfer tried for ever.
        if self.lost or (frames := _read(self.frames)) is None:
            return Bundle, ((), 0, self.lost or _missing(self.frames))
        return _arrived, (pickle.PickleBuffer(b"".join(frames)), list(map(len, frames)))


def _read(frames: Sequence[Frame]) -> list[bytes] | None:
    try:
        return list(map(raw, frames))
    except OSError:
        return None


def _missing(frames: Sequence[Frame]) -> list[str]:
    """The files that are gone or, if none is, all of them."""
    paths = list({frame.path for frame in frames if isinstance(frame, FileSlice)})
    return [path for path in paths if not os.path.exists(path)] or paths


def _arrived(data: Any, sizes: list[int]) -> Bundle:
    spans, view = list(pairwise([0, *accumulate(sizes)])), memoryview(data)
    if len(view) > _KEPT_IN_MEMORY and _TaskFolders.local_directory:
        with contextlib.suppress(OSError):  # with a full disk, Dask's own limits apply
            descriptor, path = tempfile.mkstemp(None, "workbench-", _TaskFolders.local_directory)
            bundle = Bundle([FileSlice(path, a, b - a) for a, b in spans], 100 * len(spans))
            weakref.finalize(bundle, _remove, path)
            with os.fdopen(descriptor, "wb") as file:
                file.write(view)
            return bundle
    return Bundle([bytes(view[start:stop]) for start, stop in spans], len(view))


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


@dataclass(frozen=True, eq=False)
class Slices:
    """Parts of one worker's files. Dask would search a bare list for keys, item by item."""

    frames: list[FileSlice]

    def __dask_tokenize__(self) -> int:
        return id(self)  # its task's key is unique already


def gather(slices: Slices) -> Bundle:
    frames = slices.frames
    if not all(map(os.path.exists, {frame.path for frame in frames})):
        return Bundle((), 0, _missing(frames))
    return Bundle(frames, sum(frame.size for frame in frames))


def keep(slices: Slices) -> Bundle:
    """A bundle for a bag, which keeps its files for longer than the run does."""
    folders = [_Folder.alive.get(os.path.dirname(frame.path)) for frame in slices.frames]
    if (bundle := gather(slices)).lost:
        raise Lost(*bundle.lost)
    weakref.finalize(bundle, folders.clear)
    return bundle


def read(slices: Slices) -> list[bytes]:
    """The frames themselves, for the kernel."""
    if (frames := _read(slices.frames)) is None:
        raise Lost(*_missing(slices.frames))
    return frames

"""The tasks that a cluster's workers run around each of ours."""

from __future__ import annotations

import ctypes
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import xxhash

from workbench.engine.tasks.frames import Frame, raw
from workbench.engine.tasks.task import Spec, run_task

_Result: TypeAlias = tuple[bytes, bytes, list[Frame]]
"""A pickled report, a digest of the frames, and the frames."""

_Key: TypeAlias = tuple[str, int]
"""The name of one run of a stage, and a task's number in it."""

_threads: dict[_Key, int] = {}
_stopped = deque[str](maxlen=100)
"""A stage's next task may start before Dask's word to cancel it arrives."""
_lock = threading.Lock()


class Changed(Exception):
    """An output was lost with its worker, and came out differently when Dask redid it."""


class _Stop(BaseException):
    pass


def run(key: _Key, spec: Spec, blocks: Sequence[Any]) -> _Result | None:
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
    digest = xxhash.xxh3_128()
    for frame in frames:
        digest.update(raw(frame))
    return report, digest.digest(), frames


def stop(keys: Sequence[_Key]) -> None:
    """Interrupt those of the tasks that are running here. Dask only cancels those that wait."""
    with _lock:
        _stopped.extend({name for name, _ in keys})
        for thread in filter(None, (_threads.pop(key, None) for key in keys)):
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread), ctypes.py_object(_Stop))


def summary(result: _Result) -> tuple[bytes, bytes, int]:
    report, digest, frames = result
    return report, digest, sum(len(raw(frame)) for frame in frames)


@dataclass
class Pick:
    """Takes some frames of an output. Mixing two versions of it could lose or double records."""

    digest: bytes
    indices: Sequence[int]

    def __call__(self, result: _Result) -> list[Frame]:
        _, digest, frames = result
        if digest != self.digest:
            raise Changed(self.digest)
        return [frames[index] for index in self.indices]

"""The warm worker processes. Each has its own executor, so that one can die or be stopped alone."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from typing import Any

import loky
import psutil

from workbench.engine import worker

_POLL = 0.03
_ENVIRONMENT = {
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # we watch memory ourselves
    "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),  # sets iterate alike in every run
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class WorkerDied(Exception):
    pass


class OverMemory(Exception):
    pass


class Stopped(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        self.executor = loky.ProcessPoolExecutor(1, env=_ENVIRONMENT)
        self.pid: Future[int] = self.executor.submit(worker.start, os.getpid())

    def memory(self) -> int:
        with contextlib.suppress(psutil.Error, BrokenExecutor):
            if self.pid.done():
                return int(psutil.Process(self.pid.result()).memory_info().rss)
        return 0

    def kill(self) -> None:
        self.executor.shutdown(wait=True, kill_workers=True)


class Pool:
    def __init__(self) -> None:
        self._idle: deque[_Worker] = deque()
        self._alive = self._size = 0
        self._waiting: deque[object] = deque()
        self._changed = threading.Condition()

    def resize(self, size: int) -> None:
        with self._changed:
            self._size = size
            while self._alive < size:
                self._idle.append(_Worker())
                self._alive += 1
            while self._alive > size and self._idle:
                self._idle.pop().kill()
                self._alive -= 1
            self._changed.notify_all()

    def _acquire(self, deadline: Callable[[], float]) -> _Worker:
        turn = object()
        with self._changed:
            self._waiting.append(turn)
            try:
                while not (self._idle and self._waiting[0] is turn):
                    if deadline() < float("inf"):
                        raise Stopped
                    self._changed.wait(_POLL)
                return self._idle.popleft()
            finally:
                self._waiting.remove(turn)
                self._changed.notify_all()

    def _release(self, process: _Worker, healthy: bool) -> None:
        if not healthy:
            process.kill()
        with self._changed:
            if healthy:
                self._idle.append(process)
            else:
                self._alive -= 1
            with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
                self.resize(self._size)

    def run(self, call: tuple[Any, ...], memory_limit: int, deadline: Callable[[], float]) -> Any:
        """Run `worker.call(*call)` on a free worker, which is killed once `deadline()` passes."""
        process, healthy = self._acquire(deadline), False
        try:
            future = process.executor.submit(worker.call, *call)
            while not wait([future], _POLL).done:
                if time.monotonic() > deadline():
                    raise Stopped
                if process.memory() > memory_limit:
                    raise OverMemory
            result = future.result()
            # Freed memory is not always given back, and would count against the next task.
            healthy = memory_limit > 1 << 32 or process.memory() < max(0.6 * memory_limit, 2e8)
            return result
        except BrokenExecutor as error:
            raise WorkerDied from error
        finally:
            self._release(process, healthy)


POOL = Pool()

"""The warm worker processes. Each has its own pipe, so that one can die or be stopped alone."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import psutil

from workbench.core.errors import WorkerError
from workbench.engine.backends import worker
from workbench.engine.backends.janitor import APART, JANITOR

_POLL = 0.02
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from workbench.engine.backends.worker import serve; serve(*map(int, sys.argv[1:3]))"
)

Overdue: TypeAlias = Callable[[float | None], bool]
"""Whether to give up on a call. Takes the time at which it began, or `None` while it waits."""


class Call(NamedTuple):
    environment: worker.Environment
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class WorkerDied(Exception):
    pass


class CannotStart(Exception):
    """A worker ended before it was ready. Another may do better."""


class OverMemory(Exception):
    pass


class Stopped(Exception):
    pass


def cannot_start(cause: object) -> WorkerError:
    return WorkerError(f"A worker process cannot start: {cause}")


def _handing_over(handle: int) -> dict[str, Any]:
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return {"pass_fds": [handle]}


class _Worker:
    def __init__(self, starter: ThreadPoolExecutor) -> None:
        try:
            starter.submit(self._start).result()
        except OSError as error:
            raise cannot_start(error) from error
        except KeyboardInterrupt:
            starter.submit(self.kill)
            raise
        self._usage: psutil.Process | None = None
        self._memory_at_start = self._last_memory = 0
        self._measured_at = -math.inf
        self._environment: worker.Environment | None = None
        self.busy = self.used = False

    def _start(self) -> None:
        # `multiprocessing` would run a script's top level again, and its tracker, which ignores
        # SIGTERM, would hold up each restart of a kernel.
        variables = {**worker.ONE_THREAD, "PYTHONHASHSEED": "0", **os.environ}  # sets iterate alike
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            arguments = (theirs.fileno(), os.getpid(), *sys.path, Path(__file__).parents[3])
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                env=variables,
                **APART | _handing_over(theirs.fileno()),
            )
        JANITOR.watch(self._process.pid)

    def _receive(self, watch: Callable[[], None]) -> Any:
        while not self._pipe.poll(_POLL):
            if self._process.poll() is not None:  # a child of its own may hold the pipe open
                raise EOFError
            watch()
        return self._pipe.recv()

    def wait_until_ready(self, overdue: Overdue) -> None:
        def watch() -> None:
            if overdue(None):
                raise Stopped

        if not self._usage:
            try:
                self._usage = psutil.Process(self._receive(watch))
            except (EOFError, OSError, psutil.Error) as error:
                self.busy = True
                raise CannotStart from error
            self._memory_at_start = self._memory()

    def _memory(self) -> int:
        """Resident bytes, which are 0 once it has died."""
        with contextlib.suppress(psutil.Error):
            if self._usage:
                return int(self._usage.memory_info().rss)
        return 0

    def is_fit(self, memory_limit: int) -> bool:
        if self.busy or not self._usage:
            return not self.busy
        if time.monotonic() > self._measured_at + _POLL:  # reading it costs a tenth of a small task
            self._last_memory, self._measured_at = self._memory(), time.monotonic()
        # Freed memory is not always given back, and would count against the next task.
        has_room = self._last_memory <= (self._memory_at_start + memory_limit) / 2
        return has_room and self._process.poll() is None

    def call(self, call: Call, memory_limit: int, overdue: Overdue) -> Any:
        def watch() -> None:
            if overdue(began):
                raise Stopped
            if self._memory() > memory_limit:
                raise OverMemory

        self.busy, began = True, time.monotonic()
        news = None if call.environment is self._environment else call.environment
        try:
            self._pipe.send((news, call.function, call.arguments))
            result, failure = self._receive(watch)
        except (EOFError, OSError) as error:
            raise WorkerDied from error
        self.busy, self._environment = False, None if failure else call.environment
        if failure:
            raise pickle.loads(failure)
        return result

    def kill(self) -> None:
        JANITOR.clear(self._process.pid)
        self._process.wait()
        self._pipe.close()


class Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start with no workers. A forked process must not use those of its parent."""
        self._idle: deque[_Worker] = deque()
        self._lent = self._size = 0
        self._closed = False
        self._waiting: deque[object] = deque()
        self._changed = threading.Condition()
        # A worker dies with the thread that started it, so one lasting thread starts them all.
        self._starter = ThreadPoolExecutor(1, "workbench-starter")

    def start(self) -> None:
        """Have at least one worker."""
        with self._changed:
            self.resize(self._size or 1)

    def resize(self, size: int) -> None:
        with self._changed:
            if size and not self._size:
                # At exit, threads are waited for first, and ours wait for the workers.
                threading._register_atexit(self._close)  # type: ignore[attr-defined]
            self._size = size
            self._settle()

    def _close(self) -> None:
        self._closed = True
        self.resize(0)

    def _settle(self) -> None:
        while self._lent + len(self._idle) < self._size:
            self._idle.append(_Worker(self._starter))
        while self._lent + len(self._idle) > self._size and self._idle:
            self._idle.pop().kill()
        self._changed.notify_all()

    @contextlib.contextmanager
    def _lend(self, memory_limit: int, overdue: Overdue) -> Iterator[_Worker]:
        """A free worker, first come first served, which is replaced if it comes back unfit."""
        turn = object()
        with self._changed:
            self._waiting.append(turn)
            try:
                while not overdue(None):
                    if self._idle and self._waiting[0] is turn:
                        break
                    self._changed.wait(_POLL)
                else:
                    raise Stopped
                process = self._idle.popleft()
                self._lent += 1
            finally:
                self._waiting.remove(turn)
                self._changed.notify_all()
        try:
            yield process
        finally:
            if not (fit := process.is_fit(memory_limit)):
                process.kill()
            with self._changed, contextlib.suppress(RuntimeError):  # the interpreter is exiting
                self._lent -= 1
                if fit:
                    self._idle.append(process)
                self._settle()

    def run(self, call: Call, memory_limit: int, overdue: Overdue) -> Any:
        """Make the call on a free worker, which is killed if it becomes `overdue`."""

        def stop(began: float | None) -> bool:
            return self._closed or overdue(began)

        needs_new = False
        while True:
            with self._lend(memory_limit, stop) as process:
                if needs_new and process.used:
                    process.busy = True  # so that it is replaced
                elif process.is_fit(memory_limit):
                    process.wait_until_ready(stop)
                    used, process.used = process.used, True
                    try:
                        return process.call(call, memory_limit, stop)
                    except OverMemory:
                        if not used:
                            raise
                        needs_new = True  # what earlier tasks left behind may be to blame


POOL = Pool()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=POOL.reset)

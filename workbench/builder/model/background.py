"""Work that must not hold up the page."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Task = Callable[[threading.Event], None]
"""Takes an event that is set once its result is no longer wanted."""


class Lane:
    """Runs tasks one at a time on a thread. A new task cancels the last, and any that waits."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._on_error = on_error
        self._lock = threading.Lock()
        self._waiting: tuple[Task, threading.Event] | None = None
        self._cancel = threading.Event()
        self._idle = threading.Event()
        self._idle.set()

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def start(self, task: Task) -> None:
        with self._lock:
            self._cancel.set()
            self._cancel = threading.Event()
            self._waiting = task, self._cancel
            if self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._work, name="workbench-builder", daemon=True).start()

    def cancel(self) -> None:
        self._cancel.set()

    def wait(self, timeout: float | None = None) -> bool:
        return self._idle.wait(timeout)

    def _work(self) -> None:
        while True:
            with self._lock:
                waiting, self._waiting = self._waiting, None
                if waiting is None:
                    self._idle.set()
                    return
            task, cancel = waiting
            try:
                task(cancel)
            except Exception as error:  # a thread's traceback would reach no one
                if not cancel.is_set():
                    self._on_error(error)


@contextmanager
def deadline(cancel: threading.Event, seconds: float) -> Iterator[threading.Event]:
    """An event that is set soon after `cancel` is, or after `seconds`."""
    stop, done, end = threading.Event(), threading.Event(), time.monotonic() + seconds

    def watch() -> None:
        while not done.wait(0.01):
            if cancel.is_set() or time.monotonic() > end:
                return stop.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield stop
    finally:
        done.set()

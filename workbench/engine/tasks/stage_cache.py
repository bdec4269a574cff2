"""Values that a worker builds once for all of its tasks in a stage, such as a broadcast table."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

_LINGER = 1.0
"""Seconds for which an idle worker keeps the values, since it cannot know that a stage is over."""


class StageCache:
    def __init__(self) -> None:
        self._lock, self._building = threading.Lock(), threading.RLock()
        self._values: dict[str, dict[Hashable, Any]] = {}
        self._running: list[str] = []
        self._timer: threading.Timer | None = None

    @contextmanager
    def in_use(self, stage: str) -> Iterator[None]:
        """Around each task. The values of stages that are not running here are dropped."""
        with self._lock:
            self._running.append(stage)
        try:
            self._drop_idle()
            yield
        finally:
            with self._lock:
                self._running.remove(stage)
                if self._timer:
                    self._timer.cancel()
                self._timer = threading.Timer(_LINGER, self._drop_idle) if self._values else None
                if self._timer:
                    self._timer.daemon = True
                    self._timer.start()

    def _drop_idle(self) -> None:
        with self._lock:
            self._values = {s: held for s, held in self._values.items() if s in self._running}

    def get(self, stage: str, key: Hashable, build: Callable[[], Any]) -> Any:
        with self._lock:
            held = self._values.setdefault(stage, {})
        with self._building:
            if key not in held:
                held[key] = build()
            return held[key]


STAGE_CACHE = StageCache()

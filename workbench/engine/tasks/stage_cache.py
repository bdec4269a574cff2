"""Values that a worker builds once for all of its tasks in a stage, such as a broadcast table."""

from __future__ import annotations

import threading
import time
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
        self._last_used, self._is_watched = 0.0, False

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
                self._last_used = time.monotonic()
                if self._values and not self._is_watched:
                    self._is_watched = True
                    threading.Thread(target=self._drop_when_idle, daemon=True).start()

    def _drop_when_idle(self) -> None:
        while True:
            time.sleep(_LINGER / 4)
            if time.monotonic() > self._last_used + _LINGER:
                self._drop_idle()
            with self._lock:
                if not self._values:
                    self._is_watched = False
                    return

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

"""One look for every figure: colour-blind-safe, and legible on a light or a dark page."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def rendering() -> Iterator[None]:
    """Held while a figure is drawn, since matplotlib's fonts are not thread-safe."""
    with _lock:
        yield

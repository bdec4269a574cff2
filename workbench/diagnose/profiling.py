"""Watching which built-in functions some code calls."""

from __future__ import annotations

import cProfile
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def builtin_calls(note: Callable[[Any, FrameType], None]) -> Iterator[None]:
    """Pass `note` each function written in C that this thread calls, and the calling frame."""

    def watch(frame: FrameType, event: str, callee: Any) -> None:
        if event == "c_call":
            note(callee, frame)

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if isinstance(profiler, cProfile.Profile):  # as under %prun
            profiler.enable()

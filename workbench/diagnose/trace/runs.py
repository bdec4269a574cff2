"""The options of the several runs that make one trace."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from workbench.engine.options import Options

_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


def run_options(**changes: Any) -> Options:
    """Measured, so that no run warns of trapped records. The plan is optimised already."""
    return replace(
        Options(measure=True, optimise=False, cancel=_cancel.get() or threading.Event()), **changes
    )

"""A progress bar for runs in a notebook that last more than a moment."""

from __future__ import annotations

import contextvars
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from workbench.core.errors import UsageError
from workbench.engine.options import Options, Progress

_DELAY = 1.0
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_refused = contextvars.ContextVar("refused", default=False)


class _Bar:
    def __init__(self) -> None:
        self._latest = Progress(0, "Starting", 0, 1)
        self._lock = threading.RLock()
        self._widgets: list[Any] = []
        self._display: Any = None
        self._closed = False

    def update(self, progress: Progress) -> None:
        with self._lock:
            self._latest = progress
            if self._widgets:
                bar, label, _ = self._widgets
                bar.value = progress.done / max(1, progress.total)
                label.value = (
                    f"Stage {progress.stage + 1}: {progress.done} of {progress.total} partitions"
                )

    def show(self) -> None:
        import ipywidgets
        from IPython.display import display

        with self._lock:
            if self._closed:
                return
            parts = [ipywidgets.FloatProgress(max=1), ipywidgets.Label()]
            self._widgets = [*parts, ipywidgets.HBox(parts)]
            self.update(self._latest)
            # No text form: nbval would compare it, and whether a bar appears depends on timing.
            view = {_WIDGET_VIEW: self._widgets[-1]._repr_mimebundle_()[_WIDGET_VIEW]}
            self._display = display(view, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._display:
                self._display.update({}, raw=True)
            for widget in self._widgets:
                for part in (widget.layout, getattr(widget, "style", widget), widget):
                    part.close()


@contextmanager
def runs_refused() -> Iterator[None]:
    """Make actions raise, while the user's code is called only to build a plan."""
    token = _refused.set(True)
    try:
        yield
    finally:
        _refused.reset(token)


@contextmanager
def watched() -> Iterator[Options]:
    """Options for a run that shows its progress, if it was started by a notebook's cell."""
    if _refused.get():
        raise UsageError("it runs a chain itself")
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel") or threading.current_thread() is not threading.main_thread():
        yield Options()
        return
    bar = _Bar()
    timer = threading.Timer(_DELAY, contextvars.copy_context().run, [bar.show])
    timer.start()
    try:
        yield Options(on_progress=bar.update)
    finally:
        timer.cancel()
        bar.close()

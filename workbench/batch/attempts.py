"""Calling a function on each value, and noting those on which it raises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.batch.layouts import Entries, Values


def attempted(function: Callable[..., Any], *columns: list[Any]) -> Entries:
    """The results of the calls that did not raise. The function must have no effects."""
    worked = np.ones(len(columns[0]), np.bool_)
    results: list[Any] = []
    calls, failed = map(function, *columns), 0
    while True:
        try:
            results.extend(calls)  # which keeps what it was given before an exception
        except MemoryError:
            raise
        except Exception:
            pass
        if (place := len(results) + failed) == len(worked):
            return Entries(worked, Values(results))
        worked[place], failed = False, failed + 1

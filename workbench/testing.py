"""Assertions for pytest and for notebooks under nbval."""

from __future__ import annotations

from typing import Any

from workbench.api.pipe import Pipe, node_of
from workbench.display.comparison import NOT_GIVEN, compare

__all__ = ["assert_same"]


def assert_same(pipe: Pipe[Any], expected: Any = NOT_GIVEN) -> None:
    """Fail, with the explanation, unless `pipe.compare()` is ok. Prints nothing.

    >>> wb.testing.assert_same(wb.from_records([8, 5, 2]).reduce("a + b"), expected=15)

    Holds what `compare` holds.
    """
    __tracebackhide__ = True
    node_of(pipe)  # refuses what is no chain
    comparison = compare(pipe, expected)
    if not comparison.ok:
        raise AssertionError(repr(comparison))

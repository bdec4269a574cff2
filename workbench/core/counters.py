"""Counting from inside a function. A task's counts are kept only if the task succeeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any, NamedTuple

from workbench.core.errors import UsageError, brief

MAX_COUNTERS = 10_000

_counts: ContextVar[Counter[Any] | None] = ContextVar("counts", default=None)


class Reading(NamedTuple):
    """A topic: one of the ways to read a function's results. A run that meets two is refused."""

    refusal: str
    way: object


@contextmanager
def counting() -> Iterator[Counter[Any]]:
    counts = Counter[Any]()
    token = _counts.set(counts)
    try:
        yield counts
    finally:
        _counts.reset(token)


def tally(topic: Any, by: Any = 1) -> None:
    if (counts := _counts.get()) is not None:
        counts[topic] += by
        if len(counts) > MAX_COUNTERS:
            raise UsageError(
                f"a task can have {MAX_COUNTERS:,} counters. Count keys with group_by."
            )


def increment(name: str, by: float = 1) -> None:
    """Add to a counter that `run().counters` shows. Outside a run it does nothing.

    >>> def kept(n):
    ...     wb.increment("odd" if n % 2 else "even")
    ...     return n
    >>> sorted(wb.from_records([1, 2, 3]).map(kept).run().counters.items())
    [('even', 1), ('odd', 2)]
    """
    if not isinstance(name, str) or not (type(by) is int or isinstance(by, Real)):
        raise UsageError(f"increment takes a name and a number, not {brief(name)} and {brief(by)}.")
    tally(("counter", name), by)

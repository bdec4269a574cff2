"""When a source may give its files without listing them again, which is slow if they are many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class _Look(NamedTuple):
    afresh: bool
    found: dict[int, tuple[object, Any]]
    """By the `id` of the places, which are kept so that it stays theirs."""


_look = ContextVar[_Look | None]("look", default=None)


@contextmanager
def one_look(afresh: bool) -> Iterator[None]:
    """Within it each source is listed once; or not at all, if it has been and not `afresh`."""
    token = _look.set(_Look(afresh, {}))
    try:
        yield
    finally:
        _look.reset(token)


def listed(places: object, last: T, list_now: Callable[[], T]) -> T:
    if (look := _look.get()) is None:
        return list_now()
    if id(places) not in look.found:
        look.found[id(places)] = places, last if last and not look.afresh else list_now()
    files: T = look.found[id(places)][1]
    return files

"""The order that `sort_by` and `sorted_by` promise, as a key for Python's `sorted`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from workbench.core.missing import is_missing


class _Reversed:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __lt__(self, other: _Reversed) -> bool:
        return bool(other.value < self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Reversed) and bool(self.value == other.value)


def comparable(value: Any) -> Any:
    """A value that is not missing, with the missing parts of a tuple made to sort last."""
    return sort_key(value, [False] * len(value)) if isinstance(value, tuple) else value


def sort_key(values: Iterable[Any], descending: Iterable[bool]) -> tuple[Any, ...]:
    """Sorts by each value in turn. Missing ones come last in either direction."""
    return tuple(
        (1,)
        if is_missing(value)
        else (0, _Reversed(comparable(value)) if down else comparable(value))
        for value, down in zip(values, descending, strict=True)
    )

"""The order that `sort_by` and `sorted_by` promise, as a key for Python's `sorted`."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

from workbench.core.instants import instant, instants
from workbench.core.missing import is_missing

_PLAIN = frozenset({str, int, float, bool, bytes, type(None), Decimal, date, timedelta})


class _Reversed:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __lt__(self, other: _Reversed) -> bool:
        return bool(other.value < self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Reversed) and bool(self.value == other.value)


def with_instants(value: Any) -> Any:
    """`value` with its zoned times made to compare as instants; the same object if they do."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, datetime):
        return instant(value)
    if isinstance(value, list | tuple):
        if _PLAIN.issuperset(map(type, value)):
            return value
        parts = list(map(with_instants, value))
        if any(new is not old for new, old in zip(parts, value, strict=True)):
            return parts if isinstance(value, list) else tuple(parts)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        given = value
        for field in dataclasses.fields(given):
            old = getattr(given, field.name, None)
            if field.compare and (new := with_instants(old)) is not old:
                value = copy.copy(given) if value is given else value
                object.__setattr__(value, field.name, new)
    return value


def comparable(value: Any) -> Any:
    """A value that is not missing, with the missing parts of a tuple made to sort last."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, tuple):
        return sort_key(value, [False] * len(value))
    return with_instants(value)


def are_comparable(values: list[Any]) -> bool:
    """Whether `comparable` would change none of them, as far as a quick look shows."""
    kinds = set(map(type, values))
    if kinds == {list}:
        return _PLAIN.issuperset(map(type, chain.from_iterable(values)))
    return kinds <= _PLAIN or (kinds == {datetime} and instants(values) is values)


def comparable_all(values: list[Any]) -> list[Any]:
    if set(map(type, values)) == {datetime}:
        return instants(values)
    return values if are_comparable(values) else list(map(comparable, values))


def sort_key(values: Iterable[Any], descending: Iterable[bool]) -> tuple[Any, ...]:
    """Sorts by each value in turn. Missing ones come last in either direction."""
    return tuple(
        (1,)
        if is_missing(value)
        else (0, _Reversed(comparable(value)) if down else comparable(value))
        for value, down in zip(values, descending, strict=True)
    )

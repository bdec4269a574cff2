"""Copies for reducers that change things.

Records may share their parts, as the matches of one joined record do. A reducer may change its
first argument, and may put parts of its second there, so it is given copies of both.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from workbench.core.records import ATOMS

_IMMUTABLE = ATOMS | {bytes, complex, Decimal, date, datetime, time, timedelta, frozenset, object}
_all_immutable = _IMMUTABLE.issuperset
_DEPTH = 16
"""Deeper parts are left to `copy.deepcopy`, which is slow but follows cycles."""


def owned(value: Any) -> Any:
    """A deep copy, made quickly for the usual types. What cannot be copied is shared."""
    kind: Any = type(value)
    try:
        return _copier(kind)(value, _DEPTH)
    except RecursionError:
        return _deep_copy(value, 0)


def all_owned(values: list[Any]) -> list[Any]:
    return values if _all_immutable(map(type, values)) else list(map(owned, values))


@lru_cache(maxsize=256)
def _copier(kind: Any) -> Callable[[Any, int], Any]:
    if kind in _IMMUTABLE:
        return lambda value, depth: value
    if kind is set:
        return lambda value, depth: value.copy()
    if kind is dict or kind is Counter:
        return _copy_dict if kind is dict else _copy_counter
    if kind is list or kind is tuple:
        return _copy_sequence
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return lambda value, depth: kind._make(_copy_sequence(tuple(value), depth))
    return _copy_object if _is_plain_class(kind) else _deep_copy


def _copy_part(part: Any, depth: int) -> Any:
    if not depth:
        raise RecursionError
    kind: Any = type(part)
    return _copier(kind)(part, depth - 1)


def _copy_dict(value: dict[Any, Any], depth: int) -> dict[Any, Any]:
    own = {**value}
    for name, part in value.items():
        if type(part) not in _IMMUTABLE:
            own[name] = _copy_part(part, depth)
    return own


def _copy_counter(value: Counter[Any], depth: int) -> Any:
    own = Counter.__new__(Counter)
    dict.update(own, _copy_dict(value, depth))
    return own


def _copy_sequence(value: Any, depth: int) -> Any:
    if _all_immutable(map(type, value)):
        return value[:]
    return type(value)([_copy_part(part, depth) for part in value])


def _copy_object(value: Any, depth: int) -> Any:
    own = object.__new__(type(value))
    object.__setattr__(own, "__dict__", _copy_dict(value.__dict__, depth))
    return own


def _deep_copy(value: Any, depth: int) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, copy.Error):  # such as a generator or an open file
        return value


class _Bare:
    pass


def _is_plain_class(kind: type) -> bool:
    """Whether its objects are just their `__dict__`."""
    special = (
        "__slots__",
        "__new__",
        "__deepcopy__",
        "__getstate__",
        "__reduce__",
        "__reduce_ex__",
    )
    bases = kind.__mro__[:-1]
    is_bare = kind.__basicsize__ == _Bare.__basicsize__ and bool(kind.__dictoffset__)
    return is_bare and not any(name in vars(base) for base in bases for name in special)

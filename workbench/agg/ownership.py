"""Copies for reducers that change things.

Records may share their parts, as the matches of one joined record do. A reducer may change its
first argument, and may put parts of its second there, so it is given copies of both.
"""

from __future__ import annotations

import copy
import dis
import operator
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from workbench.core.records import ATOMS

_IMMUTABLE = ATOMS | {bytes, complex, Decimal, date, datetime, time, timedelta, frozenset, object}
_all_immutable = _IMMUTABLE.issuperset
_DEPTH = 16
"""Deeper parts are left to `copy.deepcopy`, which is slow but follows cycles."""

_HARMLESS = (max, min, operator.add, operator.mul, operator.or_, operator.and_, operator.concat)
_HARMLESS_GLOBALS = {"max", "min", "len", "abs", "sum", "sorted", "round", "zip", "range"}
_HARMLESS_GLOBALS |= {"int", "float", "str", "bool", "tuple", "list", "set", "frozenset", "dict"}
_HARMLESS_METHODS = {"get", "keys", "values", "items", "union", "intersection"}
_STORES = {f"{verb}_{what}" for verb in ("STORE", "DELETE") for what in ("ATTR", "SUBSCR", "SLICE")}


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


def may_mutate(function: Callable[..., Any]) -> bool:
    """False only where its bytecode shows that it changes nothing, as with `a + b`."""
    if type(function) is not FunctionType:
        return not any(function is harmless for harmless in _HARMLESS)
    code = function.__code__
    shadowed = any(name in function.__globals__ for name in _HARMLESS_GLOBALS)
    return bool(shadowed or code.co_freevars or _has_defaults(function) or _mutates(code))


def _has_defaults(function: FunctionType) -> bool:
    return bool(function.__defaults__ or function.__kwdefaults__)


@lru_cache(maxsize=256)
def _mutates(code: CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    calls = any(step.opname.startswith("CALL") for step in steps)
    for step in steps:
        if step.opname in _STORES or (step.opname == "BINARY_OP" and step.argrepr.endswith("=")):
            return True
        if isinstance(step.argval, CodeType) and _mutates(step.argval):
            return True
        if step.opname == "IMPORT_NAME":
            return True
        if step.opname == "LOAD_GLOBAL" and step.argval not in _HARMLESS_GLOBALS:
            return True
        is_attribute = step.opname in ("LOAD_METHOD", "LOAD_ATTR")
        if calls and is_attribute and step.argval not in _HARMLESS_METHODS:
            return True
    return False

"""Data as code."""

from __future__ import annotations

import copyreg
import dataclasses
import inspect
import math
import re
import sys
from collections import OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import partial
from pathlib import Path, PurePath
from types import GenericAlias, SimpleNamespace
from typing import Any

import numpy as np

from workbench.export.layout import Brackets, Code, called, prefixed, string
from workbench.export.scope import Scope, Unwritable
from workbench.expr.expression import Expression
from workbench.expr.functions import Field, Function, Python, Record
from workbench.partitioners import Balanced, Hash, Range
from workbench.plan.aggregator import Fold

MAX_LITERAL = 100_000
"""The most characters that one value may take. A longer one is named instead."""

_BRACKETS: dict[type, tuple[str, str]] = {list: ("[", "]"), tuple: ("(", ")"), set: ("{", "}")}
# Libraries whose objects are plain values. Others' may hold connections or secrets.
_PLAIN = {"builtins", "collections", "datetime", "decimal", "fractions", "operator", "random"}


def atom(value: Any) -> str | None:
    """The code of a value that needs no name."""
    kind = type(value)
    if kind in (str, bytes) and len(value) > MAX_LITERAL:
        raise Unwritable
    if kind is str:
        return string(value)
    if value is ...:
        return "..."
    if kind is int and value.bit_length() > 2000:  # decimal digits are limited
        return hex(value)
    plain = kind in (type(None), bool, int, bytes) or (kind is float and math.isfinite(value))
    return repr(value) if plain else None


def literal(value: Any, scope: Scope) -> Code:
    def call(function: Any, /, *args: Any, **kwargs: Any) -> Code:
        keywords = {name: scope.code(part) for name, part in kwargs.items()}
        return called(str(scope.code(function)), map(scope.code, args), keywords)

    kind = type(value)
    if kind in (set, frozenset) and not value:
        return call(kind)
    if kind in (list, tuple, set, dict):
        return _container(value, scope)
    if kind.__module__.partition(".")[0] == "pandas":
        return _pandas(value, scope)
    if isinstance(value, PurePath):
        return call(Path if isinstance(value, Path) else kind, str(value))
    if value is UTC:
        return f"{scope.code(timezone)}.utc"
    if kind in (datetime, time):
        parts = [*value.timetuple()[:3]] if kind is datetime else []
        parts += [value.hour, value.minute, value.second, value.microsecond]
        while len(parts) > (5 if kind is datetime else 2) and not parts[-1]:
            parts.pop()
        extras = {name: getattr(value, name) for name in ("tzinfo", "fold")}
        return call(kind, *parts, **{name: part for name, part in extras.items() if part})
    if kind is timedelta:
        units = {unit: getattr(value, unit) for unit in ("days", "seconds", "microseconds")}
        return call(kind, **{unit: amount for unit, amount in units.items() if amount})
    if kind is SimpleNamespace:
        return call(kind, **vars(value))
    if kind is partial:
        return call(kind, value.func, *value.args, **value.keywords)
    if kind is Range and value.bounds is not None:
        return call(kind, bounds=value.bounds)
    if kind is GenericAlias:
        return Brackets(
            f"{scope.code(value.__origin__)}[", tuple(map(scope.code, value.__args__)), "]"
        )
    if isinstance(value, np.generic | np.ndarray):
        return _numpy(value, scope)
    if (arguments := _arguments(value)) is not None:
        return call(re.compile if kind is re.Pattern else kind, *arguments)
    if (fields := _fields(value)) is not None:
        return call(kind, **fields)
    raise Unwritable


def _container(value: Any, scope: Scope) -> Code:
    if len(value) > MAX_LITERAL // 3:
        raise Unwritable
    items: list[Code] = []
    size = 0
    for item in value:
        code = scope.code(item)
        if type(value) is dict:
            code = prefixed(f"{code}: ", scope.code(value[item]))
        items.append(code)
        size += len(str(code)) + 2
        if size > MAX_LITERAL:
            raise Unwritable
    if type(value) is set:
        items.sort(key=str)
    open, close = _BRACKETS.get(type(value), ("{", "}"))
    return Brackets(open, tuple(items), close)


def _arguments(value: Any) -> tuple[Any, ...] | None:
    """What a library's class takes to make `value` again."""
    kind = type(value)
    match kind.__module__, kind.__name__:
        case ("builtins", "float") | ("decimal", "Decimal") | ("uuid", "UUID"):
            return (str(value),)
        case "zoneinfo", "ZoneInfo" if value.key:
            return (value.key,)
        case "builtins", "range":
            if value.step != 1:
                return value.start, value.stop, value.step
            return (value.start, value.stop) if value.start else (value.stop,)
    if kind is date:
        return value.year, value.month, value.day
    if kind in (staticmethod, classmethod):
        return (value.__func__,)
    if kind is complex:
        return value.real, value.imag
    if kind is frozenset:
        return (set(value),)
    if kind is re.Pattern:
        flags = value.flags & ~re.UNICODE.value
        return (value.pattern, flags) if flags else (value.pattern,)
    if kind is defaultdict:
        return value.default_factory, dict(value)
    if kind is OrderedDict:
        return (dict(value),)
    if kind is deque:
        return list(value), value.maxlen
    if kind in (Hash, Balanced, Range):
        return ()
    if isinstance(value, Fold) and kind.__init__.__module__ == "workbench.agg.custom":
        return _aggregated(value.input) if set(vars(value)) == {"input"} else None
    if kind.__module__ in _PLAIN:
        match _reduced(value):
            case (function, arguments, *rest) if function is kind and not any(rest):
                return tuple(arguments)
    return None


def _aggregated(function: Function) -> tuple[Any, ...] | None:
    """What a subclass of `agg.Aggregator` was given to aggregate."""
    match function:
        case Record():
            return ()
        case Field(name=name, path=()):
            return (name,)
        case Python(function=given):
            return (given,)
        case Expression(text=text) if not function.captured:
            return (text,)
    return None


def _reduced(value: Any) -> tuple[Any, ...]:
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # whatever a class raises to say that it cannot be copied
        raise Unwritable from None
    if not isinstance(reduced, tuple):
        raise Unwritable
    return (*reduced, None, None, None)[:5]


def _fields(value: Any) -> dict[str, Any] | None:
    """The keywords that make a record again, where its class does nothing but store them."""
    kind = type(value)
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True))
    if not dataclasses.is_dataclass(value) or hasattr(kind, "__post_init__"):
        return None
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    stored = {*fields, *getattr(value, "__dict__", ())}
    return fields if stored == set(inspect.signature(kind).parameters) else None


def instance(name: str, value: Any, scope: Scope) -> list[Code]:
    """Statements that make an object from its state, without running its constructor again."""
    kind = type(value)
    top = kind.__module__.partition(".")[0]
    home = scope.home(kind)
    installed = home is not None and "-packages" in (getattr(home[0], "__file__", None) or "")
    if (top in sys.stdlib_module_names or installed) and top not in (*_PLAIN, "workbench"):
        raise Unwritable
    function, arguments, state, items, entries = _reduced(value)
    maker = str(scope.code(kind))
    if function is getattr(copyreg, "__newobj__"):  # noqa: B009
        bare = kind.__init__ is object.__init__ and len(arguments) == 1
        made = f"{maker}()" if bare else called(f"{maker}.__new__", map(scope.code, arguments))
    elif function is kind:
        made = called(maker, map(scope.code, arguments))
    else:
        raise Unwritable
    lines = [prefixed(f"{name} = ", made)]
    if items is not None:
        lines.append(called(f"{name}.extend", [scope.code(list(items))]))
    if entries is not None:
        lines.append(called(f"{name}.update", [scope.code(dict(entries))]))
    if state and hasattr(value, "__setstate__"):
        lines.append(called(f"{name}.__setstate__", [scope.code(state)]))
    elif state:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        if attributes:
            keywords = {key: scope.code(part) for key, part in attributes.items()}
            lines.append(called(f"{name}.__dict__.update", [], keywords))
        for key, part in slots.items():
            setter = f"{scope.code(object)}.__setattr__"
            lines.append(called(setter, [name, string(key), scope.code(part)]))
    return lines


def _numpy(value: Any, scope: Scope) -> Code:
    if value.size > MAX_LITERAL // 3 or value.dtype.kind not in "biufUSOMm":
        raise Unwritable
    numpy, timed = scope.module(np), value.dtype.kind in "Mm"
    plain = scope.code((value.astype(np.int64) if timed else value).tolist())
    if isinstance(value, np.generic) and not timed:
        return called(f"{numpy}.{type(value).__name__}", [plain])
    if not isinstance(value, np.generic) and type(value) is not np.ndarray:
        raise Unwritable
    array = called(f"{numpy}.array", [plain], {"dtype": string(str(value.dtype))})
    return f"{array}[()]" if isinstance(value, np.generic) else array


def _pandas(value: Any, scope: Scope) -> Code:
    pd = sys.modules["pandas"]
    name = scope.module(pd)

    def call(function: str, data: Code, **kwargs: Any) -> Code:
        keywords = {key: scope.code(part) for key, part in kwargs.items() if part is not None}
        return called(f"{name}.{function}", [data], keywords)

    if value is pd.NA or value is pd.NaT:
        return f"{name}.NA" if value is pd.NA else f"{name}.NaT"
    if isinstance(value, pd.Timestamp):
        return call("Timestamp", string(value.isoformat()), tz=value.tzinfo)
    if isinstance(value, pd.Timedelta):
        return call("Timedelta", string(str(value)))
    tabular = isinstance(value, pd.DataFrame | pd.Series | pd.Index)
    if not tabular or value.size > MAX_LITERAL // 3:
        raise Unwritable
    if isinstance(value, pd.MultiIndex):
        return call("MultiIndex.from_tuples", scope.code(value.tolist()), names=list(value.names))
    if isinstance(value, pd.Index):
        return call("Index", scope.code(value.tolist()), dtype=str(value.dtype), name=value.name)
    numbered = value.index.equals(pd.RangeIndex(len(value))) and value.index.names == [None]
    index = None if numbered else value.index
    if isinstance(value, pd.Series):
        values = scope.code(value.tolist())
        return call("Series", values, index=index, dtype=str(value.dtype), name=value.name)
    if not value.columns.is_unique:
        raise Unwritable
    columns = {}
    for label, column in value.items():
        inferred = pd.Series(column.tolist()).dtype == column.dtype
        columns[label] = column.tolist() if inferred else column.rename(None)
    return call("DataFrame", scope.code(columns), index=index)

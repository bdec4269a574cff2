"""Reducers that only add numbers, or take the larger or smaller, whole or part by part.

A reducer is called once with symbols for numbers, to see whether it is one of those.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType
from typing import Any, NoReturn

from workbench.agg.picks import extremes
from workbench.agg.sums import add_up
from workbench.batch import Batch, Columns, Groups, Numbers, Tuples
from workbench.batch.compaction import compact


class _Symbol:
    """The number at `path` in "a" or "b", or the name of what was done to the two."""

    def __init__(self, path: tuple[Any, ...], role: str) -> None:
        self.path, self.role = path, role

    def __add__(self, other: _Symbol) -> _Symbol:
        return _both("add", *sorted((self, other), key=operator.attrgetter("role")))

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("a symbol has no value")

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __str__ = __format__ = _refuse


def _both(operation: str, a: _Symbol, b: _Symbol) -> _Symbol:
    if a.path != b.path or (a.role, b.role) != ("a", "b"):
        raise TypeError("not the same part of both")
    return _Symbol(a.path, operation)


_NAMES = {name: partial(_both, name) for name in ("max", "min")}


def _for_symbols(function: Any) -> Callable[[Any, Any], Any] | None:
    """A copy that can reach nothing but its arguments, and so has no effects."""
    if function is max or function is min:
        return _NAMES[function.__name__]
    if type(function) is not FunctionType:
        return function if function is operator.add else None
    code = function.__code__
    if code.co_freevars or code.co_exceptiontable or code.co_argcount + code.co_kwonlyargcount != 2:
        return None
    if not all(name in _NAMES and name not in function.__globals__ for name in code.co_names):
        return None
    return FunctionType(code, {"__builtins__": _NAMES})


def _parts(batch: Batch) -> dict[Any, Batch] | None:
    if isinstance(batch, Tuples):
        return dict(enumerate(batch.parts))
    return batch.columns if isinstance(batch, Columns) else None


def _symbols(batch: Batch, role: str, path: tuple[Any, ...] = ()) -> Any:
    if (parts := _parts(batch)) is None:
        return _Symbol(path, role)
    symbols = {name: _symbols(part, role, (*path, name)) for name, part in parts.items()}
    return tuple(symbols.values()) if isinstance(batch, Tuples) else symbols


def _operations(batch: Batch, result: Any, path: tuple[Any, ...] = ()) -> Iterator[str]:
    """What `result` did to each part. Raises unless it has the shape of the batch's records."""
    if (parts := _parts(batch)) is None:
        if result.path != path or result.role in ("a", "b"):
            raise TypeError("not made of this part of both")
        yield result.role
        return
    names = range(len(result)) if type(result) is tuple else result
    if type(result) is not (tuple if isinstance(batch, Tuples) else dict) or [*names] != [*parts]:
        raise TypeError("another shape")
    for name, part in parts.items():
        yield from _operations(part, result[name], (*path, name))


def operations(function: Any, values: Batch) -> list[str] | None:
    """For each part of the values: "add", "max" or "min"."""
    if (copy := _for_symbols(function)) is None:
        return None
    try:
        return list(_operations(values, copy(_symbols(values, "a"), _symbols(values, "b"))))
    except Exception:
        return None


def reduced(function: Any, values: Batch, groups: Groups) -> Batch | None:
    """Each group's values reduced left to right, where arrays give just what Python would."""
    if _for_symbols(function) is None or not groups.sizes.all():
        return None
    values = compact(values)
    found = operations(function, values)
    return None if found is None else _reduced(values, iter(found), groups)


def _reduced(values: Batch, found: Iterator[str], groups: Groups) -> Batch | None:
    if (parts := _parts(values)) is not None:
        done = {name: one for name, part in parts.items() if (one := _reduced(part, found, groups))}
        if len(done) < len(parts):
            return None
        return Tuples(*done.values()) if isinstance(values, Tuples) else Columns(done, groups.count)
    operation, array = next(found), values.numbers()
    if array is None:
        return None
    if operation == "add":
        totals = add_up(array, groups)
        return None if totals is None else Numbers(totals)
    numbers = Numbers(array)
    has_nan = numbers.missing() is not None
    return None if has_nan else numbers.take(extremes(array, groups, operation == "max"))

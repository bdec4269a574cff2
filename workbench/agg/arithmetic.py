"""Reducers that only add numbers, or take the larger or smaller, whole or part by part."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import getcontext
from typing import Any

import numpy as np

from workbench.agg.picks import extremes
from workbench.agg.sums import add_up
from workbench.batch import Batch, Columns, Groups, Numbers, Tuples
from workbench.batch.compaction import compact
from workbench.batch.sizes import magnitude
from workbench.expr.expression import Reducer
from workbench.expr.functions import Constant, DictOf, Function, Part, TupleOf
from workbench.expr.operations import Unpack
from workbench.expr.tree import After, Call, is_transparent


@dataclass(frozen=True)
class _Symbol:
    """The number at `path` in "a" or "b", or the name of what was done to the two."""

    path: tuple[Any, ...]
    role: str


def _result(tree: Function, pair: tuple[Any, Any]) -> Any:
    """What a reducer's tree gives for two records of symbols. Raises if it is not one of ours."""
    parts = [_result(child, pair) for child in tree.children()]
    match tree, parts:
        case Part(index=index), _:
            return pair[index]
        case Constant(value=value), _:
            return value
        case TupleOf(), _:
            return tuple(parts)
        case DictOf(computed=computed, base=base), _:
            return (parts.pop(0) if base else {}) | dict(zip(computed, parts, strict=True))
        case After(), _:
            return parts[-1]
        case Call(operation=name), [_Symbol() as a, _Symbol() as b] if a.path == b.path:
            if name is operator.add and {a.role, b.role} == {"a", "b"}:
                return _Symbol(a.path, "add")
            if name in (max, min) and (a.role, b.role) == ("a", "b"):
                return _Symbol(a.path, name.__name__)
        case Call(operation=name), _ if name is operator.getitem or isinstance(name, Unpack):
            return name(*parts)
    raise TypeError("not the same part of both")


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


def operations(reducer: Reducer, values: Batch) -> list[str] | None:
    """For each part of the values: "add", "max" or "min"."""
    try:
        result = _result(reducer.tree, (_symbols(values, "a"), _symbols(values, "b")))
        return list(_operations(values, result))
    except (TypeError, ValueError, LookupError, AttributeError):
        return None


def reduced(reducer: Reducer, values: Batch, groups: Groups) -> Batch | None:
    """Each group's values reduced left to right, where arrays give just what Python would."""
    if not is_transparent(reducer.tree) or not groups.sizes.all():
        return None
    values = compact(values)
    found = operations(reducer, values)
    return None if found is None else _reduced(values, iter(found), groups)


def _reduced(values: Batch, found: Iterator[str], groups: Groups) -> Batch | None:
    if (parts := _parts(values)) is not None:
        done = {name: one for name, part in parts.items() if (one := _reduced(part, found, groups))}
        if len(done) < len(parts):
            return None
        return Tuples(*done.values()) if isinstance(values, Tuples) else Columns(done, groups.count)
    operation, array, unit = next(found), values.ordinals(), values.unit()
    if array is None or values.missing() is not None:
        return None
    if operation != "add":
        # Python's own max and min compare the clocks of zoned times, not their instants.
        is_zoned = unit is not None and unit.kind == "instant"
        return None if is_zoned else values.take(extremes(array, groups, operation == "max"))
    if values.numbers() is not None:
        totals = add_up(array, groups)
        return None if totals is None else Numbers(totals)
    if unit is None or unit.kind not in ("decimal", "duration"):
        return None
    is_exact = magnitude(array) * len(array) < 10 ** min(getcontext().prec, 18)
    return values.like(np.asarray(add_up(array, groups))) if is_exact else None

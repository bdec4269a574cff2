"""The type of a function's result, from those of the fields that it reads.

Types are asked for one path at a time, so that a wide table costs only the columns in use.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, TypeAlias

from workbench.core.records import HALVES
from workbench.expr import functions as f
from workbench.expr import operations as ops
from workbench.expr import reshaping, times
from workbench.expr.columnar import Columnar
from workbench.expr.expression import tree_of
from workbench.expr.helpers import Called
from workbench.expr.text import words
from workbench.expr.tree import After, And, Call, If, Or, Try, is_condition
from workbench.expr.types import UNKNOWN, FieldType

Path: TypeAlias = tuple[Any, ...]
"""Names of fields and positions in tuples, from the record inwards."""
Types: TypeAlias = Callable[[Path], FieldType]

NOTHING = FieldType(type(None))
"""The type of what is always missing."""

_EXAMPLES: dict[type, Any] = {
    int: 3,
    float: 1.5,
    bool: True,
    str: "1",
    Decimal: Decimal("1.5"),
    time: time(1),
    date: date(2001, 2, 3),
    datetime: datetime(2001, 2, 3),
    timedelta: timedelta(1),
}
_FIXED: dict[Any, type] = {
    **{one: one for one in (int, float, str, bool, Decimal, date, datetime, timedelta)},
    len: int,
    words: list,
    sorted: list,
    times.to_time: datetime,
    times.to_zone: datetime,
    math.sqrt: float,
    math.log: float,
    math.exp: float,
    math.floor: int,
    math.ceil: int,
}
_BY_EXAMPLE = (
    *(one for one in ops.ARITHMETIC if one is not operator.pow),
    *(operator.neg, operator.and_, operator.or_, abs, round, times.bucket),
)
"""The operations whose result has a type that depends on their operands' types alone."""


def common(types: Iterable[FieldType]) -> FieldType:
    """The type of values that may come from any of these."""
    found = [one for one in types if one.kind is not NOTHING.kind]
    if not found or any(one.kind is not found[0].kind for one in found):
        return UNKNOWN if found else NOTHING
    stray = next((one.stray for one in found if one.stray), None)
    return replace(found[0], certain=all(one.certain for one in found), stray=stray)


def member(owner: FieldType, path: Path) -> FieldType:
    """The type at `path` in a value of a plain type, as in `day.year`."""
    for name in path:
        found = getattr(_EXAMPLES.get(owner.kind), str(name), None)
        owner = FieldType(int, certain=owner.certain) if type(found) is int else UNKNOWN
    return owner


def type_at(function: f.Function, types: Types, path: Path = ()) -> FieldType:
    """The type at `path` in the result of `function`, for records that `types` describes."""
    tree = tree_of(function)
    match tree:
        case f.Record() | Called():
            return types(path)
        case f.Constant(value=value):
            return member(FieldType(type(value)), path)
        case f.Field(name=name, path=inner, default=None):
            return types((name, *inner, *path))
        case f.Half(index=index) | f.Part(index=index):
            return types((index, *path))
        case f.Then(first=first, second=second):
            return type_at(second, partial(type_at, first, types), path)
        case f.TupleOf(parts=parts) if path:
            at: Any = HALVES.get(path[0], path[0]) if len(parts) == 2 else path[0]
            known = type(at) is int and 0 <= at < len(parts)
            return type_at(parts[at], types, path[1:]) if known else UNKNOWN
        case f.DictOf(computed=computed, base=base) if path:
            if path[0] in computed:
                return type_at(computed[path[0]], types, path[1:])
            return type_at(base, types, path) if base else UNKNOWN
        case f.TupleOf() | f.DictOf():
            return FieldType(tuple if isinstance(tree, f.TupleOf) else dict)
        case f.Renamed(changes=changes) if path:
            old = next((field.name for field, new in changes.items() if new == path[0]), path[0])
            return types((old, *path[1:]))
        case reshaping.Parse(pattern=pattern) if path:
            if path[0] not in pattern.groupindex:
                return types(path) if tree.field else UNKNOWN
            given = tree.types.get(path[0], str)
            kind = (
                given.kind if isinstance(given, reshaping.Conversion) else _FIXED.get(given, object)
            )
            return member(FieldType(kind, "parse was given that type"), path[1:])
        case Columnar():
            return tree.type_at(path, lambda part, at: type_at(part, types, at))
        case If(operands=(_, *ways)) | And(operands=ways) | Or(operands=ways) | Try(operands=ways):
            return common(type_at(way, types, path) for way in ways)
        case After(operands=operands):
            return type_at(operands[-1], types, path)
        case Call(operands=(owner, f.Constant(value=key))) if ops.reads_item(tree.operation):
            if type_at(owner, types).kind is str:
                return UNKNOWN if path else FieldType(str, certain=type_at(owner, types).certain)
            return type_at(owner, types, (key, *path)) if type(key) in (str, int) else UNKNOWN
        case Call(operands=(owner, f.Constant(value=name))) if tree.operation is getattr:
            return member(type_at(owner, types), (name, *path))
        case Call():
            return member(_result(tree, types), path)
    return UNKNOWN


def _result(call: Call, types: Types) -> FieldType:
    if is_condition(call):
        return FieldType(bool)
    if call.operation in _FIXED:
        return FieldType(_FIXED[call.operation])
    if call.operation not in _BY_EXAMPLE and not isinstance(call.operation, ops.Method):
        return UNKNOWN
    return by_example(call, types) or UNKNOWN


def by_example(call: Call, types: Types) -> FieldType | None:
    """The type that `call` gives for one value of each operand's type, unless that raises."""
    values, certain = [], True
    for operand in call.operands:
        own = type_at(operand, types)
        if isinstance(operand, f.Constant) and ops.is_immutable(operand.value):
            values.append(operand.value)
        elif own.kind in _EXAMPLES:
            values.append(_EXAMPLES[own.kind])
        else:
            return None
        certain &= own.certain
    try:
        result = call.definition(*values)
    except Exception:
        return None
    return None if result is None else FieldType(type(result), certain=certain)

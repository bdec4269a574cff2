"""Where an expression's operations differ from Python's.

Missing acts as NaN does, a literal adapts to the value beside it, and zoned times are instants.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any
from urllib.parse import urlparse, urlsplit

from workbench.core.errors import UsageError
from workbench.core.missing import is_missing
from workbench.expr import operations as ops
from workbench.expr.functions import Constant, Function
from workbench.expr.operations import Operation
from workbench.expr.syntax import reach

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?|\d\d:\d\d(?::\d\d(?:\.\d+)?)?")
_COLLECTIONS = (tuple, list, set, frozenset)
COMPARING = (*ops.ORDERINGS, *ops.EQUALITIES, operator.sub, max, min)
_ADAPTING = (*COMPARING, *ops.ARITHMETIC, *ops.MEMBERSHIPS)


@dataclass(frozen=True, eq=False)
class Computed(Constant):
    """A float computed from literals, such as `0.06 - 0.01`, with its value in decimals."""

    exact: Decimal


def as_decimal(constant: Constant) -> Decimal:
    return constant.exact if isinstance(constant, Computed) else Decimal(repr(constant.value))


def _is_zoned(value: Any) -> bool:
    return type(value) is datetime and value.tzinfo is not None


def _instant(value: Any) -> Any:
    return value.astimezone(UTC) if _is_zoned(value) else value


def _time_in(text: str, kind: type, zone: tzinfo | None) -> Any:
    """ISO text as a date or time of this kind, in this zone if it names none. Else the text."""
    try:
        found: Any = next(k for k in (datetime, date, time) if issubclass(kind, k)).fromisoformat(
            text
        )
    except ValueError:
        return text
    return found.replace(tzinfo=zone) if zone and not getattr(found, "tzinfo", None) else found


def _can_adapt(value: Any) -> bool:
    if type(value) in _COLLECTIONS:
        return any(map(_can_adapt, value))
    return type(value) is float or _is_zoned(value) or (type(value) is str and _is_iso(value))


def stays_itself(value: Any) -> bool:
    return type(value) in (str, int) and not _can_adapt(value)


def _is_iso(text: str) -> bool:
    return bool(_ISO.fullmatch(text))


def adapted(constant: Constant, kind: type, zone: tzinfo | None = None) -> Any:
    """What a literal means beside a value of this type, in this zone."""
    value = constant.value
    if not issubclass(kind, Decimal | date | time):
        return value
    if type(value) in _COLLECTIONS:
        items = [_instant(adapted(Constant(item), kind, zone)) for item in value]
        return frozenset(items) if all(map(ops.is_immutable, items)) else items
    if issubclass(kind, Decimal):
        return as_decimal(constant) if type(value) is float else value
    return _time_in(value, kind, zone) if type(value) is str and _is_iso(value) else value


def adapting_place(operation: Operation, operands: Sequence[Function]) -> int | None:
    """Which of two operands is a literal that may adapt to the other."""
    if len(operands) == 2 and operation in _ADAPTING:
        for place in (1,) if operation in ops.MEMBERSHIPS else (1, 0):
            if isinstance(one := operands[place], Constant) and _can_adapt(one.value):
                whole = type(one.value) not in _COLLECTIONS or operation in ops.MEMBERSHIPS
                return place if whole else None
    return None


def _adapting(operation: Operation, constant: Constant, place: int) -> Operation:
    known: dict[tuple[type, Any], Any] = {}

    def apply(*values: Any) -> Any:
        other, own = values[1 - place], values[place]
        if isinstance(other, Decimal | date | time):
            beside = type(other), getattr(other, "tzinfo", None)
            if beside not in known:
                known[beside] = adapted(constant, *beside)
            own = known[beside]
        return operation(other, own) if place else operation(own, other)

    return apply


def _on_instants(operation: Operation) -> Operation:
    def apply(left: Any, right: Any) -> Any:
        if type(left) is datetime and _is_zoned(right):
            return operation(_instant(left), _instant(right))
        return operation(left, right)

    return apply


def _is_in(item: Any, container: Any) -> bool:
    if _is_zoned(item) and type(container) in (tuple, list, set):
        container = map(_instant, container)
    return _instant(item) in container


def _invert(value: Any) -> Any:
    if type(value) is bool:
        raise UsageError("~ makes -2 of True and -1 of False, and both count as true. Write not.")
    return ~value


def _is(left: Any, right: Any) -> bool:
    return is_missing(left) if right is None else left is right


def _unless_missing(operation: Operation) -> Operation:
    return lambda value, *more: None if is_missing(value) else operation(value, *more)


URL_SPLITTERS = (urlparse, urlsplit)
"""Python's take `None` for empty bytes."""
_OWN: dict[Operation, Operation] = {
    **{one: _unless_missing(one) for one in URL_SPLITTERS},
    **{one: _on_instants(one) for one in (*ops.ORDERINGS, *ops.EQUALITIES, operator.sub)},
    ops.is_in: _is_in,
    ops.not_in: lambda item, container: not _is_in(item, container),
    operator.invert: _invert,
    operator.is_: _is,
    operator.is_not: lambda left, right: not _is(left, right),
}
_NOT_CALLS = (*ops.OPERATORS.values(), operator.getitem, getattr, reach, max, min)
"""All else goes through `call`, to which a list with a missing item is as a missing value."""
_FOR_MISSING = {**dict.fromkeys((*ops.ORDERINGS, ops.is_in), False), ops.not_in: True}


def _own(operation: Operation, operands: Sequence[Function]) -> Operation:
    if operation in (max, min) and len(operands) > 1:
        return lambda *values: operation(values, key=_instant)
    return _OWN.get(operation, operation)


def is_pythons(operation: Operation, operands: Sequence[Function]) -> bool:
    """Whether Python's own operation gives the expression's answer whenever it does not raise."""
    if adapting_place(operation, operands) is not None or operation in ops.IDENTITIES:
        return False
    has_literal = any(isinstance(one, Constant) for one in operands)
    return has_literal or _own(operation, operands) is operation


def on_present(operation: Operation, operands: Sequence[Function]) -> Operation:
    """As `lenient`, but it may raise for a missing value."""
    own = operation if is_pythons(operation, operands) else _own(operation, operands)
    if (place := adapting_place(operation, operands)) is None:
        return own
    constant = operands[place]
    assert isinstance(constant, Constant)
    return _adapting(own, constant, place)


def lenient(operation: Operation, operands: Sequence[Function]) -> Operation:
    """`operation` as an expression means it, for the values of these operands."""
    careful, for_missing = on_present(operation, operands), _FOR_MISSING.get(operation)
    arguments = slice(isinstance(operation, ops.Method), None)
    if operation in _NOT_CALLS or isinstance(operation, ops.ByKey):
        arguments = slice(isinstance(operation, ops.ByKey))

    def apply(*values: Any) -> Any:
        try:
            return careful(*values)
        except Exception:
            if any(map(is_missing, values)) or any(map(_has_missing, values[arguments])):
                return for_missing
            raise

    return apply


def _has_missing(value: Any) -> bool:
    return any(map(is_missing, value)) if type(value) in (list, tuple) else is_missing(value)


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """A helper or method gives missing for missing. The user's own function is left to cope."""
    try:
        return function(*arguments, **options)
    except Exception:
        if ops.is_pure(function) and any(map(_has_missing, (*arguments, *options.values()))):
            return None
        raise


def method(value: Any, name: str) -> Any:
    try:
        return getattr(value, name)
    except AttributeError:
        if is_missing(value):
            return lambda *_, **__: None
        raise


def over(comprehension: Any, items: Any) -> Any:
    return None if is_missing(items) else comprehension(items)

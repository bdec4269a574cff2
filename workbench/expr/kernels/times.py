"""Comparing, moving, bucketing and printing dates, times and durations."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers, Repeated, Tuples, Values
from workbench.batch.arrow import ArrowValues, as_arrow, from_arrow, view, wrap
from workbench.batch.keying import group
from workbench.batch.lazy import Described
from workbench.batch.sizes import magnitude
from workbench.expr import operations as ops
from workbench.expr import times
from workbench.expr.kernels import numbers
from workbench.expr.kernels.counts import (
    DAY,
    DAYS,
    HOUR,
    NAIVE,
    SECOND,
    SPAN,
    Counts,
    clock_of,
    counts_in,
    days_of,
    has_a_day,
    on_the_clock_of,
)
from workbench.expr.kernels.numbers import among
from workbench.expr.kernels.operands import constants, name_of
from workbench.expr.kernels.time_making import made, spans
from workbench.expr.kernels.time_parts import (
    attribute,
    day_of_year,
    method_result,
    months_of,
    of_calendar,
    replaced,
)
from workbench.expr.tree import Call

_DIRECTIVES = {DAY: "aAwdbBmyYjUWGuVzZ%", HOUR: "HIp", 60 * SECOND: "M", SECOND: "S"}
"""What `strftime` prints the same throughout a day, an hour, a minute and a second."""
_SHOWS_DAY = re.compile(f"%[{_DIRECTIVES[DAY]}]")


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    first, rest = counts_in(operands[0]), constants(operands[1:])
    operation = call.operation
    if operation is timedelta:
        return spans(operands)
    if first is None:
        return None if rest is None else made(operation, operands[0], rest)
    if isinstance(operation, ops.Method) and operation.name == "replace":
        parts = dict(zip(operation.keywords, operands[1:], strict=False))
        return replaced(first, parts) if len(parts) == len(operands) - 1 else None
    if len(operands) == 2 and (second := counts_in(operands[1])):
        # Python compares times of one zone by the clock, and an expression by the instant.
        if not call.lenient and first.changes_clock and first.type == second.type:
            first, second = (Counts(clock_of(one), NAIVE) for one in (first, second))
        is_doubtful = not call.lenient and (first.changes_clock or second.changes_clock)
        if is_doubtful and operation in ops.EQUALITIES:
            return None  # a time in the hour that autumn repeats equals none of another zone
        return _binary(operation, first, second)
    if rest is None or not isinstance(operands[0], ArrowValues):
        return None
    if operation in ops.MEMBERSHIPS and (call.lenient or not first.changes_clock):
        return _membership(operation, first, rest[0])
    if operation is times.bucket and len(rest) == 1:
        return _buckets(call, operands, first, times.Span.of(rest[0]))
    method = ops.Method("strftime") if operation is format and "%" in str(rest) else operation
    if isinstance(method, ops.Method) and (grain := _grain(method, rest)):
        return _by_stretch(call, operands, first, grain)
    if not rest and name_of(operation) == "isocalendar" and has_a_day(first):
        return Described(
            from_arrow(wrap(days_of(first), pa.date32())), date.isocalendar, of_calendar
        )
    if not rest and name_of(operation) == "timetuple" and has_a_day(first):
        return Described(operands[0], operation, day_of_year)
    moves = operation is times.to_zone or (name_of(operation) == "astimezone" and rest and rest[0])
    if moves and first.kind == "zoned":
        zone = getattr(as_arrow(Values([operation(operands[0].row(0), *rest)])), "type", None)
        return zone and from_arrow(wrap(first.numbers, zone))
    if operation is getattr and len(rest) == 1:
        return attribute(operands[0], rest[0])
    return None if rest else method_result(first, "str" if operation is str else name_of(operation))


def _binary(operation: ops.Operation, a: Counts, b: Counts) -> Batch | None:
    if operation in (*ops.ORDERINGS, *ops.EQUALITIES):
        return Numbers(operation(a.numbers, b.numbers)) if a.kind == b.kind else None
    if max(magnitude(a.numbers), magnitude(b.numbers)) >= 1 << 62 or pa.types.is_time(a.type):
        return None
    if operation in (operator.truediv, operator.floordiv) and a.type == b.type == SPAN:
        return numbers.applied(operation, [Numbers(a.numbers), Numbers(b.numbers)])
    if operation is operator.sub and a.kind == b.kind:
        unit = DAY if a.type == pa.date32() else 1
        return from_arrow(wrap((a.numbers.astype(np.int64) - b.numbers) * unit, SPAN))
    if operation not in (operator.add, operator.sub) or b.type != SPAN:
        return None
    if a.changes_clock:
        clocks = _binary(operation, Counts(clock_of(a), NAIVE), b)
        return clocks and on_the_clock_of(a.type, view(as_arrow(clocks)))
    is_date = a.type == pa.date32()
    moved = operation(a.numbers.astype(np.int64), b.numbers // DAY if is_date else b.numbers)
    ends = (int(end) // (1 if is_date else DAY) for end in (moved.min(), moved.max()))
    return from_arrow(wrap(moved, a.type)) if all(end in DAYS for end in ends) else None


def _membership(operation: ops.Operation, column: Counts, values: Any) -> Batch | None:
    if type(values) not in ops.CONTAINERS or len(values) > 256:
        return None
    members = [counts_in(Repeated(value, 1)) for value in values]
    known = [one for one in members if one and one.kind == column.kind and not one.changes_clock]
    if len(known) < len(members):
        return None
    found = among(column.numbers, [int(one.numbers[0]) for one in known])
    return Numbers(found if operation is ops.is_in else ~found)


def _buckets(
    call: Call, operands: Sequence[Batch], column: Counts, span: times.Span
) -> Batch | None:
    if span.months and has_a_day(column):
        return _once_for_each(Numbers(months_of(column) // span.months), call, operands)
    grain = span.grain // timedelta(microseconds=1)
    if span.length == span.grain and (
        column.type == NAIVE or getattr(column.type, "tz", 0) == "UTC"
    ):
        return from_arrow(wrap(column.numbers // grain * grain, column.type))
    return _by_stretch(call, operands, column, grain)


def _grain(method: ops.Method, arguments: tuple[Any, ...]) -> int | None:
    """The stretch of the clock throughout which a method gives one result."""
    if method.name == "toordinal":
        return DAY
    if method.name == "strftime" and [*map(type, arguments)] == [str]:
        left = set(re.findall("%(.?)", arguments[0]))
        for grain, letters in _DIRECTIVES.items():
            if not (left := left - set(letters)):
                return grain
    return None


def _by_stretch(call: Call, operands: Sequence[Batch], column: Counts, grain: int) -> Batch | None:
    """The definition, asked once for all the times that share an offset and a stretch of clock."""
    if not has_a_day(column):
        return None
    clock = clock_of(column)
    prints = call.operation is format or name_of(call.operation) == "strftime"
    is_daily = prints and not _SHOWS_DAY.search(operands[1].row(0))
    stretches: Batch = Numbers((clock % DAY if is_daily else clock) // grain)
    if column.changes_clock:
        stretches = Tuples(stretches, Numbers(clock - column.numbers))
    return _once_for_each(stretches, call, operands)


def _once_for_each(stretches: Batch, call: Call, operands: Sequence[Batch]) -> Batch:
    firsts = (groups := group(stretches)[1]).firsts
    results = Values(list(map(call.definition, *(one.take(firsts).rows() for one in operands))))
    array = as_arrow(results)
    return (results if array is None else from_arrow(array)).take(groups.codes)

"""Dates, times and durations, as counts of days or microseconds."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Numbers, Repeated, Tuples, Values
from workbench.batch.arrow import ArrowValues, as_arrow, from_arrow, view, wrap
from workbench.batch.arrow.clocks import parsed_moments
from workbench.batch.keying import group
from workbench.batch.lazy import Described
from workbench.expr import operations as ops
from workbench.expr import times
from workbench.expr.kernels import numbers
from workbench.expr.kernels.numbers import among, magnitude, uniform_array
from workbench.expr.kernels.operands import PARSERS, constants, name_of
from workbench.expr.tree import Call

_SECOND = 1_000_000
_HOUR, _DAY = 3600 * _SECOND, 86_400 * _SECOND
_DAYS = range(date.min.toordinal() - 719_162, date.max.toordinal() - 719_163)
"""Since 1970, the days on which any zone's time is one that Python can hold."""
_OF_A_DAY = {
    "hour": (_HOUR, 24),
    "minute": (60 * _SECOND, 60),
    "second": (_SECOND, 60),
    "microsecond": (1, _SECOND),
}
_SPAN, _NAIVE = pa.duration("us"), pa.timestamp("us")
_SPAN_UNITS = [timedelta(**{name: 1}) // timedelta.resolution for name in times.SPAN_PARTS]
_CALENDAR: dict[Any, Any] = {
    "year": pc.iso_year,
    "week": pc.iso_week,
    0: pc.iso_year,
    1: pc.iso_week,
}
_DIRECTIVES = {_DAY: "aAwdbBmyYjUWGuVzZ%", _HOUR: "HIp", 60 * _SECOND: "M", _SECOND: "S"}
"""What `strftime` prints the same throughout a day, an hour, a minute and a second."""
_SHOWS_DAY = re.compile(f"%[{_DIRECTIVES[_DAY]}]")


class _Counts(NamedTuple):
    numbers: Any
    type: Any

    @property
    def kind(self) -> Any:
        """Values of one kind can be compared."""
        return "zoned" if getattr(self.type, "tz", None) else self.type

    @property
    def changes_clock(self) -> bool:
        return self.kind == "zoned" and self.type.tz != "UTC" and self.type.tz[0] not in "+-"


def _counts(batch: Batch) -> _Counts | None:
    is_one = isinstance(batch, Repeated) and type(batch.value) in (date, datetime, time, timedelta)
    array = as_arrow(batch.slice(0, 1)) if is_one else getattr(batch, "array", None)
    kind = getattr(array, "type", None)
    if kind is None or not (kind == pa.date32() or getattr(kind, "unit", None) == "us"):
        return None
    return _Counts(view(array), kind)


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    first, rest = _counts(operands[0]), constants(operands[1:])
    operation = call.operation
    if operation is timedelta:
        return _spans(operands)
    if first is None:
        return None if rest is None else _made(operation, operands[0], rest)
    if len(operands) == 2 and (second := _counts(operands[1])):
        # Python compares times of one zone by the clock, and an expression by the instant.
        if call.lenient or not (first.changes_clock or second.changes_clock):
            return _binary(operation, first, second)
        return None
    if rest is None or not isinstance(operands[0], ArrowValues):
        return None
    if operation in ops.MEMBERSHIPS and (call.lenient or not first.changes_clock):
        return _membership(operation, first, rest[0])
    if operation is times.bucket and len(rest) == 1:
        return _buckets(call, operands, first, times.Span.of(rest[0]))
    if isinstance(operation, ops.Method) and (grain := _grain(operation, rest)):
        return _by_stretch(call, operands, first, grain)
    if not rest and name_of(operation) == "isocalendar" and _has_a_day(first):
        return Described(
            from_arrow(wrap(_days(first), pa.date32())), date.isocalendar, _of_calendar
        )
    if not rest and name_of(operation) == "timetuple" and _has_a_day(first):
        return Described(operands[0], operation, _day_of_year)
    if operation == ops.Method("replace", (("tzinfo", UTC),)) and first.type == _NAIVE:
        return from_arrow(wrap(first.numbers, pa.timestamp("us", "UTC")))
    moves = operation is times.to_zone or (name_of(operation) == "astimezone" and rest and rest[0])
    if moves and first.kind == "zoned":
        zone = getattr(as_arrow(Values([operation(operands[0].row(0), *rest)])), "type", None)
        return zone and from_arrow(wrap(first.numbers, zone))
    if operation is getattr and len(rest) == 1:
        return attribute(operands[0], rest[0])
    return None if rest else _method(first, "str" if operation is str else name_of(operation))


@dataclass(frozen=True)
class _Parser:
    """Equal for each batch, so that what it gave for a day is remembered."""

    operation: ops.Operation
    rest: tuple[Any, ...]

    def __call__(self, text: str) -> Any:
        return self.operation(text, *self.rest)


def _made(operation: ops.Operation, column: Batch, rest: tuple[Any, ...]) -> Batch | None:
    """Times from texts, or from seconds since 1970."""
    if operation in PARSERS and isinstance(column, ArrowValues) and column.array.type == "string":
        return parsed_moments(column.array, _Parser(operation, rest))
    seconds = uniform_array(column)
    if getattr(operation, "func", operation) != datetime.fromtimestamp or seconds is None:
        return None
    ends = Values([operation(end.item(), *rest) for end in (seconds.min(), seconds.max())])
    kind = getattr(as_arrow(ends), "type", None)
    if not getattr(kind, "tz", None):  # the machine's own zone
        return None
    fractions, whole = np.modf(seconds)  # Python rounds the fraction alone
    micros = whole.astype(np.int64) * _SECOND + np.rint(fractions * _SECOND).astype(np.int64)
    return from_arrow(wrap(micros, kind))


def _spans(operands: Sequence[Batch]) -> Batch | None:
    micros = np.zeros(len(operands[0]), np.int64)
    for counts, unit in zip(map(uniform_array, operands), _SPAN_UNITS, strict=False):
        if counts is None or counts.dtype.kind != "i" or magnitude(counts) * unit >= 1 << 60:
            return None
        micros += counts * unit
    return from_arrow(wrap(micros, _SPAN)) if len(operands) <= len(_SPAN_UNITS) else None


def _day_of_year(moments: Batch, part: str | int) -> Batch | None:
    column = _counts(moments) if part == "tm_yday" and len(moments) else None
    return column and from_arrow(pc.day_of_year(wrap(_days(column), pa.date32())))


def _of_calendar(days: Batch, part: str | int) -> Batch | None:
    kernel = _CALENDAR.get(part)
    return kernel and from_arrow(kernel(as_arrow(days))) if len(days) else None


def _binary(operation: ops.Operation, a: _Counts, b: _Counts) -> Batch | None:
    if operation in (*ops.ORDERINGS, *ops.EQUALITIES):
        return Numbers(operation(a.numbers, b.numbers)) if a.kind == b.kind else None
    if max(magnitude(a.numbers), magnitude(b.numbers)) >= 1 << 62 or pa.types.is_time(a.type):
        return None
    if operation in (operator.truediv, operator.floordiv) and a.type == b.type == _SPAN:
        return numbers.applied(operation, [Numbers(a.numbers), Numbers(b.numbers)])
    if operation is operator.sub and a.kind == b.kind:
        unit = _DAY if a.type == pa.date32() else 1
        return from_arrow(wrap((a.numbers.astype(np.int64) - b.numbers) * unit, _SPAN))
    if operation not in (operator.add, operator.sub) or b.type != _SPAN or a.changes_clock:
        return None
    is_date = a.type == pa.date32()
    moved = operation(a.numbers.astype(np.int64), b.numbers // _DAY if is_date else b.numbers)
    ends = (int(end) // (1 if is_date else _DAY) for end in (moved.min(), moved.max()))
    return from_arrow(wrap(moved, a.type)) if all(end in _DAYS for end in ends) else None


def _membership(operation: ops.Operation, column: _Counts, values: Any) -> Batch | None:
    if type(values) not in ops.CONTAINERS or len(values) > 256:
        return None
    members = [_counts(Repeated(value, 1)) for value in values]
    known = [one for one in members if one and one.kind == column.kind and not one.changes_clock]
    if len(known) < len(members):
        return None
    found = among(column.numbers, [int(one.numbers[0]) for one in known])
    return Numbers(found if operation is ops.is_in else ~found)


def _offsets(column: _Counts) -> Any:
    """Each time's distance from UTC, by Python's own table of zones, asked twice for each hour."""
    if column.kind != "zoned" or column.type.tz == "UTC":
        return 0

    def asked(instants: Any) -> Any:
        moments = from_arrow(wrap(instants, column.type)).rows()
        return np.array([one.utcoffset() // timedelta(microseconds=1) for one in moments], np.int64)

    hours, groups = group(Numbers(column.numbers // _HOUR))
    starts = np.asarray(hours.numbers()) * _HOUR
    early, late = asked(starts), asked(starts + _HOUR - 1)
    offsets, changing = early[groups.codes], (early != late)[groups.codes]
    offsets[changing] = asked(column.numbers[changing])
    return offsets


def _clock(column: _Counts) -> Any:
    """Microseconds since 1970 on the value's own clock."""
    if column.type == pa.date32():
        return column.numbers.astype(np.int64) * _DAY
    return column.numbers + _offsets(column)


def _days(column: _Counts) -> Any:
    return column.numbers if column.type == pa.date32() else _clock(column) // _DAY


def _has_a_day(column: _Counts) -> bool:
    return bool(column.type == pa.date32() or pa.types.is_timestamp(column.type))


def attribute(batch: Batch, name: str) -> Batch | None:
    """`value.name` of values that are not null."""
    if (column := _counts(batch)) is None:
        return None
    if column.type == _SPAN:
        days, rest = np.divmod(column.numbers, _DAY)
        return {"days": Numbers(days), "seconds": Numbers(rest // _SECOND)}.get(name)
    if name in ("year", "month", "day") and _has_a_day(column):
        return from_arrow(getattr(pc, name)(wrap(_days(column), pa.date32())))
    if name in _OF_A_DAY and column.type != pa.date32():
        unit, count = _OF_A_DAY[name]
        return Numbers(_clock(column) // unit % count)
    return None


def _method(column: _Counts, name: str | None) -> Batch | None:
    if name == "total_seconds" and column.type == _SPAN and magnitude(column.numbers) < 1 << 53:
        return Numbers(column.numbers / _SECOND)
    if name == "date" and pa.types.is_timestamp(column.type):
        return from_arrow(wrap(_days(column), pa.date32()))
    if name == "timestamp" and column.kind == "zoned" and magnitude(column.numbers) < 1 << 53:
        return Numbers(column.numbers / _SECOND)
    if name == "time" and pa.types.is_timestamp(column.type) and not column.changes_clock:
        return from_arrow(wrap(_clock(column) % _DAY, pa.time64("us")))
    if name in ("str", "isoformat") and column.type == _NAIVE:
        seconds, fractions = np.divmod(column.numbers, _SECOND)
        if not fractions.any():
            texts = wrap(seconds, pa.timestamp("s")).cast(pa.string())
            return from_arrow(texts if name == "str" else pc.replace_substring(texts, " ", "T"))
    if name in ("weekday", "isoweekday") and _has_a_day(column):
        return Numbers((_days(column).astype(np.int64) + 3) % 7 + (name == "isoweekday"))
    return None


def _buckets(
    call: Call, operands: Sequence[Batch], column: _Counts, span: times.Span
) -> Batch | None:
    grain = span.grain // timedelta(microseconds=1)
    if span.length == span.grain and (
        column.type == _NAIVE or getattr(column.type, "tz", 0) == "UTC"
    ):
        return from_arrow(wrap(column.numbers // grain * grain, column.type))
    return _by_stretch(call, operands, column, grain)


def _grain(method: ops.Method, arguments: tuple[Any, ...]) -> int | None:
    """The stretch of the clock throughout which a method gives one result."""
    if method.name == "toordinal":
        return _DAY
    if method.name == "strftime" and [*map(type, arguments)] == [str]:
        left = set(re.findall("%(.?)", arguments[0]))
        for grain, letters in _DIRECTIVES.items():
            if not (left := left - set(letters)):
                return grain
    if method.name == "replace" and not arguments:
        names = {name for name, _ in method.options}
        for grain, finer in ((_DAY, 0), (_HOUR, 1), (60 * _SECOND, 2)):
            if names.issuperset(list(_OF_A_DAY)[finer:]):
                return grain
    return None


def _by_stretch(call: Call, operands: Sequence[Batch], column: _Counts, grain: int) -> Batch | None:
    """The definition, asked once for all the times that share an offset and a stretch of clock."""
    if not _has_a_day(column):
        return None
    clock = _clock(column)
    is_daily = name_of(call.operation) == "strftime" and not _SHOWS_DAY.search(operands[1].row(0))
    stretches: Batch = Numbers((clock % _DAY if is_daily else clock) // grain)
    if column.changes_clock:
        if name_of(call.operation) is None and call.operation is not times.bucket:
            return None  # `replace` keeps the fold, which a stretch does not decide
        stretches = Tuples(stretches, Numbers(clock - column.numbers))
    firsts = (groups := group(stretches)[1]).firsts
    results = Values(list(map(call.definition, *(one.take(firsts).rows() for one in operands))))
    array = as_arrow(results)
    return (results if array is None else from_arrow(array)).take(groups.codes)

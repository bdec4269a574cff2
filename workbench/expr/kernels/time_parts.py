"""Reading and replacing the parts of dates, times and durations."""

from __future__ import annotations

from datetime import datetime, timezone
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.arrow import ArrowValues, as_arrow, from_arrow, view, with_gaps, wrap
from workbench.batch.arrow.zones import Zoned
from workbench.batch.compaction import rejoined
from workbench.batch.sizes import magnitude
from workbench.expr.kernels.counts import (
    DAY,
    HOUR,
    NAIVE,
    SECOND,
    SPAN,
    Counts,
    clock_of,
    counts_in,
    days_of,
    has_a_day,
    has_folds,
    on_the_clock_of,
)
from workbench.expr.kernels.numbers import uniform_array

_OF_A_DAY = {
    "hour": (HOUR, 24),
    "minute": (60 * SECOND, 60),
    "second": (SECOND, 60),
    "microsecond": (1, SECOND),
}
_ZONES = (type(None), timezone, ZoneInfo)
_CALENDAR: dict[Any, Any] = {
    **dict.fromkeys((0, "year"), pc.iso_year),
    **dict.fromkeys((1, "week"), pc.iso_week),
    **dict.fromkeys((2, "weekday"), partial(pc.day_of_week, count_from_zero=False)),
}


def member(batch: Batch, name: str) -> Batch | None:
    """The next part of a path such as `day.year`; null where its owner is."""
    if isinstance(batch, Zoned):
        owners = batch.shares()
        parts = [part for own in owners.members() if (part := member(batch.take(own), name))]
        return rejoined(owners, parts) if len(parts) == owners.count else None
    if not isinstance(batch, ArrowValues) or not pa.types.is_temporal(batch.array.type):
        return None
    if (gaps := batch.missing()) is None:
        return attribute(batch, name)
    found = None if gaps.all() else attribute(batch.keep(~gaps), name)
    return found and with_gaps(found, ~gaps)


def attribute(batch: Batch, name: str) -> Batch | None:
    """`value.name` of values that are not null."""
    if (column := counts_in(batch)) is None:
        return None
    if column.type == SPAN:
        days, rest = np.divmod(column.numbers, DAY)
        return {"days": Numbers(days), "seconds": Numbers(rest // SECOND)}.get(name)
    if name in ("year", "month", "day") and has_a_day(column):
        return _by_day(getattr(pc, name), days_of(column))
    if name in _OF_A_DAY and column.type != pa.date32():
        unit, count = _OF_A_DAY[name]
        return Numbers(clock_of(column) // unit % count)
    return None


def method_result(column: Counts, name: str | None) -> Batch | None:
    if name == "total_seconds" and column.type == SPAN and magnitude(column.numbers) < 1 << 53:
        return Numbers(column.numbers / SECOND)
    if name == "date" and pa.types.is_timestamp(column.type):
        return from_arrow(wrap(days_of(column), pa.date32()))
    if name == "timestamp" and column.kind == "zoned" and magnitude(column.numbers) < 1 << 53:
        return Numbers(column.numbers / SECOND)
    if name == "time" and pa.types.is_timestamp(column.type) and not has_folds(column):
        return from_arrow(wrap(clock_of(column) % DAY, pa.time64("us")))
    if name in ("str", "isoformat") and column.type == NAIVE:
        seconds, fractions = np.divmod(column.numbers, SECOND)
        if not fractions.any():
            texts = wrap(seconds, pa.timestamp("s")).cast(pa.string())
            return from_arrow(texts if name == "str" else pc.replace_substring(texts, " ", "T"))
    if name in ("weekday", "isoweekday") and has_a_day(column):
        return Numbers((days_of(column).astype(np.int64) + 3) % 7 + (name == "isoweekday"))
    return None


def replaced(column: Counts, parts: dict[str, Batch]) -> Batch | None:
    """`replace` of parts of the clock, of `day` by one that every month has, or of the zone."""
    is_date = column.type == pa.date32()
    if not has_a_day(column) or (is_date and parts.keys() != {"day"}) or has_folds(column):
        return None
    clock, kind = clock_of(column), column.type
    for name, given in parts.items():
        if name == "tzinfo" and isinstance(given, Repeated) and type(given.value) in _ZONES:
            kind = getattr(
                as_arrow(Values([datetime(2000, 1, 1, tzinfo=given.value)])), "type", None
            )
            continue
        new = given.numbers() if isinstance(given, Values) else uniform_array(given)
        if new is None or new.dtype.kind != "i" or new.min() < 0:
            return None
        if name == "day" and 1 <= new.min() <= new.max() <= 28:
            clock = clock + (new - _by_day(pc.day, clock // DAY).numbers()) * DAY
        elif name in _OF_A_DAY and new.max() < _OF_A_DAY[name][1]:
            unit, count = _OF_A_DAY[name]
            clock = clock + (new - clock // unit % count) * unit
        else:
            return None
    if is_date or kind == NAIVE:
        return from_arrow(wrap(clock // DAY if is_date else clock, kind))
    return kind and on_the_clock_of(kind, clock)


def months_of(column: Counts) -> Any:
    """How many months after the start of the year 0 each is."""
    days = days_of(column)
    years, months = (np.asarray(_by_day(part, days).numbers()) for part in (pc.year, pc.month))
    return 12 * years + months - 1


def day_of_year(moments: Batch, part: str | int) -> Batch | None:
    column = counts_in(moments) if part == "tm_yday" and len(moments) else None
    return column and _by_day(pc.day_of_year, days_of(column))


def of_calendar(days: Batch, part: str | int) -> Batch | None:
    kernel = _CALENDAR.get(part)
    return kernel and _by_day(kernel, view(as_arrow(days))) if len(days) else None


def _by_day(kernel: Any, days: Any) -> Batch:
    """A calendar's kernel is slow, so it is asked once for each day where days repeat."""
    first, last = int(days.min()), int(days.max())
    if 2 * (last - first) > len(days):
        return from_arrow(kernel(wrap(days, pa.date32())))
    return from_arrow(kernel(wrap(np.arange(first, last + 1), pa.date32()))).take(days - first)

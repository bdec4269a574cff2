"""Times as counts of days or microseconds, and the clocks that their zones show."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers, Repeated
from workbench.batch.arrow import as_arrow, from_arrow, view, wrap
from workbench.batch.arrow.zones import changes_clock
from workbench.batch.keying import group

SECOND = 1_000_000
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
DAYS = range(date.min.toordinal() - 719_162, date.max.toordinal() - 719_163)
"""Since 1970, the days on which any zone's time is one that Python can hold."""
SPAN, NAIVE = pa.duration("us"), pa.timestamp("us")


class Counts(NamedTuple):
    numbers: Any
    type: Any

    @property
    def kind(self) -> Any:
        """Values of one kind can be compared."""
        return "zoned" if getattr(self.type, "tz", None) else self.type

    @property
    def changes_clock(self) -> bool:
        return self.kind == "zoned" and changes_clock(self.type.tz)


def counts_in(batch: Batch) -> Counts | None:
    is_one = isinstance(batch, Repeated) and type(batch.value) in (date, datetime, time, timedelta)
    array = as_arrow(batch.slice(0, 1)) if is_one else getattr(batch, "array", None)
    kind = getattr(array, "type", None)
    if kind is None or not (kind == pa.date32() or getattr(kind, "unit", None) == "us"):
        return None
    return Counts(view(array), kind)


def has_a_day(column: Counts) -> bool:
    return bool(column.type == pa.date32() or pa.types.is_timestamp(column.type))


def clock_of(column: Counts) -> Any:
    """Microseconds since 1970 on the value's own clock."""
    if column.type == pa.date32():
        return column.numbers.astype(np.int64) * DAY
    return column.numbers + _offsets(column)


def days_of(column: Counts) -> Any:
    return column.numbers if column.type == pa.date32() else clock_of(column) // DAY


def has_folds(column: Counts) -> bool:
    """Whether a time is the second that shows its clock."""

    def ask(instants: Any) -> list[int]:
        return [one.fold for one in _moments(instants, column.type)]

    return column.changes_clock and bool(_by_hour(column.numbers, ask).any())


def on_the_clock_of(kind: Any, clocks: Any) -> Batch | None:
    """The times of a zone that show these clocks, unless spring skips one."""
    if not all(end // DAY in DAYS for end in (int(clocks.min()), int(clocks.max()))):
        return None
    if not changes_clock(kind.tz):
        return from_arrow(wrap(clocks - _offsets(Counts(clocks, kind)), kind))
    zone = ZoneInfo(kind.tz)

    def ask(micros: Any) -> list[int]:
        return [
            (zone.utcoffset(one) or timedelta()) // timedelta.resolution
            for one in _moments(micros, NAIVE)
        ]

    instants = clocks - _by_hour(clocks, ask)
    is_shown = np.array_equal(clock_of(Counts(instants, kind)), clocks)
    return from_arrow(wrap(instants, kind)) if is_shown else None


def _offsets(column: Counts) -> Any:
    """Each time's distance from UTC."""
    if column.kind != "zoned" or column.type.tz == "UTC":
        return 0

    def ask(instants: Any) -> list[int]:
        return [one.utcoffset() // timedelta.resolution for one in _moments(instants, column.type)]

    return _by_hour(column.numbers, ask) if column.changes_clock else ask(column.numbers[:1])[0]


def _by_hour(micros: Any, ask: Callable[[Any], list[int]]) -> Any:
    """What Python's own table of zones says of each, asked twice for each hour."""
    hours, groups = group(Numbers(micros // HOUR))
    starts = np.asarray(hours.numbers()) * HOUR
    early, late = (np.array(ask(ends), np.int64) for ends in (starts, starts + HOUR - 1))
    answers, changing = early.take(groups.codes), (early != late).take(groups.codes)
    answers[changing] = ask(micros[changing])
    return answers


def _moments(micros: Any, kind: Any) -> list[Any]:
    return from_arrow(wrap(micros, kind)).rows()

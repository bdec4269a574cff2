"""Helpers for dates and times that expressions can call by name."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from workbench.core.errors import UsageError, brief
from workbench.core.missing import is_missing

_SPAN = re.compile(r"\s*(\d{0,9})\s*([a-z]+)\s*")
SPAN_PARTS = ("days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks")
"""The parameters of `timedelta`."""
_DAY = timedelta(days=1)
_MONDAY, _EPOCH = datetime(1969, 12, 29), datetime(1970, 1, 1)


class Span(NamedTuple):
    """A stretch of time such as "15min": a fixed length, or a count of calendar months."""

    length: timedelta
    months: int = 0

    @staticmethod
    @lru_cache(maxsize=256)
    def of(given: str | timedelta) -> Span:
        if isinstance(given, timedelta) and given > timedelta():
            return Span(given)
        match = _SPAN.fullmatch(given) if isinstance(given, str) else None
        if match and (count := int(match[1] or 1)):
            for names, unit in _UNITS.items():
                words = names.split()
                if match[2] in (*words, *(f"{word}s" for word in words if len(word) > 2)):
                    return Span(count * unit.length, count * unit.months)
        raise UsageError(
            f"{brief(given)} is not a span of time. Write a count and one of ms, s, min, h, d, w, "
            "mo, q or y, as in '15min'."
        )

    @property
    def grain(self) -> timedelta:
        """Times that share a stretch of this length, counted from 1970, share a bucket."""
        return self.length if self.length % _DAY else _DAY


_UNITS = {
    "ms millisecond": Span(timedelta(milliseconds=1)),
    "s sec second": Span(timedelta(seconds=1)),
    "min minute": Span(timedelta(minutes=1)),
    "h hour": Span(timedelta(hours=1)),
    "d day": Span(_DAY),
    "w week": Span(7 * _DAY),
    "mo month": Span(timedelta(), 1),
    "q quarter": Span(timedelta(), 3),
    "y year": Span(timedelta(), 12),
}


def bucket(moment: Any, size: str | timedelta) -> Any:
    """The start of the span that a date or time is in, on the clock of its own zone.

    >>> bucket(datetime(2024, 3, 9, 14, 52), "15min"), bucket(date(2024, 3, 9), "week")
    (datetime.datetime(2024, 3, 9, 14, 45), datetime.date(2024, 3, 4))
    """
    span = Span.of(size)
    if is_missing(moment):
        return None
    if not isinstance(moment, date):
        raise UsageError(f"bucket needs a date or time, not {brief(moment)}. Use to_time(text).")
    if not isinstance(moment, datetime):
        return bucket(datetime.combine(moment, time()), size).date()
    clock = datetime.combine(moment.date(), moment.time()).replace(fold=0)
    if span.months:
        year, month = divmod((12 * clock.year + clock.month - 1) // span.months * span.months, 12)
        start = datetime(year, month + 1, 1)
    else:
        start = clock - (clock - (_EPOCH if span.length % (7 * _DAY) else _MONDAY)) % span.length
    if moment.tzinfo is None:
        return start
    # The hour that autumn repeats is two hours, but its day is one day.
    zoned = start.replace(tzinfo=moment.tzinfo, fold=moment.fold if span.length % _DAY else 0)
    return zoned.astimezone(UTC).astimezone(moment.tzinfo)  # moves a start that spring skips


def to_zone(moment: Any, name: str) -> datetime | None:
    """The same instant on the clock of another zone.

    >>> to_zone(datetime(2024, 7, 1, 12, tzinfo=UTC), "Europe/Oslo").hour
    14
    """
    try:
        zone = UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise UsageError(f"{brief(name)} is not a time zone such as 'Europe/Oslo'.") from None
    if is_missing(moment):
        return None
    if not isinstance(moment, datetime):
        raise UsageError(f"to_zone needs a time, not {brief(moment)}. Use to_time(text).")
    if moment.tzinfo is None:
        raise UsageError(
            f"to_zone needs a time that has a zone, not {brief(moment)}. If yours are in UTC, "
            "say so first: t.replace(tzinfo=datetime.UTC)."
        )
    return moment.astimezone(zone)


def to_time(text: Any, format: str | None = None) -> datetime | None:
    """The time in ISO text, or in text of a `strptime` format. Blank text is missing.

    >>> to_time("2024-03-09 14:52"), to_time("9/3/2024", "%d/%m/%Y")
    (datetime.datetime(2024, 3, 9, 14, 52), datetime.datetime(2024, 3, 9, 0, 0))
    """
    if isinstance(text, date):
        return text if isinstance(text, datetime) else datetime.combine(text, time())
    if is_missing(text) or (isinstance(text, str) and not text.strip()):
        return None
    if not isinstance(text, str):
        raise UsageError(
            f"to_time needs text, not {brief(text)}. For seconds since 1970, write "
            "datetime.datetime.fromtimestamp(seconds, datetime.UTC)."
        )
    if format is not None:
        return datetime.strptime(text.strip(), format)
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(
            f"{brief(text)} is not an ISO time. Give its format, as in to_time(text, '%d/%m/%Y')."
        ) from None

"""Zoned times as instants.

Python compares two times of one zone by their clocks, so 01:30 equals the 01:30 an hour later when
the clocks go back, and neither equals any time of another zone. Other times compare rightly.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from functools import lru_cache
from itertools import compress
from typing import Any
from zoneinfo import ZoneInfo

_PARTS = operator.attrgetter("year", "month", "day", "hour", "minute", "second", "microsecond")


def instant(moment: datetime) -> datetime:
    """An `Instant` if Python would compare `moment` wrongly; otherwise `moment` itself."""
    zone = moment.tzinfo
    if zone is None or type(zone) is timezone or type(moment) is Instant:
        return moment
    if type(zone) is ZoneInfo and not _clocks_change(zone, moment.toordinal()):
        return moment
    if getattr(moment, "nanosecond", 0):  # pandas compares these as instants
        return moment
    parts: Any = (*_PARTS(moment), zone)
    if datetime(*parts, fold=1 - moment.fold).utcoffset() == moment.utcoffset():
        return moment
    return Instant(*parts, fold=moment.fold)


def instants(moments: list[datetime]) -> list[datetime]:
    """`instant` of each; the same list if that changes none."""
    zones = list(map(operator.attrgetter("tzinfo"), moments))
    if not any(zones):
        return moments
    places: Iterable[int] = range(len(moments))
    if isinstance(zone := zones[0], ZoneInfo) and zones.count(zone) == len(zones):
        days = list(map(datetime.toordinal, moments))
        changing = {day for day in set(days) if _clocks_change(zone, day)}
        places = compress(places, map(changing.__contains__, days))
    result = moments
    for place in places:
        if (changed := instant(moments[place])) is not moments[place]:
            result = moments.copy() if result is moments else result
            result[place] = changed
    return result


@lru_cache(maxsize=1 << 14)
def _clocks_change(zone: ZoneInfo, ordinal: int) -> bool:
    start = datetime.fromordinal(ordinal)
    end = start.replace(hour=23, minute=59, second=59, fold=1)
    return zone.utcoffset(start) != zone.utcoffset(end)


def _at_fixed_offset(value: Any) -> Any:
    if not isinstance(value, datetime) or getattr(value, "nanosecond", False):
        return value
    offset = value.utcoffset()
    return datetime.combine(
        value.date(), value.time(), None if offset is None else timezone(offset)
    )


def _by_instant(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: compare(_at_fixed_offset(self), _at_fixed_offset(other))


class Instant(datetime):
    """A time in an hour that its zone repeats or skips, which compares and hashes as an instant."""

    __slots__ = ()

    __eq__, __ne__ = _by_instant(operator.eq), _by_instant(operator.ne)
    __lt__, __le__ = _by_instant(operator.lt), _by_instant(operator.le)
    __gt__, __ge__ = _by_instant(operator.gt), _by_instant(operator.ge)

    def __hash__(self) -> int:
        return hash(_at_fixed_offset(self))

    def __repr__(self) -> str:
        return repr(datetime.combine(self.date(), self.timetz()))

"""The window functions, a stretch of sorted records at a time."""

from __future__ import annotations

import copy
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import spread
from workbench.agg.sliding import slide
from workbench.batch import Batch, Groups, Indices, Numbers, Tuples, Values, concat
from workbench.batch.gaps import Gapped
from workbench.batch.runs import changes
from workbench.batch.sizes import magnitude
from workbench.core.errors import UsageError, brief
from workbench.core.missing import is_missing
from workbench.expr.functions import Function
from workbench.plan.aggregator import Fold
from workbench.plan.scan import Scan, ScanFailure, Stretch

_MICROSECOND = timedelta(microseconds=1)


class RowNumber(Scan):
    def scan(self, stretch: Stretch, before: int | None) -> Batch:
        numbers = np.arange(1, len(stretch.starts) + 1) - stretch.firsts
        numbers[: stretch.first_key_size] += before or 0
        return Numbers(numbers)

    def summary(self, values: Batch) -> int:
        return len(values)

    def merge(self, earlier: int, later: int) -> int:
        return earlier + later


class _Ranked(NamedTuple):
    records: int
    rank: int
    """Of the last record."""
    first: Batch
    last: Batch


class Rank(Scan):
    sort_keys = None

    def __init__(self, dense: bool) -> None:
        self.dense = dense

    def scan(self, stretch: Stretch, before: _Ranked | None) -> Batch:
        keys = Tuples.parts_of(stretch.values, 2)[1]
        steps = stretch.starts | np.concatenate(([True], changes(keys)))
        if self.dense:
            ranks = steps.cumsum()
            ranks -= ranks[stretch.firsts] - 1
        else:
            ranks = np.maximum.accumulate(np.arange(len(steps)) * steps) - stretch.firsts + 1
        if before:
            own = ranks[: stretch.first_key_size]
            own[:] = self._continued(before, keys.slice(0, 1), own)
        return Numbers(ranks)

    def _continued(self, before: _Ranked, first: Batch, ranks: Any) -> Any:
        """Ranks that count from the record `first`, made to count the records `before` too."""
        tied = not changes(concat([before.last, first]))[0]
        if self.dense:
            return ranks + before.rank - tied
        return np.where(tied & (ranks == 1), before.rank, ranks + before.records)

    def summary(self, values: Batch) -> _Ranked:
        keys, count = Tuples.parts_of(values, 2)[1], len(values)
        rank = self.scan(Stretch(values, np.arange(count) == 0), None).row(count - 1)
        return _Ranked(count, rank, Values([keys.row(0)]), Values([keys.row(count - 1)]))

    def merge(self, earlier: _Ranked, later: _Ranked) -> _Ranked:
        rank = int(self._continued(earlier, later.first, np.int64(later.rank)))
        return _Ranked(earlier.records + later.records, rank, earlier.first, later.last)


class Lead(Scan):
    def __init__(self, input: Function, distance: int) -> None:
        self.input, self.ahead = input, distance

    def scan(self, stretch: Stretch, before: Any) -> Batch:
        firsts, found = stretch.firsts, np.zeros(len(stretch.starts), np.bool_)
        later = firsts[self.ahead :]
        found[: len(later)] = later == firsts[: len(later)]
        return _shifted(stretch.values, found, self.ahead)

    def summary(self, values: Batch) -> tuple[()]:
        return ()

    def merge(self, earlier: Any, later: Any) -> tuple[()]:
        return ()


def _shifted(values: Batch, found: NDArray[np.bool_], distance: int) -> Batch:
    return spread(values.take(np.flatnonzero(found) + min(distance, len(values))), found)


class _Trailing(Scan):
    """Needs a key's latest values, and so those are its summary."""

    def scan(self, stretch: Stretch, before: Batch | None) -> Batch:
        held = len(before or ())
        if before:
            starts = np.concatenate((np.arange(held + 1) == 0, stretch.starts[1:]))
            stretch = Stretch(concat([before, stretch.values]), starts)
        try:
            return self._results(stretch, held)
        except ScanFailure as failure:
            failure.index = max(0, failure.index - held)
            raise

    def _results(self, stretch: Stretch, skip: int) -> Batch:
        """For all but the first `skip` records."""
        raise NotImplementedError

    def merge(self, earlier: Batch, later: Batch) -> Any:
        return self.summary(concat([earlier, later]))


def _last(values: Batch, count: int) -> Batch:
    return values.take(np.arange(max(0, len(values) - count), len(values)))


class Lag(_Trailing):
    def __init__(self, input: Function, distance: int) -> None:
        self.input, self.distance = input, distance

    def _results(self, stretch: Stretch, skip: int) -> Batch:
        places = np.arange(skip, len(stretch.starts)) - min(self.distance, len(stretch.starts))
        found = places >= stretch.firsts[skip:]
        return spread(stretch.values.take(places[found]), found)

    def summary(self, values: Batch) -> Batch:
        return _last(values, self.distance)


class Latest(_Trailing):
    """The last value so far that is not missing. Whole records stay in their columns."""

    def __init__(self, input: Function) -> None:
        self.input = input

    def _results(self, stretch: Stretch, skip: int) -> Batch:
        values = Gapped.of(stretch.values)
        counts = values.mask.cumsum()
        found = (counts > (counts - values.mask)[stretch.firsts])[skip:]
        return Gapped(values.present.take(counts[skip:][found] - 1), found)

    def summary(self, values: Batch) -> Batch:
        return Gapped.full(_last(Gapped.of(values).present, 1))


class Rolling(_Trailing):
    """The aggregate of the last `size` records."""

    aggregator: Fold

    def __init__(self, aggregator: Fold, size: int) -> None:
        self.aggregator, self.input, self.size = aggregator, aggregator.input, size

    def _results(self, stretch: Stretch, skip: int) -> Batch:
        count = len(stretch.starts)
        lows = np.maximum(np.arange(count) + 1 - min(self.size, count), stretch.firsts)
        return slide(self.aggregator, stretch.values, lows[skip:])

    def summary(self, values: Batch) -> Batch:
        return _last(values, self.size - 1)


class RollingSpan(_Trailing):
    """The aggregate of the records so far whose first sort key is under `span` from this one's."""

    aggregator: Fold
    sort_keys = 1

    def __init__(self, aggregator: Fold, span: timedelta) -> None:
        self.aggregator, self.input, self.span = aggregator, aggregator.input, span

    def _results(self, stretch: Stretch, skip: int) -> Batch:
        values, times = self._parts(stretch.values)
        results = slide(self.aggregator, values, self._lows(times, stretch.starts)[skip:])
        if (missing := times.missing()) is None:
            return results
        return spread(results.keep(~missing[skip:]), ~missing[skip:])

    def summary(self, values: Batch) -> Batch:
        lows = self._lows(self._parts(values)[1], np.arange(len(values)) == 0)
        return _last(values, len(values) - int(lows[-1]))

    def _parts(self, pairs: Batch) -> tuple[Batch, Batch]:
        values, keys = Tuples.parts_of(pairs, 2)
        return values, Tuples.parts_of(keys, 1)[0]

    def _lows(self, times: Batch, starts: NDArray[np.bool_]) -> Indices:
        """Where each record's window begins."""
        ticks, per_second = _ticks(times)
        span = -(-(self.span // _MICROSECOND) * per_second[0] // (per_second[1] * 10**6))
        if (span + 2 * magnitude(ticks)) >> 62 or (span * len(ticks)) >> 62:
            ticks = ticks.astype(object)
        # One line for all the keys, on which a new key lies a whole span from the last.
        gaps = np.minimum(abs(np.diff(ticks, prepend=ticks[:1])), span)
        missing = times.missing()
        gaps[starts if missing is None else starts | missing] = span
        line = gaps.cumsum()
        return np.asarray(np.searchsorted(line, line - span, "right"))


def _ticks(times: Batch) -> tuple[NDArray[Any], tuple[int, int]]:
    """The times as integers, and how many of those make a second, as a fraction."""
    unit, ordinals = times.unit(), times.ordinals()
    if unit and ordinals is not None and unit.kind in ("date", "datetime", "instant", "duration"):
        return ordinals.astype(np.int64), (1, 86_400) if unit.kind == "date" else (
            10**unit.scale,
            1,
        )
    ticks: list[int] = []
    try:
        for moment in times.rows():
            ticks.append(0 if is_missing(moment) else elapsed(moment) // _MICROSECOND)
    except UsageError as error:
        raise ScanFailure(len(ticks)) from error
    return np.array(ticks, object if max(map(abs, ticks)) >> 62 else np.int64), (10**6, 1)


def elapsed(moment: Any) -> timedelta:
    """The time since 1970, counted in real time where `moment` has a zone."""
    if isinstance(moment, timedelta):
        return moment
    if not isinstance(moment, date):
        raise UsageError(
            f"a span needs dates or times as the first sort key, not {brief(moment)}. Sort by "
            "to_time(text), or give size= a count of records."
        )
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    since: timedelta = moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)
    return since


class Cumulative(Scan):
    """Its summary is the aggregator's state, in a tuple since that may be `None`."""

    aggregator: Fold

    def __init__(self, aggregator: Fold) -> None:
        self.aggregator, self.input = aggregator, aggregator.input

    def scan(self, stretch: Stretch, before: tuple[Any] | None) -> Batch:
        return slide(self.aggregator, stretch.values, stretch.firsts, before, growing=True)

    def summary(self, values: Batch) -> tuple[Any]:
        whole = Groups(np.zeros(len(values), np.intp), 1)
        return (self.aggregator.fold_groups(values, whole).row(0),)

    def merge(self, earlier: tuple[Any], later: tuple[Any]) -> tuple[Any]:
        return (self.aggregator.merge(*copy.deepcopy((earlier[0], later[0]))),)

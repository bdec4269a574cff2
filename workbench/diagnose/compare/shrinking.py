"""Cutting an input down to a few records that still show a fault."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice, pairwise
from operator import itemgetter
from typing import Any, TypeVar

T = TypeVar("T")

HANDFUL = 5
_MAX_TRIES = 400
_MAX_PARTS = 8


def shrink(records: list[T], fails: Callable[[list[T]], object]) -> list[T]:
    """Few of `records`, in order, for which `fails` holds, as it does for them all.

    The work is bounded by a count, not by the clock, so the result is repeatable.
    """
    # Most faults show within a few neighbours, which is far cheaper than halving a large input.
    for size in (HANDFUL, 50, 1000):
        start = next((s for s in _starts(len(records), size) if fails(records[s : s + size])), None)
        if start is not None:
            records = records[start : start + size]
            break
    allowance = 12 * len(records) + 50_000
    tries, size = 0, len(records) // 2
    while size and tries < _MAX_TRIES and allowance > 0:
        stop = before = len(records)
        while (
            stop > 0 and tries < _MAX_TRIES and allowance > 0
        ):  # the first records stay if they can
            rest = records[: max(stop - size, 0)] + records[stop:]
            tries, allowance, stop = tries + 1, allowance - len(rest), stop - size
            if rest and fails(rest):
                records = rest
        if size > 1 or len(records) == before:
            size = min(size // 2, len(records) // 2)
    return records


def _starts(length: int, size: int) -> range:
    return range(0, length - size, max(size, length // 8))


def cuts(length: int) -> Iterator[tuple[int, ...]]:
    """Places to cut `length` records: every way into two or three parts if few, else a spread."""
    if length <= 8:
        yield from combinations(range(1, length), 1)
        yield from combinations(range(1, length), 2)
        if length > 3:
            yield tuple(range(1, length))
        return
    yield (length // 2,)
    yield (1,)
    yield (length - 1,)
    yield tuple(sorted({length * part // 7 for part in range(1, 7)}))


def cut(records: Sequence[T], places: Sequence[int]) -> list[list[T]]:
    """`records` in pieces.

    >>> cut([8, 5, 2], [1])
    [[8], [5, 2]]
    """
    return [list(records[a:b]) for a, b in pairwise([0, *places, len(records)])]


def spread(records: Sequence[T], most: int) -> list[T]:
    """Up to `most` records in order: the first ones, then others from all over."""
    if len(records) <= most:
        return list(records)
    head = most // 2
    return [*records[:head], *records[head :: -(-(len(records) - head) // (most - head))]]


def unusual(values: list[Any]) -> list[int]:
    """The positions of the least, the greatest and the rarest values, and of the rarest types.

    Tuples and dicts are also judged part by part.

    >>> unusual([1, 1, -5, 1, 7, 7, 1])
    [0, 2, 4]
    """
    columns = [values]
    if values and isinstance(first := values[0], tuple | dict):
        for name in islice(first if isinstance(first, dict) else range(len(first)), _MAX_PARTS):
            with suppress(LookupError, TypeError):
                columns.append(list(map(itemgetter(name), values)))
    found: set[int] = set()
    for column in columns:
        for extreme in (min, max):
            with suppress(Exception):  # they may have no order, or one of the user's that fails
                found.add(extreme(range(len(column)), key=column.__getitem__))
        for marks in (column, list(map(type, column))):
            with suppress(Exception):
                counts = Counter(marks)
                found.update(map(marks.index, heapq.nsmallest(3, counts, key=counts.__getitem__)))
    return sorted(found)


def thinned(values: list[Any], most: int) -> Sequence[int]:
    """The positions of about `most` values: a spread, and the unusual ones with a neighbour."""
    everywhere = range(len(values))
    if len(values) <= most:
        return everywhere
    odd = (i for index in unusual(values) for i in everywhere[index : index + 2])
    return sorted({*spread(everywhere, most), *odd})

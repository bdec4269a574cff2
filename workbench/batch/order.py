"""Sorting a batch, in the order that `core.ordering.sort_key` defines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import lt
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.batch.compaction import compact
from workbench.batch.layouts import Batch, Indices, Tuples
from workbench.core.ordering import comparable_all

Digits: TypeAlias = tuple[NDArray[np.uint64], int]
"""Unsigned numbers that sort as a key does, and how many bits they take."""

_FEW = 512
_FEW_RUNS = 16


def argsort(keys: Sequence[Batch], descending: Sequence[bool]) -> Indices:
    """The stable order by each key in turn, missing ones last.

    Raises TypeError if some key's values have no order, even where earlier keys decide.
    """
    digits = [one for pair in zip(keys, descending, strict=True) for one in _digits(*pair)]
    if len(keys[0]) < _FEW and digits:
        return np.lexsort([numbers for numbers, _ in reversed(digits)])
    return _radix_order(digits, len(keys[0]))


def scores(key: Batch, down: bool) -> NDArray[Any] | None:
    """The key's `ranks`, with a missing one as late in the order as any."""
    missing = key.missing()
    array = key.ranks() if missing is None else key.keep(~missing).ranks()
    if missing is None or array is None or not len(array):
        return array if missing is None else None
    filled = np.full(len(key), array.min() if down else array.max())
    filled[~missing] = array
    return filled


def among_first(key: Batch, count: int, down: bool) -> NDArray[np.bool_] | None:
    """Which keys are no later in the order than the first `count`, if that is quick to find."""
    if (found := key.among_first(count, down)) is not None:
        return found
    if (array := scores(key, down)) is None:
        return None
    place = -count if down else count - 1
    last = np.partition(array, place)[place]
    return np.asarray(array >= last if down else array <= last)


def _digits(key: Batch, down: bool) -> list[Digits]:
    """The numbers to sort by, the most significant first."""
    if len(key) < 2:
        return []
    if (missing := key.missing()) is not None:
        digits = [(missing.astype(np.uint64), 1)]
        for present, bits in _digits(key.keep(~missing), down):
            digits.append((np.zeros(len(key), np.uint64), bits))
            digits[-1][0][~missing] = present
        return digits
    key = Tuples.transposed(compact(key))
    if isinstance(key, Tuples) and not (down and _has_missing_part(key)):
        try:
            return [one for part in key.parts for one in _digits(part, down)]
        except TypeError:
            pass  # later parts need an order only where the earlier ones tie
    array = key.ranks()
    numbers = _unsigned(_ranks_of_objects(key.rows()) if array is None else array)
    numbers = numbers.max() - numbers if down else numbers - numbers.min()
    return [(numbers, int(numbers.max()).bit_length())]


def _has_missing_part(key: Batch) -> bool:
    if isinstance(key, Tuples):
        return any(map(_has_missing_part, key.parts))
    return key.missing() is not None


def _unsigned(array: NDArray[Any]) -> NDArray[np.uint64]:
    if array.dtype.kind == "f":
        bits = (array + 0.0).view(np.int64)  # the sum makes -0.0 equal to 0.0
        array = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    return array.astype(np.int64, copy=False).view(np.uint64) ^ np.uint64(1 << 63)


def _ranks_of_objects(rows: list[Any]) -> Indices:
    rows = comparable_all(rows)
    order = sorted(range(len(rows)), key=rows.__getitem__)
    ordered = list(map(rows.__getitem__, order))
    ranks = np.zeros(len(rows), np.intp)
    ranks[order[1:]] = np.fromiter(map(lt, ordered, ordered[1:]), np.bool_).cumsum()
    return ranks


def _radix_order(digits: list[Digits], count: int) -> Indices:
    """Sorts words that hold some of the key's bits above a position.

    numpy sorts plain words many times faster than it finds a stable order.
    """
    shift = count.bit_length()
    if not (bits := sum(bits for _, bits in digits)):
        return np.arange(count)
    # Padding fills the most significant word, which alone is likely to decide.
    padding = [(np.zeros(count, np.uint64), -bits % (64 - shift))] if bits > 64 - shift else []
    *lesser, first = _words([*digits, *padding], 64 - shift)
    order, ordered = _word_order(first, shift)
    if not lesser:
        return order
    same = ordered[1:] == ordered[:-1]
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[tied]
    for word in (*lesser, first):
        rows = rows.take(_word_order(word.take(rows), shift)[0])
    order[tied] = rows
    return order


def _word_order(word: NDArray[np.uint64], shift: int) -> tuple[Indices, NDArray[np.uint64]]:
    """The stable order of words without their `shift` highest bits, and those words in order."""
    word = word << np.uint64(shift)
    word |= np.arange(len(word), dtype=np.uint64)
    is_in_runs = np.count_nonzero(word[1:] < word[:-1]) < _FEW_RUNS  # as a reducer's records are
    word.sort(kind="stable" if is_in_runs else None)
    return (word & np.uint64((1 << shift) - 1)).view(np.intp), word >> np.uint64(shift)


def _words(digits: list[Digits], room: int) -> Iterator[NDArray[np.uint64]]:
    """The digits' bits, regrouped `room` at a time from the least significant.

    A word may have stray bits above those.
    """
    word: Any = None
    used = 0
    for numbers, bits in reversed(digits):
        while bits > 0:
            word = word | numbers << np.uint64(used) if used else numbers
            taken = min(bits, room - used)
            used, bits = used + taken, bits - taken
            if bits:
                numbers = numbers >> np.uint64(taken)
            if used == room:
                yield word
                used = 0
    if used:
        yield word

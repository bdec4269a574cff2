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


def argsort(keys: Sequence[Batch], descending: Sequence[bool]) -> Indices:
    """The stable order by each key in turn, missing ones last.

    Raises TypeError if some key's values have no order, even where earlier keys decide.
    """
    digits = [one for pair in zip(keys, descending, strict=True) for one in _digits(*pair)]
    if len(keys[0]) < _FEW and digits:
        return np.lexsort([numbers for numbers, _ in reversed(digits)])
    return _radix_order(digits, len(keys[0]))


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
    """Sorts words that hold some of the key's bits above a position, the lowest bits first.

    numpy sorts plain words many times faster than it finds a stable order.
    """
    shift = count.bit_length()
    positions, order = np.arange(count, dtype=np.uint64), None
    for word in _words(digits, 64 - shift):
        word = (word if order is None else word.take(order)) << np.uint64(shift)
        word |= positions
        word.sort()
        word &= np.uint64((1 << shift) - 1)
        order = word.view(np.intp) if order is None else order.take(word.view(np.intp))
    return np.arange(count) if order is None else order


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

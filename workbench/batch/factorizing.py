"""Finding the equal values in arrays of integers and short texts, in linear time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]

_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = 12
_HEAD = 4096
LONGEST_TEXT = 47
"""In bytes, for `text_words`. It covers UUIDs and SHA-1 digests."""
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def encode_integers(
    array: NDArray[Any], missing: NDArray[np.bool_] | None = None
) -> tuple[Indices, Indices]:
    """Where each distinct value first stands, in order, and each value's index among those.

    The `missing` ones are all one value.
    """
    if not len(array):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    array = array.astype(np.int64, copy=False)
    if missing is not None:
        codes = np.full(len(array), -1)
        codes[~missing] = encode_integers(array[~missing])[1]
        array = codes
    if _is_sorted(array[:64]) and _is_sorted(array):
        return _runs(array)
    low = int(array.min())
    span = int(array.max()) - low + 1
    if span > 4 * len(array):
        return encode_words([array.view(np.uint64)])
    return encode_slots(array - low, span)


def _is_sorted(array: NDArray[Any]) -> bool:
    return bool((array[1:] >= array[:-1]).all())


def _runs(array: NDArray[Any]) -> tuple[Indices, Indices]:
    starts = np.concatenate(([False], array[1:] != array[:-1]))
    codes = np.cumsum(starts, dtype=np.intp)
    starts[0] = True
    return np.flatnonzero(starts), codes


def encode_slots(slots: NDArray[Any], bound: int) -> tuple[Indices, Indices]:
    """As `encode_integers`, for integers from 0 up to `bound`."""
    if bound > 4 * len(slots):
        return encode_integers(slots)
    if 4 * bound > len(slots):
        return _numbered(_first_in_slot(slots, bound))
    # Few values, which are likely all to occur near the start.
    slots = slots.astype(np.intp, copy=False)
    first = np.full(bound, len(slots))
    head = slots[: _HEAD + 16 * bound]
    np.minimum.at(first, head, np.arange(len(head)))
    if len(head) < len(slots) and (unseen := first == len(slots)).any():
        later = np.flatnonzero(unseen.take(slots))
        np.minimum.at(first, slots[later], later)
    firsts = np.sort(first[first < len(slots)])
    codes, in_order = np.empty(bound, np.intp), np.arange(len(firsts))
    if np.array_equal(met := slots[firsts], in_order):
        return firsts, slots
    codes[met] = in_order
    return firsts, codes.take(slots)


def encode_words(words: Sequence[NDArray[np.uint64]]) -> tuple[Indices, Indices]:
    """As `encode_integers`, for values that are one word of each array."""
    return _numbered(_first_equal(words, 0))


def text_words(
    offsets: NDArray[Any], data: Any, longest: int | None = None
) -> list[NDArray[np.uint64]] | None:
    """Short texts as words that are equal only for equal texts.

    Given `longest`, the words depend on no other text, and longer texts equal no shorter one.
    """
    starts, lengths = offsets[:-1], np.diff(offsets)
    if longest is None:
        longest = int(lengths.max(initial=0))
    else:
        lengths = np.minimum(lengths, longest + 1)
    if longest > LONGEST_TEXT:
        return None
    padded = np.zeros(int(offsets[-1]) + LONGEST_TEXT + 9, np.uint8)
    padded[: offsets[-1]] = np.frombuffer(data, np.uint8, int(offsets[-1]))
    at_each_byte = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))
    skips, width = range(0, longest + 1, 8), int(offsets[-1]) // max(1, len(starts))
    if width and (np.diff(offsets) == width).all():  # as codes and ids are: no need to gather
        words = [
            at_each_byte[skip::width][: len(starts)] & _LOW_BYTES[min(max(width - skip, 0), 8)]
            for skip in skips
        ]
    else:
        words = [
            at_each_byte[starts + skip] & _LOW_BYTES.take(lengths - skip, mode="clip")
            for skip in skips
        ]
    words[-1] &= _LOW_BYTES[7]  # only a text that is too long reaches the last byte
    words[-1] |= lengths.astype(np.uint64) << np.uint64(56)
    return words


def _first_in_slot(slots: NDArray[Any], span: int) -> NDArray[np.int32]:
    first = np.full(span, len(slots), np.int32)
    np.minimum.at(first, slots, np.arange(len(slots), dtype=np.int32))
    return first.take(slots)


def _first_equal(words: Sequence[NDArray[np.uint64]], round_: int) -> NDArray[Any]:
    """For each value, the index of the first that equals it."""
    if round_ == _ROUNDS:
        _, firsts, codes = np.unique(np.stack(words, 1), True, True, axis=0)
        return firsts[codes.ravel()]
    bits = len(words[0]).bit_length()
    factor = np.uint64(pow(_GOLDEN, round_ + 1, 1 << 64))
    mixed = words[0] * factor
    for word in words[1:]:
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ word) * factor
    mixed >>= np.uint64(64 - bits)
    first = _first_in_slot(mixed.view(np.int64), 1 << bits)
    # Values that met another in their slot try again, with another hash.
    unequal = np.flatnonzero(np.logical_or.reduce([word.take(first) != word for word in words]))
    if len(unequal):
        first[unequal] = unequal[_first_equal([word[unequal] for word in words], round_ + 1)]
    return first


def _numbered(first: NDArray[Any]) -> tuple[Indices, Indices]:
    firsts = np.flatnonzero(first == np.arange(len(first), dtype=first.dtype))
    codes = np.empty(len(first), np.intp)
    codes[firsts] = np.arange(len(firsts))
    return firsts, codes.take(first)

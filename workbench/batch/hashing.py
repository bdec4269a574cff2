"""`core.keys.key_hash` of a whole array of keys at once.

A key must reach the same reducer from a column as from a Python object, so these follow Python's
own hashes of numbers and of tuples.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

_MODULUS = sys.hash_info.modulus
_XX_1, _XX_2, _XX_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261


def integer_hashes(array: NDArray[Any]) -> NDArray[np.int64]:
    array = array.astype(np.int64, copy=False)
    if max(-int(array.min(initial=0)), int(array.max(initial=0))) >= _MODULUS:
        array = np.fmod(array, _MODULUS)
    return np.where(array == -1, -2, array)


def long_integer_hashes(high: NDArray[np.uint64], low: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Of unsigned 128-bit integers, such as UUIDs."""
    shifted = high % _MODULUS * (2**64 % _MODULUS) % _MODULUS
    return ((shifted + low % _MODULUS) % _MODULUS).astype(np.int64)


def decimal_hashes(units: NDArray[np.int64], scale: int) -> NDArray[np.int64]:
    """A decimal's hash is its units over 10 ** scale, modulo a prime: a digit at a time."""
    residues = np.abs(units) % _MODULUS
    # Adding the multiple of the prime that clears the last digit makes the division exact.
    multiples = [-digit * pow(_MODULUS, -1, 10) % 10 for digit in range(10)]
    tenths = np.array([(digit + many * _MODULUS) // 10 for digit, many in enumerate(multiples)])
    for _ in range(scale):
        tens = residues // 10
        residues = tens + tenths.take(residues - 10 * tens)
    return integer_hashes(np.where(units < 0, -residues, residues))


def day_hashes(days: NDArray[Any]) -> NDArray[np.int64]:
    zeros = np.zeros(1, np.int64)
    return _tuple_hashes(days, zeros, zeros)


def microsecond_hashes(micros: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of durations, times of day, or times since 1970."""
    seconds = micros // 1_000_000
    days = seconds // 86_400
    return _tuple_hashes(days, seconds - days * 86_400, micros - seconds * 1_000_000)


def _tuple_hashes(*parts: NDArray[Any]) -> NDArray[np.int64]:
    """CPython's hash of a tuple of ints, which is a variant of xxHash."""
    state: Any = _XX_5
    for part in parts:
        state = state + integer_hashes(part).view(np.uint64) * _XX_2
        state = (state << 31 | state >> 33) * _XX_1
    hashes = (state + (len(parts) ^ _XX_5 ^ 3527539)).view(np.int64)
    return np.where(hashes == -1, 1546275796, hashes)


def crc32_each(offsets: NDArray[Any], data: Any) -> NDArray[np.int64] | None:
    """`zlib.crc32` of texts under 16 bytes. It is that of as many zeros, and a term a byte."""
    lengths = np.diff(offsets)
    if (longest := int(lengths.max(initial=0))) >= 16:
        return None
    codes = np.frombuffer(data, np.uint8, int(offsets[-1]))
    of_zeros, terms = _crc32_tables()
    total, shortest, places = of_zeros.take(lengths), lengths.min(), offsets[1:].astype(np.intp)
    for distance in range(longest):
        places -= 1
        byte = codes.take(places, mode="clip")
        total ^= terms[distance].take(byte if distance < shortest else byte * (lengths > distance))
    return total.astype(np.int64)


@cache
def _crc32_tables() -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """The CRC of each count of zeros, and what a byte at each distance from the end changes."""
    of_zeros = np.array([crc32(bytes(count)) for count in range(17)], np.uint32)
    alone = [[crc32(bytes([byte]) + bytes(after)) for byte in range(256)] for after in range(16)]
    return of_zeros, np.array(alone, np.uint32) ^ of_zeros[1:, None]

"""The hashes behind the sketches. They are the same in every process and on every platform.

Stored sketches depend on them, so they must never change.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from workbench.agg.base import plain
from workbench.core.keys import frozen, key_hash

_TEXT, _BYTES, _NUMBER, _TUPLE, _SET, _OTHER = range(6)  # seeds, so that kinds do not collide
_WORD = (1 << 64) - 1


def fingerprint(value: Any) -> int:
    """A signed 64-bit hash. `key_hash` is too coarse: it has 32 bits for text, and -1 is -2."""
    return _digest(value if type(value) is str else frozen(value)) - (1 << 63)


def fingerprints(values: Collection[Any]) -> NDArray[np.uint64]:
    """The bits of each value's fingerprint."""
    return np.fromiter(map(fingerprint, values), np.int64, len(values)).view(np.uint64)


def murmur3(word: Any, seeds: Collection[int]) -> list[tuple[Any, Any]]:
    """For each seed, the halves of MurmurHash3's 128 bits for eight bytes.

    `word` is an int or a uint64 array. The libraries take one value at a time, and short seeds.
    """
    word = word * 0x87C37B91114253D5 & _WORD
    word = (word << 31 | word >> 33) * 0x4CF5AD432745937F & _WORD
    hashes = []
    for seed in seeds:
        seed ^= 8  # the length
        low = (word ^ seed) + seed & _WORD
        low, high = _mixed(low), _mixed(low + seed & _WORD)
        low = low + high & _WORD
        hashes.append((low, low + high & _WORD))
    return hashes


def _mixed(word: Any) -> Any:
    word = (word ^ word >> 33) * 0xFF51AFD7ED558CCD & _WORD
    word = (word ^ word >> 33) * 0xC4CEB9FE1A85EC53 & _WORD
    return word ^ word >> 33


def _digest(value: Any) -> int:
    if isinstance(value, str):
        return xxh3_64_intdigest(value.encode("utf-8", "surrogatepass"), _TEXT)
    if isinstance(value, bytes):
        return xxh3_64_intdigest(value, _BYTES)
    if isinstance(value, tuple):
        return xxh3_64_intdigest(repr([_digest(part) for part in value]).encode(), _TUPLE)
    if isinstance(value, frozenset):
        return xxh3_64_intdigest(repr(sorted(map(_digest, value))).encode(), _SET)
    try:
        return xxh3_64_intdigest(b"%x/%x" % plain(value).as_integer_ratio(), _NUMBER)
    except (AttributeError, OverflowError, ValueError):  # not a number, or not a finite one
        return xxh3_64_intdigest(b"%x" % key_hash(value), _OTHER)

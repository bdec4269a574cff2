"""A 64-bit hash for sketches, which equal values share in every process."""

from __future__ import annotations

from typing import Any

from xxhash import xxh3_64_intdigest

from workbench.agg.base import plain
from workbench.core.keys import frozen, key_hash

_TEXT, _BYTES, _NUMBER, _TUPLE, _SET, _OTHER = range(6)  # seeds, so that kinds do not collide


def fingerprint(value: Any) -> int:
    """A signed 64-bit hash. `key_hash` is too coarse: it has 32 bits for text, and -1 is -2."""
    return _digest(value if type(value) is str else frozen(value)) - (1 << 63)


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

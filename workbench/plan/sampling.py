"""Which records a seeded sample keeps, whatever the partitions.

A record is known by a fingerprint and by how many earlier records have the same one. Where the
order of the records is promised, every fingerprint is 0, so that this is its position. Elsewhere
the fingerprint comes from its contents, so that the order does not matter.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from workbench.core.keys import scramble
from workbench.core.records import field_names, field_of


def _spelling(value: Any) -> str:
    if isinstance(value, str | bytes | None):
        return repr(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, float | np.floating):
        rounded = float(f"{value:.7g}")  # partitions change the last digits of a sum
        return str(int(value)) if float(value).is_integer() else repr(rounded).removesuffix(".0")
    if isinstance(value, list | tuple):
        return f"({','.join(map(_spelling, value))})"
    if isinstance(value, Set):
        return f"{{{','.join(sorted(map(_spelling, value)))}}}"
    if isinstance(value, Mapping) or field_names(value):
        return _spelling({_spelling((name, field_of(value, name))) for name in field_names(value)})
    kind: Any = type(value)
    return str(kind.__name__) if kind.__repr__ is object.__repr__ else repr(value)


def fingerprint(record: Any) -> int:
    return xxhash.xxh3_64_intdigest(_spelling(record).encode(errors="surrogatepass"))


def picked(
    fingerprints: NDArray[np.uint64], occurrences: NDArray[np.uint64], fraction: float, seed: int
) -> NDArray[np.bool_]:
    salt = np.uint64(xxhash.xxh3_64_intdigest(str(seed).encode()))
    draws = scramble(scramble(fingerprints ^ salt) + occurrences)
    return (draws >> np.uint64(11)) < fraction * (1 << 53)

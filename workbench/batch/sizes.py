"""How big a batch is, and cutting it down."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from sys import getsizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.batch.layouts import Batch, Columns, Tuples, Values

SLICE = 16_384
_SAMPLES = 5
_MOST_COPIED = 1024


def weight(batch: Batch) -> int:
    """About how many bytes the records take as Python objects, judged from a few of them."""
    count = len(batch)
    if isinstance(batch, Columns):
        return count * (64 + 24 * len(batch.columns)) + sum(map(weight, batch.columns.values()))
    if isinstance(batch, Tuples):
        return count * 48 + sum(map(weight, batch.parts))
    if (known := batch.weight()) is not None:
        return known
    sample = range(0, count, max(1, -(-count // _SAMPLES)))
    return sum(8 + _deep_size(batch.row(i), 6) for i in sample) * count // max(1, len(sample))


def footprint(batch: Batch) -> int:
    """About how many bytes the records take in their present layout."""
    if isinstance(batch, Columns | Tuples):
        parts = batch.parts if isinstance(batch, Tuples) else batch.columns.values()
        return sum(map(footprint, parts))
    known = batch.footprint()
    return weight(batch) if known is None else known


def for_repeating(batch: Batch) -> Batch:
    """The batch with its long lists and texts as objects, which many records can share."""
    if isinstance(batch, Tuples):
        return Tuples(*map(for_repeating, batch.parts))
    if isinstance(batch, Columns):
        return Columns(
            {name: for_repeating(one) for name, one in batch.columns.items()}, len(batch)
        )
    return Values(batch.rows()) if batch.widest() > _MOST_COPIED else batch


def _deep_size(value: Any, depth: int) -> int:
    size = getsizeof(value, 64)
    if isinstance(value, str | int | float) or not depth:
        return size
    items = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict | list | tuple | set | frozenset):
        sample = [_deep_size(item, depth - 1) for item in islice(items, 8)]
        return size + sum(sample) * len(items) // max(1, len(sample))
    return size + _deep_size(getattr(value, "__dict__", 0), depth - 1)


def magnitude(array: NDArray[Any]) -> Any:
    """The largest absolute value, as a Python number."""
    if array.dtype == np.int64 and not (top := int(array.view(np.uint64).max(initial=0))) >> 63:
        return top  # one pass, where none is negative
    return max(array.max().item(), -array.min().item()) if array.size else 0


def slices(batch: Batch, size: int = SLICE) -> Iterator[Batch]:
    """The batch in order, in pieces that are not empty."""
    if 0 < len(batch) <= size:
        return iter([batch])
    return (batch.slice(start, start + size) for start in range(0, len(batch), size))


def even_bounds(total: int, parts: int) -> list[int]:
    """Where to cut `total` records into `parts` whose sizes are within one, the larger first."""
    size, extra = divmod(total, parts)
    return [part * size + min(part, extra) for part in range(parts + 1)]

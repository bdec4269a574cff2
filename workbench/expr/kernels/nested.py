"""Lists and dicts that are held in Arrow's memory."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Indices, Numbers
from workbench.batch.arrow import ArrowValues, from_arrow, masked, nulls, to_arrow, wrap
from workbench.batch.arrow.buffers import list_parts
from workbench.expr import operations as ops
from workbench.expr.kernels import times
from workbench.expr.kernels.operands import constants
from workbench.expr.tree import Call


def member(batch: ArrowValues, name: str) -> Batch | None:
    """The next part of a path such as `user.name` or `day.year`; null where its owner is."""
    array = batch.array
    if pa.types.is_struct(array.type):
        return from_arrow(pc.struct_field(array, [name])) if name in array.type.names else None
    if (gaps := nulls(array)) is None:
        return times.attribute(batch, name)
    found = None if gaps.all() else times.attribute(batch.keep(~gaps), name)
    if not isinstance(found, Numbers):
        return None
    numbers = np.zeros(len(batch), np.int64)
    numbers[~gaps] = found.array
    return from_arrow(masked(to_arrow(numbers), gaps))


def items(batch: ArrowValues) -> tuple[Batch, Indices] | None:
    """All the items of lists, and how many each has."""
    if not pa.types.is_list(batch.array.type) or batch.array.null_count:
        return None
    offsets, values = list_parts(batch.array)
    return from_arrow(values), np.diff(offsets).astype(np.intp)


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    first, rest, operation = operands[0], constants(operands[1:]), call.operation
    if not isinstance(first, ArrowValues) or rest is None:
        return None
    if pa.types.is_struct(first.array.type):
        return (
            member(first, rest[0]) if ops.reads_item(operation) and type(rest[0]) is str else None
        )
    if (found := items(first)) is None:
        return None
    values, sizes = found
    if not rest and operation in (len, bool):
        return Numbers(sizes if operation is len else sizes > 0)
    index = rest[0] if operation is operator.getitem else None
    if type(index) is int and sizes.min() > (index if index >= 0 else -index - 1):
        return values.take(sizes.cumsum() + index - (sizes if index >= 0 else 0))
    if type(index) is slice and index.step is None:
        return _sliced(first.array, sizes, index)
    return None


def _sliced(lists: Any, sizes: Indices, cut: slice) -> Batch:
    def place(bound: int | None, default: Any) -> Any:
        if bound is None:
            return default
        return np.clip(operator.index(bound) + sizes * (bound < 0), 0, sizes)

    offsets, values = list_parts(lists)
    starts = place(cut.start, 0)
    counts = np.maximum(place(cut.stop, sizes) - starts, 0)
    bounds = np.append(0, counts.cumsum())
    places = (offsets[:-1] + starts - bounds[:-1]).repeat(counts) + np.arange(bounds[-1])
    items = values.take(to_arrow(places))
    return from_arrow(pa.ListArray.from_arrays(wrap(bounds, pa.int32()), items))

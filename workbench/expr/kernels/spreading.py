"""Making a column from the results for its parts, or for its distinct values."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values, concat
from workbench.batch.compaction import holds_ints
from workbench.batch.keying import group, is_packed
from workbench.batch.layouts import Mask
from workbench.batch.lazy import Mixed
from workbench.expr.kernels import numbers

_SAMPLE = 2048


def interleaved(mask: Mask, marked: Batch, others: Batch) -> Batch:
    """`marked` at the places that `mask` marks, and `others` at the rest."""
    if not len(marked) or not len(others):
        return marked if len(marked) else others
    arrays = [numbers.uniform_array(one) for one in (marked, others)]
    if arrays[0] is not None and arrays[1] is not None and arrays[0].dtype == arrays[1].dtype:
        both = np.empty(len(mask), arrays[0].dtype)
        both[np.flatnonzero(mask)], both[np.flatnonzero(~mask)] = arrays  # faster than by a mask
        return Numbers(both)
    if isinstance(marked, Repeated) and isinstance(others, Repeated):
        return expanded(Values([others.value, marked.value]), mask.astype(np.intp))
    for where, side, rest in ((mask, marked, others), (~mask, others, marked)):
        if isinstance(side, Repeated) and side.value is None and len(mask) >= _SAMPLE:
            from workbench.batch.arrow import with_gaps

            if column := with_gaps(rest, ~where):
                return column
        if (
            holds_ints(side)
            and not isinstance(rest, Values)
            and type(rest.row(0)) in (float, Decimal)
        ):
            return Mixed(where, side, rest)
    sides = [one.slice(0, 1) if isinstance(one, Repeated) else one for one in (marked, others)]
    places = np.empty(len(mask), np.intp)
    places[np.flatnonzero(mask)] = np.arange(len(sides[0]))
    places[np.flatnonzero(~mask)] = np.arange(len(sides[1])) + len(sides[0])
    return concat(sides).take(places)


def expanded(distinct: Batch, codes: Any) -> Batch:
    """`distinct.take(codes)`, in arrays where they are many, and texts as codes."""
    if isinstance(distinct, Numbers | Repeated | Columns) or len(codes) < _SAMPLE:
        return distinct.take(codes)
    if isinstance(distinct := Tuples.transposed(distinct), Tuples):
        return Tuples(*(expanded(part, codes) for part in distinct.parts))
    from workbench.batch import arrow

    array = arrow.as_arrow(distinct)
    return distinct.take(codes) if array is None else arrow.looked_up(array, codes)


def is_exact(column: Batch) -> bool:
    """Whether it is an array in which equal values are the same, as 0.0 and -0.0 are not."""
    return hasattr(column, "array") and is_packed(column)


def repeats(batch: Batch) -> bool:
    """Whether a sample suggests that at most a quarter of these packed values are distinct."""
    if len(batch) < _SAMPLE:
        return False
    sample = batch.take(np.arange(0, len(batch), max(2, len(batch) // _SAMPLE)))
    # Among n equally likely values, s draws give about s * s / 2n repeats.
    expected = min(2 * len(sample) ** 2 / len(batch), len(sample) / 2)
    return len(sample) - group(sample)[1].count > expected

"""Comparing tuples that are held as one batch for each position."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np

from workbench.batch import Batch, Numbers, Repeated, Tuples
from workbench.batch.layouts import Mask
from workbench.expr import operations as ops
from workbench.expr.tree import Call


def _parts(batch: Batch) -> Sequence[Batch]:
    if isinstance(batch, Repeated) and type(batch.value) is tuple:
        return [Repeated(part, len(batch)) for part in batch.value]
    return batch.parts if isinstance(batch, Tuples) else ()


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    """The first position at which two tuples differ decides."""
    from workbench.expr import kernels

    if call.operation not in (*ops.ORDERINGS, *ops.EQUALITIES):
        return None
    left, right = map(_parts, operands)
    if not left or len(left) != len(right):
        return None

    def test(operation: ops.Operation, pair: Sequence[Batch]) -> Mask:
        return kernels.truth(kernels.applied(Call((), operation, lenient=False), pair))

    result = np.full(len(operands[0]), call.operation(0, 0))
    tied = np.arange(len(result))
    for pair in zip(left, right, strict=True):
        if not len(tied):
            break
        parts = [one.take(tied) if len(tied) < len(one) else one for one in pair]
        same = test(operator.eq, parts)
        left_gaps, right_gaps = (one.missing() for one in parts)
        if (
            left_gaps is not None
            and right_gaps is not None
            and (left_gaps & right_gaps & ~same).any()
        ):
            raise ValueError(
                "in a tuple NaN equals itself, and only the records show if it is itself"
            )
        if not same.all():
            result[tied[~same]] = test(call.operation, [one.keep(~same) for one in parts])
        tied = tied[same]
    return Numbers(result)

"""Operations on columns that have nulls, which no other kernel sees."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.gaps import Gapped
from workbench.batch.layouts import Mask
from workbench.expr import operations as ops
from workbench.expr.kernels import objects
from workbench.expr.kernels.operands import is_arrow
from workbench.expr.kernels.spreading import interleaved
from workbench.expr.tree import Call

_NO_GAPS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv)
"""What fails on `None`, whatever is beside it."""


def none_test(call: Call, operands: Sequence[Batch]) -> Batch | None:
    if call.operation not in ops.IDENTITIES or getattr(operands[1], "value", ...) is not None:
        return None
    values = operands[0]
    gaps = values.missing()
    if gaps is None:
        return Repeated(call.operation is operator.is_not, len(values))
    has_no_nan = isinstance(values, Gapped) or (is_arrow(values) and values.array.type != "double")
    if not call.lenient and not has_no_nan:  # to Python, NaN is not None
        return None
    return Numbers(gaps if call.operation is operator.is_ else ~gaps)


def around(gaps: Mask, call: Call, operands: Sequence[Batch], alike: bool) -> Batch:
    """The records with a null by the definition, and the others by a kernel."""
    from workbench.expr import kernels

    count, first = int(np.count_nonzero(gaps)), int(gaps.argmax())
    absent: Batch | None = None
    if alike or call.operation in (*ops.ORDERINGS, *_NO_GAPS):
        value = call.definition(*(one.row(first) for one in operands))
        if ops.is_immutable(value):
            absent = Repeated(value, count)
    if absent and 2 * count < len(gaps) and (whole := _over_gaps(gaps, call, operands, value)):
        return whole
    present = (
        kernels.applied(call, [one.keep(~gaps) for one in operands])
        if count < len(gaps)
        else Values([])
    )
    return interleaved(
        gaps, absent or objects.mapped(call, [one.keep(gaps) for one in operands]), present
    )


def _over_gaps(gaps: Mask, call: Call, operands: Sequence[Batch], value: Any) -> Batch | None:
    """With a whole record in the place of each that has a null, which saves taking them apart."""
    from workbench.batch.arrow import as_arrow, from_arrow, masked
    from workbench.expr import kernels

    def filled(one: Batch) -> Batch:
        if isinstance(one, Repeated) or (array := one.ordinals()) is None or array.itemsize == 1:
            return one
        array = np.where(gaps, array[gaps.argmin()], array)
        return one.like(array) if one.unit() else Numbers(array)

    if value not in (None, False) or any(isinstance(one, Values) for one in operands):
        return None
    whole = list(map(filled, operands))
    if any(
        new is old and not isinstance(old, Repeated)
        for new, old in zip(whole, operands, strict=True)
    ):
        return None
    result = kernels.applied(call, whole)
    if value is False and isinstance(result, Numbers) and result.array.dtype == np.bool_:
        return Numbers(result.array & ~gaps)
    if value is None and hasattr(result, "array") and result.ordinals() is not None:
        return from_arrow(masked(as_arrow(result), gaps))
    return interleaved(gaps, Repeated(value, int(np.count_nonzero(gaps))), result.keep(~gaps))

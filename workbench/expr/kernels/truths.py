"""`bool` of a column."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.gaps import Gapped, Sparse
from workbench.batch.layouts import Entries, Mask
from workbench.batch.lists import Lists
from workbench.expr.kernels.operands import is_arrow


def truth(batch: Batch) -> Mask:
    if isinstance(batch, Numbers):
        return batch.array.astype(np.bool_, copy=False)
    if isinstance(batch, Repeated):
        return np.full(len(batch), bool(batch.value))
    if is_arrow(batch):
        from workbench.batch.arrow import truth_of

        if (found := truth_of(batch)) is not None:
            return found
    if isinstance(batch, Lists):
        return batch.sizes() > 0
    if isinstance(batch, Gapped):
        mask = batch.mask.copy()
        mask[batch.mask] = truth(batch.present)
        return mask
    if (columns := Sparse.columns_of(batch)) is not None:
        masks = (
            column.present if isinstance(column, Entries) else True for column in columns.values()
        )
        return np.asarray(reduce(np.logical_or, masks, np.zeros(len(batch), np.bool_)))
    if isinstance(batch, Values) and batch.kind is bool:
        return np.frombuffer(bytes(batch.values), np.bool_)
    return np.frombuffer(bytes(map(operator.truth, batch.rows())), np.bool_)

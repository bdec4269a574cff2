"""Where sorted records stop being equal."""

from __future__ import annotations

from operator import ne

import numpy as np

from workbench.batch.layouts import Batch, Mask, Repeated, Tuples
from workbench.core.ordering import comparable_all


def changes(keys: Batch) -> Mask:
    """For each record but the first, whether a sort tells it from the one before."""
    keys = Tuples.transposed(keys)
    if isinstance(keys, Tuples):
        found: Mask = np.logical_or.reduce([changes(part) for part in keys.parts])
        return found
    if isinstance(keys, Repeated):
        return np.zeros(len(keys) - 1, np.bool_)
    array = keys.ordinals()
    if array is None and (encoded := keys.encoded()):
        array = encoded[1]
    if array is None:
        rows = comparable_all(keys.rows())
        found = np.fromiter(map(ne, rows[1:], rows), np.bool_, len(rows) - 1)
    else:
        found = array[1:] != array[:-1]
    if (missing := keys.missing()) is None:
        return found
    return np.where(missing[1:] | missing[:-1], missing[1:] != missing[:-1], found)

"""Packing Python objects into arrays, which are far cheaper to hold, reorder and pickle."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from operator import itemgetter

import numpy as np

from workbench.batch.layouts import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.batch.lazy import Deferred

WORTHWHILE = 2048
"""Fewer records than this are left as they are, which spares small jobs the import of Arrow."""

_SCALARS = {str, int, float, bool, Decimal, date, datetime, time, timedelta}


def is_worthwhile(records: int) -> bool:
    return records >= WORTHWHILE


def compact(batch: Batch, others: int = 0) -> Batch:
    """The same records in arrays, as far as their types are uniform. It may join `others` more."""
    if not len(batch) or not is_worthwhile(len(batch) + others):
        return batch
    if isinstance(batch, Deferred):
        return batch
    if isinstance(batch, Values):
        batch = _transposed(batch)
    if isinstance(batch, Tuples):
        return Tuples(*(compact(part, others) for part in batch.parts))
    if isinstance(batch, Columns):
        return Columns({n: compact(part, others) for n, part in batch.columns.items()}, len(batch))
    return _packed(batch) if isinstance(batch, Values) else batch


def _packed(batch: Values) -> Batch:
    if (array := batch.numbers()) is not None:
        return Numbers(array)
    kind = next((type(value) for value in batch.values if value is not None), None)
    if kind not in _SCALARS:
        return batch
    from workbench.batch.arrow import from_scalars

    return from_scalars(batch, kind) or batch


def _transposed(batch: Values) -> Batch:
    if batch.kind not in (None, tuple, dict):
        return batch
    rows = batch.values
    if type(rows[0]) is tuple and len(rows[0]) <= 64:
        return Tuples.transposed(batch)
    names = list(rows[0]) if batch.all_of_type(dict) else []
    if (
        names
        and Values(names).all_of_type(str)
        and set(map(len, rows)) == {len(names)}
        and list(chain.from_iterable(rows)) == names * len(rows)
    ):
        return Columns({n: Values(list(map(itemgetter(n), rows))) for n in names}, len(rows))
    return batch


def concat(batches: Sequence[Batch]) -> Batch:
    """One batch of all the records, in arrays where they can share one layout."""
    filled = [batch for batch in batches if len(batch)]
    if len(filled) < 2:
        return filled[0] if filled else Values([])
    if len(set(map(type, filled))) > 1 and is_worthwhile(sum(map(len, filled))):
        filled = _alike(filled)
    first, *others = filled
    joined = None
    if all(type(other) is type(first) for other in others):
        joined = _joined(first, filled) or first.joined(others)
    return joined or Values(list(chain.from_iterable(batch.rows() for batch in filled)))


def _alike(batches: list[Batch]) -> list[Batch]:
    """The batches in one layout, as far as their values allow."""
    batches = [_spread(b) if isinstance(b, Repeated) else compact(b, WORTHWHILE) for b in batches]
    if len(set(map(type, batches))) == 1 or not any(hasattr(b, "array") for b in batches):
        return batches
    from workbench.batch.arrow import ArrowValues, as_arrow

    arrays = list(map(as_arrow, batches))
    return batches if any(array is None for array in arrays) else list(map(ArrowValues, arrays))


def _spread(batch: Repeated) -> Batch:
    return compact(Values([batch.value]), WORTHWHILE).take(np.zeros(len(batch), np.intp))


def _joined(first: Batch, batches: Sequence[Batch]) -> Batch | None:
    tuples = [batch.parts for batch in batches if isinstance(batch, Tuples)]
    if len(set(map(len, tuples))) == 1:
        return Tuples(*map(concat, zip(*tuples, strict=True)))
    dicts = [batch.columns for batch in batches if isinstance(batch, Columns)]
    if len(set(map(tuple, dicts))) == 1:
        columns = {name: concat([one[name] for one in dicts]) for name in dicts[0]}
        return Columns(columns, sum(map(len, batches)))
    return None

"""Packing Python objects into arrays, which are far cheaper to hold, reorder and pickle."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from operator import is_, itemgetter

import numpy as np

from workbench.batch.groups import Groups
from workbench.batch.layouts import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.batch.lazy import Deferred, Mixed, Uneven

WORTHWHILE = 2048
"""Fewer records than this are left as they are, which spares small jobs the import of Arrow."""

_SCALARS = {str, int, float, bool, Decimal, date, datetime, time, timedelta}
_MIXTURES = ({int, float}, {int, Decimal})


def is_worthwhile(records: int) -> bool:
    return records >= WORTHWHILE


def compact(batch: Batch, others: int = 0) -> Batch:
    """The same records in arrays, as far as their types are uniform. It may join `others` more."""
    if not len(batch) or not is_worthwhile(len(batch) + others):
        return batch
    if isinstance(batch, Deferred | Mixed | Uneven):
        return batch
    if isinstance(batch, Values):
        batch = transposed(batch)
    if isinstance(batch, Tuples):
        return Tuples(*(compact(part, others) for part in batch.parts))
    if isinstance(batch, Columns):
        return Columns({n: compact(part, others) for n, part in batch.columns.items()}, len(batch))
    return _packed(batch) if isinstance(batch, Values) else batch


def _packed(batch: Values) -> Batch:
    kind = batch.kind
    if kind is not str:
        if (array := batch.numbers()) is not None:
            return Numbers(array)
        kinds = set(map(type, batch.values[:: 1 + len(batch) // 64]))
        if kinds in _MIXTURES and set(map(type, batch.values)) == kinds:
            return _mixed(batch)
        kind = next((type(value) for value in batch.values if value is not None), None)
    if kind is None or kind not in _SCALARS:
        return batch
    from workbench.batch.arrow import from_scalars

    return from_scalars(batch, kind) or batch


def _mixed(batch: Batch) -> Mixed:
    if isinstance(batch, Mixed):
        return batch
    if isinstance(batch, Values):
        whole = np.frombuffer(bytes(map(is_, map(type, batch.values), repeat(int))), np.bool_)
    else:
        whole = np.full(len(batch), holds_ints(batch))
    return Mixed(whole, *(compact(batch.keep(side), WORTHWHILE) for side in (whole, ~whole)))


def holds_ints(batch: Batch) -> bool:
    """Whether its layout shows that every record is an `int`."""
    return isinstance(batch, Numbers | Repeated) and len(batch) > 0 and type(batch.row(0)) is int


def transposed(batch: Values) -> Batch:
    """Tuples of one length, or dicts of the same fields, as one batch for each part."""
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


def rejoined(owners: Groups, parts: Sequence[Batch]) -> Batch:
    """The records of each group, back in their places."""
    places = np.empty(len(owners.codes), np.intp)
    places[owners.order] = np.arange(len(places))
    return concat(parts).take(places)


def concat(batches: Sequence[Batch]) -> Batch:
    """One batch of all the records, in arrays where they can share one layout."""
    filled = [batch for batch in batches if len(batch)]
    if len(filled) < 2:
        return filled[0] if filled else Values([])
    if Mixed in map(type, filled):
        parts = list(map(_mixed, filled))
        sides = concat([one.ints for one in parts]), concat([one.others for one in parts])
        return Mixed(np.concatenate([one.whole for one in parts]), *sides)
    if len({zone for batch in filled for zone in batch.zones()}) > 1:
        from workbench.batch.arrow.zones import Zoned

        if zoned := Zoned.of(filled):
            return zoned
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

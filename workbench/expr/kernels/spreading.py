"""Making a column from the results for its parts, or for its distinct values."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from itertools import repeat
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from workbench.batch import Batch, Columns, Indices, Numbers, Repeated, Tuples, Values, concat
from workbench.batch.compaction import compact, holds_ints
from workbench.batch.gaps import Gapped, Sparse
from workbench.batch.keying import first_of_each, group, is_packed
from workbench.batch.layouts import Entries, Mask
from workbench.batch.lazy import Described, Made, Mixed
from workbench.batch.lists import Lists
from workbench.expr.kernels import numbers
from workbench.expr.kernels.lists import any_lists, as_lists
from workbench.expr.kernels.operands import as_columns
from workbench.expr.operations import SCALARS, is_fixed

_SAMPLE = 2048


def interleaved(mask: Mask, marked: Batch, others: Batch) -> Batch:
    """`marked` at the places that `mask` marks, and `others` at the rest."""
    if not len(marked) or not len(others):
        return marked if len(marked) else others
    marked, others = Gapped.unwrapped(marked), Gapped.unwrapped(others)
    arrays = [numbers.uniform_array(one) for one in (marked, others)]
    if arrays[0] is not None and arrays[1] is not None and arrays[0].dtype == arrays[1].dtype:
        both = np.empty(len(mask), arrays[0].dtype)
        both[np.flatnonzero(mask)], both[np.flatnonzero(~mask)] = arrays  # faster than by a mask
        return Numbers(both)
    if isinstance(marked, Repeated) and isinstance(others, Repeated):
        return expanded(Values([others.value, marked.value]), mask.astype(np.intp))
    for where, side, rest in ((mask, marked, others), (~mask, others, marked)):
        if isinstance(side, Repeated) and side.value is None and len(mask) >= _SAMPLE:
            return _with_gaps(rest, ~where)
        if filled := _with_empty(side, rest, ~where):
            return filled
        if (
            holds_ints(side)
            and not isinstance(rest, Values)
            and type(rest.row(0)) in (float, Decimal)
        ):
            return Mixed(where, side, rest)
    sides = [one.slice(0, 1) if isinstance(one, Repeated) else one for one in (marked, others)]
    if Lists in map(type, sides):
        sides = [as_lists(one) or one for one in sides]
    places = np.empty(len(mask), np.intp)
    places[np.flatnonzero(mask)] = np.arange(len(sides[0]))
    places[np.flatnonzero(~mask)] = np.arange(len(sides[1])) + len(sides[0])
    return concat(sides).take(places)


def _with_gaps(batch: Batch, present: Mask) -> Batch:
    if isinstance(batch, Gapped):
        inner = present.copy()
        inner[present] = batch.mask
        return Gapped(batch.present, inner)
    if isinstance(batch, Columns | Sparse | Lists | Described):
        return Gapped(batch, present)
    from workbench.batch.arrow import with_gaps

    packed = compact(batch, len(present))
    return with_gaps(packed, present) or Values(Gapped(batch, present).rows())


def _with_empty(empty: Batch, rest: Batch, present: Mask) -> Batch | None:
    """Lists or dicts at the places that `present` marks, if those at the others are empty."""
    if type(empty) is Lists and not len(empty.items) and (lists := any_lists(rest)):
        sizes = np.zeros(len(present), np.intp)
        sizes[present] = lists.sizes()
        return Lists.of_sizes(lists.items, sizes)
    if not isinstance(empty, Columns) or empty.columns:
        return None
    if (columns := Sparse.columns_of(as_columns(rest))) is None:
        return None
    spread = {}
    for name, column in columns.items():
        mask = present.copy()
        if isinstance(column, Entries):
            mask[present], column = column
        spread[name] = Entries(mask, column)
    return Sparse.of(spread, len(present))


def uniform(results: Batch) -> Batch:
    """A few objects, in the layout that lets them stand among others in arrays."""
    if type(first := results.row(0)) in SCALARS and all(map(is_, results.rows(), repeat(first))):
        return Repeated(first, len(results))
    return any_lists(results) or results


def or_none(found: Entries) -> Batch:
    return or_else(found, Repeated(None, len(found.present)))


def or_else(found: Entries, default: Batch) -> Batch:
    """`dict.get(key, default)` of each."""
    return interleaved(found.present, found.values, default.keep(~found.present))


def expanded(values: Batch, codes: Any) -> Batch:
    """`values.take(codes)`, in arrays where they are many, and texts as codes."""
    if isinstance(values, Numbers | Repeated | Columns | Lists | Made) or len(codes) < _SAMPLE:
        return values.take(codes)
    if isinstance(values := Tuples.transposed(values), Tuples):
        return Tuples(*(expanded(part, codes) for part in values.parts))
    from workbench.batch import arrow

    array = arrow.as_arrow(values)
    return values.take(codes) if array is None else arrow.looked_up(array, codes)


def is_exact(column: Batch) -> bool:
    """Whether it is an array in which equal values are the same, as 0.0 and -0.0 are not."""
    return hasattr(column, "array") and is_packed(column)


class Distinct(NamedTuple):
    firsts: Indices
    """Where each distinct record first stands."""
    codes: Indices
    """Each record's index among those."""


def distinct(columns: Sequence[Batch]) -> Distinct | None:
    """The distinct rows of exact columns, if a sample and then a count show that most repeat."""
    if not columns or (count := len(keys := Tuples(*columns))) < _SAMPLE:
        return None
    sample = keys.take(np.arange(0, count, max(2, _SAMPLE // 256, count // _SAMPLE)))
    # Among n equally likely values, s draws give about s * s / 2n repeats.
    expected = min(2 * len(sample) ** 2 / count, len(sample) / 2)
    if len(sample) - group(sample)[1].count <= expected:
        return None
    firsts, groups = first_of_each(keys)
    return Distinct(firsts, groups.codes) if 2 * len(firsts) <= count else None


def has_mutable(batch: Batch) -> bool:
    """Whether records that were taken from it twice would share an object that can change."""
    if isinstance(batch, Columns | Tuples):
        parts = batch.parts if isinstance(batch, Tuples) else batch.columns.values()
        return any(map(has_mutable, parts))
    if isinstance(batch, Lists):
        return has_mutable(batch.items)
    if isinstance(batch, Gapped | Sparse):
        return has_mutable(batch.present if isinstance(batch, Gapped) else batch.fields)
    if hasattr(batch, "array") or isinstance(batch, Made):  # each take makes new objects
        return False
    if isinstance(batch, Values) and batch.all_of_type(str):  # which it then remembers
        return False
    rows = batch.slice(0, 1).rows() if isinstance(batch, Repeated) else batch.rows()
    return not set(map(type, rows)) <= SCALARS and not all(map(is_fixed, rows))

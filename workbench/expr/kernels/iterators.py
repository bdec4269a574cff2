"""The lists of what `zip`, `enumerate`, `range`, `dict.items` and the like give."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from workbench.batch import Batch, Indices, Numbers, Repeated, Tuples, Values
from workbench.batch.lazy import Described
from workbench.batch.lists import Lists
from workbench.batch.sizes import magnitude
from workbench.expr.kernels.lists import as_lists, flattened
from workbench.expr.kernels.operands import is_arrow, name_of
from workbench.expr.kernels.spreading import interleaved
from workbench.expr.operations import Method
from workbench.expr.tree import Call

MOST_ITEMS = 1 << 21
"""Python makes a loop's items one at a time, and need not hold them all."""
_KEYS = Call((), Method("keys"), lenient=True)


def items_of(call: Call, operands: Sequence[Batch]) -> Batch:
    """Raises where the records must be iterated one by one."""
    masks = [mask for one in operands if (mask := one.missing()) is not None]
    if masks and call.lenient:
        gaps = np.logical_or.reduce(masks)
        present = Values([]) if gaps.all() else items_of(call, [o.keep(~gaps) for o in operands])
        return interleaved(gaps, Repeated(None, int(gaps.sum())), present)
    if masks:
        raise TypeError("None cannot be iterated")
    operation, (first, *rest) = call.operation, operands
    if operation is zip:
        every = list(map(_lists, operands))
        sizes = np.minimum.reduce([one.sizes() for one in every])
        return _zipped(sizes, *(one.runs(one.bounds[:-1], sizes).items for one in every))
    if operation is range and len(operands) <= 2:
        start = _ints(first) if rest else np.zeros(len(first), np.intp)
        return _counted(start, np.maximum(_ints(operands[-1]) - start, 0))
    if operation is enumerate and len(operands) <= 2:
        lists = _lists(first)
        start = _ints(rest[0]) if rest else np.zeros(len(first), np.intp)
        return _zipped(lists.sizes(), _counted(start, lists.sizes()).items, lists.items)
    if rest:
        raise NotImplementedError
    if operation is pairwise:
        sizes = np.maximum((lists := _lists(first)).sizes() - 1, 0)
        return _zipped(sizes, *(lists.runs(lists.bounds[:-1] + at, sizes).items for at in (0, 1)))
    if operation is reversed:
        lists = _lists(first)
        mirrors = (lists.bounds[:-1] + lists.bounds[1:] - 1).repeat(lists.sizes())
        return Lists(lists.items.take(mirrors - np.arange(len(mirrors))), lists.bounds)
    return _of_dicts(first, str(name_of(operation)))


def _zipped(sizes: Indices, *parts: Batch) -> Lists:
    return Lists.of_sizes(Tuples(*parts), sizes)


def _lists(batch: Batch) -> Lists:
    if (flat := flattened(batch, MOST_ITEMS)) is None:
        raise NotImplementedError
    return as_lists(batch) or Lists.of_sizes(flat.records, flat.sizes())


def _ints(batch: Batch) -> Indices:
    array = batch.numbers()
    if array is None or array.dtype.kind != "i" or magnitude(array) >> 40:
        raise NotImplementedError
    return array


def _counted(starts: Indices, sizes: Indices) -> Lists:
    if sizes.sum() > MOST_ITEMS:
        raise NotImplementedError
    bounds = np.append(0, sizes.cumsum())
    return Lists(Numbers(np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(sizes)), bounds)


def or_keys(batch: Batch) -> Batch:
    """What a loop over each record meets: of a dict, its keys."""
    if isinstance(batch, Values) and batch.kind is list:  # a look at one might make them all
        return batch
    first = 0 if (gaps := batch.missing()) is None else int(gaps.argmin())
    return items_of(_KEYS, [batch]) if type(batch.row(first)) is dict else batch


def _of_dicts(dicts: Batch, view: str) -> Lists:
    wanted = ("keys", "values") if view == "items" else (view,)
    if pairs := _pairs_of(dicts):
        halves = dict(zip(("keys", "values"), Tuples.parts_of(pairs.items, 2), strict=True))
        parts, sizes = [halves[name] for name in wanted], pairs.sizes()
    elif (rows := Values.of(dicts)).all_of_type(dict):
        views = (map(getattr(dict, name), rows.values) for name in wanted)
        parts = [Values(list(chain.from_iterable(one))) for one in views]
        sizes = np.fromiter(map(len, rows.values), np.intp, len(rows))
    else:
        raise NotImplementedError
    return _zipped(sizes, *parts) if view == "items" else Lists.of_sizes(parts[0], sizes)


def _pairs_of(dicts: Batch) -> Lists | None:
    if not (is_arrow(dicts) or isinstance(dicts, Described)):
        return None
    from workbench.expr.kernels.dicts import items_in

    return items_in(dicts)

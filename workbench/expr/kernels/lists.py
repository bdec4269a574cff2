"""Lists, as one batch of all their items."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch, Groups, Indices, Numbers, Repeated, Tuples, Values, concat
from workbench.batch.compaction import WORTHWHILE, compact, holds_ints
from workbench.batch.gaps import Gapped
from workbench.batch.layouts import Mask
from workbench.batch.lazy import Words
from workbench.batch.lists import Lists
from workbench.batch.order import argsort
from workbench.batch.sizes import magnitude
from workbench.expr import operations as ops
from workbench.expr.kernels.operands import constants, is_arrow
from workbench.expr.tree import Call

_EQUALS = Call((), operator.eq, lenient=False)
_MOST_TURNS = 256
_NEVER_OVERFLOWS = 1e300


class Flattened(NamedTuple):
    records: Batch
    sizes: Callable[[], Indices]
    """How many of the records each input gave."""


def as_lists(batch: Batch) -> Lists | None:
    """The batch, if its layout holds lists and none is missing."""
    if type(batch) is Lists:
        return batch
    if isinstance(batch, Words) and batch.in_arrays:
        batch = batch.in_arrays
    if not is_arrow(batch) or batch.array.null_count:
        return None
    from workbench.batch.arrow import lists_in

    return lists_in(batch.array)


def flattened(lists: Batch, most: int | None = None) -> Flattened | None:
    """The items of records that are all lists, tuples or `None`, which has none.

    Records may all hold one long list, so `most` bounds how many items are copied.
    """

    def sizes() -> Indices:
        if held := as_lists(lists):
            return held.sizes()
        return np.fromiter(map(len, rows or lists.rows()), np.intp, len(lists))

    rows: list[Any] = []
    if isinstance(lists, Words):
        return Flattened(lists.flattened(), sizes)
    lists = Gapped.unwrapped(lists)
    if not isinstance(lists, Values) and (gaps := lists.missing()) is not None:
        is_none = lists.row(int(gaps.argmax())) is None
        present = flattened(lists.keep(~gaps), most) if is_none else None
        return present and Flattened(present.records, lambda: _spread(present.sizes(), ~gaps))
    if held := as_lists(lists):
        return Flattened(held.items, held.sizes)
    kinds = set(map(type, rows := lists.rows()))
    if not kinds <= {list, tuple, type(None)}:
        return None
    if type(None) in kinds:
        rows = [row or () for row in rows]
    if most is not None and sum(map(len, rows)) > most:
        return None
    return Flattened(Values(reduce(operator.iadd, rows, [])), sizes)


def any_lists(batch: Batch) -> Lists | None:
    """As `as_lists`, and for Python's own lists too."""
    if isinstance(batch, Values) and batch.all_of_type(list) and (flat := flattened(batch)):
        return Lists.of_sizes(flat.records, flat.sizes())
    return as_lists(batch)


def _spread(sizes: Indices, places: Mask) -> Indices:
    spread = np.zeros(len(places), np.intp)
    spread[places] = sizes
    return spread


def listed(parts: Sequence[Batch], count: int) -> Lists:
    """`[a, b, ...]` for each record."""
    if len(parts) < 2:
        return Lists.of_sizes(parts[0] if parts else Values([]), np.full(count, len(parts)))
    held = [one.slice(0, 1) if isinstance(one, Repeated) else one for one in parts]
    starts = np.cumsum([0, *map(len, held)])[:-1]
    places = starts + np.arange(count)[:, None] * np.array([len(one) > 1 for one in held], np.intp)
    items = compact(concat(held), places.size).take(places.ravel())
    return Lists.of_sizes(items, np.full(count, len(parts)))


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    from workbench.expr import kernels

    operation = call.operation
    if operation in ops.MEMBERSHIPS:
        operands = operands[::-1]
    if (
        lists := (any_lists if isinstance(operation, ops.ByKey) else as_lists)(operands[0])
    ) is None:
        return None
    if (rest := constants(operands[1:])) is None:
        return _with_column(operation, lists, operands[1]) if len(operands) == 2 else None
    sizes = lists.sizes()
    match rest:
        case () if operation is list:
            return lists
        case () if isinstance(operation, ops.Unpack) and (sizes == operation.width).all():
            return lists.items.take(lists.bounds[:-1] + operation.index)
        case () if operation is len:
            return Numbers(sizes)
        case () if operation is tuple and 0 < sizes.min() == sizes.max() <= _MOST_TURNS:
            return Tuples(*(lists.items.take(lists.bounds[:-1] + at) for at in range(sizes[0])))
        case () if operation in (any, all) and not isinstance(lists.items, Values):
            true = lists.totals(kernels.truth(lists.items))
            return Numbers(true > 0 if operation is any else true == sizes)
        case () if operation is sum:
            return _sums(lists, 0, keeps_lost=sys.version_info >= (3, 12))
        case (zero,) if operation is ops.added_in_turn:
            return _sums(lists, zero, keeps_lost=False)
        case () if operation in (max, min, sorted):
            return _by_key(ops.ByKey(operation), lists, lists.items)
        case (str() | int(),) if operation in ops.MEMBERSHIPS and len(lists.items):
            pair = lists.items, Repeated(rest[0], len(lists.items))
            found = lists.totals(kernels.truth(kernels.applied(_EQUALS, pair))) > 0
            return Numbers(found if operation is ops.is_in else ~found)
        case (int(index),) if operation is operator.getitem:
            return _indexed(lists, np.array(index))
        case (slice(step=None) as cut,) if operation is operator.getitem:
            return _sliced(lists, cut)
    return None


def _with_column(operation: ops.Operation, lists: Lists, other: Batch) -> Batch | None:
    if operation is operator.getitem and holds_ints(other):
        return _indexed(lists, np.asarray(other.numbers()))
    if (second := as_lists(other)) is None:
        return None
    if isinstance(operation, ops.ByKey):
        return _by_key(operation, lists, second.items)
    if operation is operator.add:
        both = lists.joined([second]).take(np.arange(2 * len(lists)).reshape(2, -1).T.ravel())
        return Lists(both.items, both.bounds[::2])
    return None


def _indexed(lists: Lists, index: Indices) -> Batch:
    places = np.where(index < 0, lists.bounds[1:], lists.bounds[:-1]) + index
    if ((places < lists.bounds[:-1]) | (places >= lists.bounds[1:])).any():
        raise IndexError
    return lists.items.take(places)


def _by_key(operation: ops.ByKey, lists: Lists, keys: Batch) -> Batch | None:
    sizes, keys = lists.sizes(), compact(keys, WORTHWHILE)
    if not len(keys) or (ranks := _python_ranks(keys)) is None:
        return None
    owners = Groups(np.arange(len(lists)).repeat(sizes), len(lists))
    if operation.choose is sorted:
        order = argsort([Numbers(owners.codes), Numbers(ranks)], [False, operation.reverse])
        return Lists(lists.items.take(order), lists.bounds)
    if not sizes.all():
        return None
    best = (np.maximum if operation.choose is max else np.minimum).reduceat(
        ranks, lists.bounds[:-1]
    )
    places = np.flatnonzero(ranks == best.repeat(sizes))
    return lists.items.take(places.take(np.searchsorted(places, lists.bounds[:-1])))


def _python_ranks(keys: Batch) -> NDArray[Any] | None:
    """Numbers that compare as Python compares the keys: times of one zone by their clocks."""
    if keys.missing() is not None:
        return None
    if is_arrow(keys) and keys.zones():
        from workbench.expr.kernels.counts import clock_of, counts_in

        return np.asarray(clock_of(counts)) if (counts := counts_in(keys)) else None
    return keys.ranks()


def _sums(lists: Lists, zero: float, keeps_lost: bool) -> Batch | None:
    from workbench.expr.kernels.spreading import interleaved

    if not isinstance(items := compact(lists.items, WORTHWHILE), Numbers):
        return None
    if (array := items.array).dtype.kind != "f":
        fits = type(zero) is int and magnitude(array) * len(array) < 1 << 63
        return Numbers(lists.totals(array)) if fits else None
    sizes = lists.sizes()
    if sizes.max() > _MOST_TURNS or not magnitude(array) < _NEVER_OVERFLOWS:
        return None
    # Python's very steps, a position at a time. From 3.12 it also adds up what rounding lost.
    sums, lost, going = np.zeros(len(lists)), np.zeros(len(lists)), np.arange(len(lists))
    for position in range(sizes.max()):
        going = going[sizes.take(going) > position]
        a, b = sums.take(going), array.take(lists.bounds.take(going) + position)
        sums[going] = both = a + b
        if keeps_lost:
            lost[going] += np.where(abs(a) >= abs(b), (a - both) + b, (b - both) + a)
    is_empty = sizes == 0
    return interleaved(
        is_empty, Repeated(zero, int(is_empty.sum())), Numbers((sums + lost)[~is_empty])
    )


def _sliced(lists: Lists, cut: slice) -> Lists:
    def place(bound: int | None, default: Any) -> Any:
        if bound is None:
            return default
        return np.clip(operator.index(bound) + sizes * (bound < 0), 0, sizes)

    sizes = lists.sizes()
    starts = place(cut.start, 0)
    return lists.runs(lists.bounds[:-1] + starts, np.maximum(place(cut.stop, sizes) - starts, 0))

"""Evaluating a tree a batch at a time.

A tree has no effects, so when anything goes wrong the batch is just redone record by record, which
also finds the record at fault.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np

from workbench.batch import Batch, Columns, Indices, Numbers, Repeated, Tuples, Values
from workbench.batch.layouts import Mask
from workbench.batch.lazy import Words
from workbench.batch.lists import Lists
from workbench.expr import operations as ops
from workbench.expr.functions import RECORD, Constant, DictOf, Function, TupleOf
from workbench.expr.kernels import applied, interleaved, is_arrow, truth
from workbench.expr.kernels.searching import matching, search_of
from workbench.expr.tree import After, And, Call, If, Loop, Or, Tentative, is_condition

LEAST_RECORDS = 256
"""Below this many, a loop is as quick."""

_FEW = 4
"""An operand that under one record in so many needs is computed for those alone."""


class Flattened(NamedTuple):
    records: Batch
    sizes: Callable[[], Indices]
    """How many of the records each input gave."""


def on_columns(tree: Function, inputs: Mapping[int, Batch], count: int) -> Batch | None:
    """The tree's value for `count` records, or `None` where a loop must find it.

    `inputs` holds the value of each leaf, by its `id`.
    """
    try:
        return _View(inputs, count).value(tree)
    except MemoryError:
        raise
    except Exception:
        return None


def unrolled(tree: Function, inputs: Mapping[int, Batch], count: int) -> Flattened | None:
    """All that a loop gives, from one turn with a column of all the items."""
    try:
        view = _View(inputs, count)
        tree = view.after_assignments(tree)
        if not isinstance(tree, Loop) or not (flat := flattened(view.value(tree.operands[0]))):
            return None
        items, sizes = flat
        if tree.keep:
            kept = _View({id(RECORD): items}, len(items)).truth(tree.keep)
            items, sizes = items.keep(kept), lambda: _kept_of(flat.sizes(), kept)
        return Flattened(_View({id(RECORD): items}, len(items)).value(tree.item), sizes)
    except MemoryError:
        raise
    except Exception:
        return None


def _kept_of(sizes: Indices, kept: Mask) -> Indices:
    return np.bincount(np.arange(len(sizes)).repeat(sizes)[kept], minlength=len(sizes))


def flattened(lists: Batch) -> Flattened | None:
    """The items of records that are all lists or tuples."""

    def sizes() -> Indices:
        return np.fromiter(map(len, lists.rows()), np.intp, len(lists))

    if isinstance(lists, Words):
        return Flattened(lists.flattened(), sizes)
    if type(lists) is Lists:
        return Flattened(lists.items, lists.sizes)
    if is_arrow(lists):
        from workbench.expr.kernels.nested import items

        if found := items(lists):
            return Flattened(found[0], lambda: found[1])
    rows = lists.rows()
    if set(map(type, rows)) <= {list, tuple}:
        return Flattened(Values(reduce(operator.iadd, rows, [])), sizes)
    return None


def merged(left: Batch, right: Batch) -> Batch:
    """`left | right` for each pair of dicts."""
    if isinstance(left, Columns) and isinstance(right, Columns):
        return Columns(left.columns | right.columns, len(left))
    return Values(list(map(dict.__or__, left.rows(), right.rows())))


class _View:
    """All the records of a batch, or those of another view that a condition leaves."""

    def __init__(
        self, known: Mapping[int, Batch], count: int, within: tuple[_View, Indices] | None = None
    ) -> None:
        self.known, self.count, self.within = dict(known), count, within

    def value(self, tree: Function) -> Batch:
        if id(tree) not in self.known:
            if self.within and self.within[0].has_at_hand(tree):
                self.known[id(tree)] = self.within[0].value(tree).take(self.within[1])
            else:
                self.known[id(tree)] = self._computed(tree)
        return self.known[id(tree)]

    def truth(self, tree: Function) -> Mask:
        """Whether the value is true, which may be found without the value."""
        if isinstance(tree, And | Or):
            return self._joined_truth(tree.operands, isinstance(tree, Or))
        if isinstance(tree, Call) and search_of(tree.operation):
            found = matching(tree.operation, [self._operand(one) for one in tree.operands])
            if found is not None:
                return found
        return truth(self.value(tree))

    def _has_truth(self, tree: Function, wanted: bool) -> Mask:
        return self.truth(tree) if wanted else ~self.truth(tree)  # `==` is 15 times slower

    def has_at_hand(self, tree: Function) -> bool:
        if id(tree) in self.known:
            return True
        if self.within:
            return self.within[0].has_at_hand(tree)
        match tree:
            case Call(operands=(owner, Constant(value=str(name)), *_)) if ops.reads_item(
                tree.operation
            ):
                record = self.known.get(id(owner))
                return isinstance(record, Columns) and name in record.columns
        return False

    def after_assignments(self, tree: Function) -> Function:
        while isinstance(tree, After):
            *assignments, tree = tree.operands
            for assignment in assignments:
                self.value(assignment)
        return tree

    def _computed(self, tree: Function) -> Batch:
        match tree:
            case Constant(value=value) if ops.is_immutable(value):
                return Repeated(value, self.count)
            case Call(operands=(test,)) if tree.operation in (bool, operator.not_):
                return Numbers(self._has_truth(test, tree.operation is bool))
            case Call(operands=(Call() as search, Constant(value=None))) if (
                tree.operation in ops.IDENTITIES and search_of(search.operation)
            ):
                return Numbers(self._has_truth(search, tree.operation is operator.is_not))
            case Call(operands=operands):
                return applied(tree, [self._operand(one) for one in operands])
            case And() | Or() if is_condition(tree):
                return Numbers(self.truth(tree))
            case And(operands=operands) | Or(operands=operands):
                return self._first_decisive(operands, isinstance(tree, Or))
            case If(operands=(test, then, otherwise)):
                mask = self.truth(test)
                return interleaved(mask, self._where(then, mask), self._where(otherwise, ~mask))
            case Tentative(operands=(test,)):
                return Numbers(self.truth(test))
            case After():
                return self.value(self.after_assignments(tree))
            case TupleOf(parts=parts) if parts:
                return Tuples(*map(self.value, parts))
            case DictOf(computed=computed, base=base):
                added = Columns(
                    {name: self.value(one) for name, one in computed.items()}, self.count
                )
                return added if base is None else merged(self.value(base), added)
        raise NotImplementedError

    def _operand(self, tree: Function) -> Batch:
        """A table or a pattern can be an operand, though it cannot be a column of results."""
        return Repeated(tree.value, self.count) if isinstance(tree, Constant) else self.value(tree)

    def _where(self, tree: Function, mask: Mask) -> Batch:
        """The value for the records that `mask` marks. On the others it might raise."""
        picks = np.flatnonzero(mask)
        if len(picks) == self.count:
            return self.value(tree)
        return _View({}, len(picks), (self, picks)).value(tree) if len(picks) else Values([])

    def _first_decisive(self, operands: Sequence[Function], decisive: bool) -> Batch:
        """`and` or `or`: the first operand whose truth is `decisive`, else the last."""
        result = self.value(operands[0])
        for operand in operands[1:]:
            decided = truth(result) if decisive else ~truth(result)
            result = interleaved(decided, result.keep(decided), self._where(operand, ~decided))
        return result

    def _joined_truth(self, operands: Sequence[Function], decisive: bool) -> Mask:
        undecided = self._has_truth(operands[0], not decisive).copy()
        for operand in operands[1:]:
            left = int(np.count_nonzero(undecided))
            if _FEW * left >= self.count:  # cheaper than picking the records out
                with suppress(Exception):  # perhaps on a record that an earlier operand guards
                    undecided &= self._has_truth(operand, not decisive)
                    continue
            if left:
                picks = np.flatnonzero(undecided)
                undecided[picks] = _View({}, left, (self, picks))._has_truth(operand, not decisive)
        return ~undecided if decisive else undecided

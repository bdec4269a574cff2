"""Evaluating a tree a batch at a time.

A tree has no effects, so when anything goes wrong the batch is just redone record by record, which
also finds the record at fault. Where some are expected to raise, `Doubts` has only those redone.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, partial

import numpy as np

from workbench.batch import Batch, Columns, Indices, Numbers, Repeated, Tuples, Values
from workbench.batch.compaction import compact
from workbench.batch.gaps import Sparse
from workbench.batch.layouts import Entries, Mask
from workbench.batch.lazy import Made
from workbench.batch.lists import Lists
from workbench.batch.sizes import footprint
from workbench.expr import operations as ops
from workbench.expr.doubts import Doubts
from workbench.expr.functions import Constant, DictOf, Function, TupleOf, walk
from workbench.expr.kernels import applied, interleaved, truth
from workbench.expr.kernels.failures import among_others, where_it_works
from workbench.expr.kernels.iterators import MOST_ITEMS, items_of, or_keys
from workbench.expr.kernels.lists import Flattened, as_lists, flattened, listed
from workbench.expr.kernels.operands import as_columns, holds_scalars
from workbench.expr.kernels.searching import extracted, matching, search_of
from workbench.expr.kernels.spreading import has_mutable
from workbench.expr.loops import is_lazy
from workbench.expr.tree import (
    After,
    And,
    Call,
    If,
    ListOf,
    Loop,
    Or,
    Tentative,
    Try,
    is_cheap,
    is_condition,
    is_lookup,
)

LEAST_RECORDS = 256
"""Below this many, a loop is as quick."""

_FEW_ITEMS = 12
"""With more for each record, a search that Python may stop early is not worth finishing."""

_LONGEST_DISPLAY = 12
"""A longer `[a, b, ...]` is quicker to build record by record."""

_MOST_BYTES = 256 << 20
_FEW_COPIES = 32
"""Of a list, one for each turn of a loop, as `items[i]` needs."""

_BOUNDED = (operator.add, operator.sub, operator.truediv, getattr, len)
"""What is quick whatever its operands are."""

_FEW = 4
"""Even a cheap operand that under one record in so many needs is computed for those alone."""


def on_columns(
    tree: Function, inputs: Mapping[int, Batch], count: int, doubts: Doubts | None = None
) -> Batch | None:
    """The tree's value for `count` records, or `None` where a loop must find it.

    `inputs` holds the value of each leaf, by its `id`.
    """
    try:
        return _View(inputs, count, doubts).value(tree)
    except MemoryError:
        raise
    except Exception:
        return None


def unrolled(
    tree: Function, inputs: Mapping[int, Batch], count: int, doubts: Doubts | None = None
) -> Flattened | None:
    """All that a loop gives, from one turn with a column of all the items."""
    try:
        view = _View(inputs, count, doubts)
        tree = view.after_assignments(tree)
        if isinstance(tree, Call) and tree.operation in ops.ITERATING:
            return flattened(view.iterated(tree))
        return view.turns(tree) if isinstance(tree, Loop) else None
    except MemoryError:
        raise
    except Exception:
        return None


def _totals(sizes: Callable[[], Indices], counts: Mask | Indices) -> Indices:
    """For each record, the sum of its turns' counts."""
    return Lists.of_sizes(Numbers(counts), sizes()).totals(counts)


def _owners(sizes: Callable[[], Indices], turns: Indices) -> Indices:
    return np.searchsorted(sizes().cumsum(), turns, side="right")


def holds_dicts(batch: Batch) -> bool:
    return isinstance(as_columns(batch), Columns | Sparse) or Values.of(batch).all_of_type(dict)


def merged(left: Batch, right: Batch) -> Batch:
    """`left | right` for each pair of dicts."""
    if isinstance(right, Columns) and (columns := Sparse.columns_of(as_columns(left))) is not None:
        replaced = map(columns.get, right.columns)
        # A key that only some have keeps its place in those, and goes last in the others.
        if all(one.present.all() for one in replaced if isinstance(one, Entries)):
            return Sparse.of(columns | right.columns, len(left))
    return Values(list(map(dict.__or__, left.rows(), right.rows())))


def _can_change(values: Batch) -> bool:
    return not holds_scalars(values) and (isinstance(values, Made) or has_mutable(values))


class _View:
    """All the records of a batch, or those of another view that a condition leaves."""

    def __init__(
        self,
        known: Mapping[int, Batch],
        count: int,
        doubts: Doubts | None,
        within: tuple[_View, Indices] | None = None,
    ) -> None:
        self.known, self.count, self.doubts, self.within = dict(known), count, doubts, within
        self.listed: dict[int, Batch] = {}
        self.matched: dict[int, Mask | None] = {}

    def value(self, tree: Function) -> Batch:
        if id(tree) not in self.known:
            if self.within and self.within[0].has_at_hand(tree):
                self.known[id(tree)] = self.within[0].value(tree).take(self.within[1])
            else:
                self.known[id(tree)] = self._computed(tree)
        return self.known[id(tree)]

    def truth(self, tree: Function) -> Mask:
        """Whether the value is true, which may be found without the value."""
        if isinstance(tree := self.after_assignments(tree), And | Or):
            return self._joined_truth(tree.operands, isinstance(tree, Or))
        if isinstance(tree, Call) and search_of(tree.operation) and id(tree) not in self.known:
            if id(tree) not in self.matched:
                self.matched[id(tree)] = matching(tree.operation, self._searched(tree))
            if (found := self.matched[id(tree)]) is not None:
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
        while isinstance(tree, After | Try):
            *assignments, tree = tree.operands if isinstance(tree, After) else tree.operands[:1]
            for assignment in assignments:
                is_search = isinstance(assignment, Call) and search_of(assignment.operation)
                (self.truth if is_search else self.value)(assignment)  # only to see if it raises
        return tree

    def iterated(self, tree: Function) -> Batch:
        """As an operand; but for an iterator or a view that is made on the spot, its list."""
        if not isinstance(tree, Call) or tree.operation not in ops.ITERATING:
            return self._operand(tree)
        if tree.operation is reversed and any(map(is_lazy, tree.operands)):
            raise TypeError("an iterator cannot be reversed")
        if id(tree) not in self.listed:
            operand = self.iterated if tree.operation in ops.ITERATORS else self._operand
            self.listed[id(tree)] = items_of(tree, list(map(operand, tree.operands)))
        return self.listed[id(tree)]

    def turns(self, loop: Loop) -> Flattened | None:
        """All that the loops give. One over `None` gives nothing, if it is lenient."""
        over, given, *tests = loop.operands
        most = _FEW_ITEMS * self.count if loop.until else MOST_ITEMS
        if not (flat := self._items(over, loop.lenient, most)):
            return None
        items, sizes = flat
        if not len(items) or (loop.until and len(items) > most):
            return None if len(items) else flat
        doubts = self.doubts and self.doubts.through(partial(_owners, sizes))
        known = {id(loop.variable): items, **self._for_each_turn(loop, flat)}
        view = _View(known, len(items), doubts)
        for test in tests:
            if not (kept := view.truth(test)).all():
                view, sizes = view.narrowed(kept), partial(_totals, sizes, kept)
            if not view.count:
                return Flattened(Values([]), sizes)
        if not loop.is_flat:
            return Flattened(view.value(given), sizes)
        if isinstance(given, Loop):
            inner = view.turns(given)
        else:
            inner = flattened(view.value(given), MOST_ITEMS)
        return inner and Flattened(inner.records, lambda: _totals(sizes, inner.sizes()))

    def _items(self, over: Function, lenient: bool, most: int) -> Flattened | None:
        over = self.after_assignments(over)
        is_new = not lenient and not self.has_at_hand(over)  # a lenient loop asks for it again
        if is_new and isinstance(over, Loop) and over.is_list and not over.lenient:
            return self.turns(over)  # whose sizes may never be needed
        lists = or_keys(self.iterated(over))
        return flattened(lists, most) if lenient or lists.missing() is None else None

    def _for_each_turn(self, loop: Loop, flat: Flattened) -> dict[int, Batch]:
        """What the turns take from their record, computed once for it."""
        if not (parts := {id(part): part for part in loop.shared_parts()}):
            return {}
        sizes = flat.sizes()
        view = self.narrowed(sizes > 0)
        owners, shared = np.arange(view.count).repeat(sizes[sizes > 0]), {}
        is_long = sizes @ sizes > _FEW_COPIES * len(owners)
        for key, part in parts.items():
            if isinstance(value := view.value(part), Values):
                value = Values(value.rows(), value.kind)  # lest a lazy one be made for each turn
            elif footprint(value) * sizes.max() > _MOST_BYTES or (is_long and as_lists(value)):
                raise NotImplementedError("each turn would hold a copy")
            if not is_lookup(part) and has_mutable(value):
                raise NotImplementedError("each turn must make its own")
            shared[key] = value.take(owners)
        return shared

    def narrowed(self, mask: Mask) -> _View:
        picks = np.flatnonzero(mask)
        doubts = self.doubts and self.doubts.through(picks.take)
        return self if len(picks) == self.count else _View({}, len(picks), doubts, (self, picks))

    def _applied(self, call: Call, operands: Sequence[Batch]) -> Batch:
        if self.doubts is None:
            return applied(call, operands)
        # Python stopped at what raised, which may be what keeps a record from `"*" * n`.
        is_bounded = (
            is_condition(call) or ops.reads_item(call.operation) or call.operation in _BOUNDED
        )
        if not is_bounded and (marked := self.doubts.marked(self.count)) is not None:
            return self.doubts.filled(among_others(marked, call, operands))
        return self.doubts.filled(where_it_works(call, operands))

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
            case Call(operands=(Call() as items,)) if (
                tree.operation is list and items.operation in ops.ITERATING
            ):
                return self.iterated(items)
            case Call() if found := self._group(tree):
                return found
            case Call(operands=(ListOf(operands=items), index)) if (
                tree.operation is operator.getitem and all(type(one) is Constant for one in items)
            ):
                table = Repeated([one(None) for one in items], self.count)
                return self._applied(tree, [table, self._operand(index)])
            case Call(operands=(whole,), operation=ops.Unpack()) if type(whole) is not Constant:
                if type(held := self.value(whole)) is Values:
                    self.known[id(whole)] = Tuples.transposed(held)  # once, for all the names
                return self._applied(tree, [self.value(whole)])
            case Call(operands=operands):
                return self._applied(tree, [self._operand(one) for one in operands])
            case And() | Or() if is_condition(tree):
                return Numbers(self.truth(tree))
            case And(operands=operands) | Or(operands=operands):
                return self._first_decisive(operands, isinstance(tree, Or))
            case If(operands=(test, then, otherwise)):
                return self._either(self.truth(test), then, otherwise)
            case Tentative(operands=(test,)):
                return Numbers(self.truth(test))
            case After() | Try():
                return self.value(self.after_assignments(tree))
            case ListOf(operands=operands) if len(operands) <= _LONGEST_DISPLAY:
                return listed(self._members(operands), self.count)
            case Loop(is_list=True) if flat := self.turns(tree):
                made = Lists.of_sizes(flat.records, flat.sizes())
                if not tree.lenient or (gaps := self.iterated(tree.operands[0]).missing()) is None:
                    return made
                return interleaved(gaps, Repeated(None, int(gaps.sum())), made.keep(~gaps))
            case TupleOf(parts=parts) if parts:
                return Tuples(*self._members(parts))
            case DictOf(computed=computed, base=base):
                members = self._members(list(computed.values()))
                added = Columns(dict(zip(computed, members, strict=True)), self.count)
                if base is None:
                    return added
                if holds_dicts(kept := self.value(base)):  # the copy of a Counter is one too
                    return merged(kept, added)
        raise NotImplementedError

    def _members(self, parts: Sequence[Function]) -> list[Batch]:
        """Of a new container. Equal calls are one node, but each must make its own list or dict."""
        values = list(map(self.value, parts))
        users: dict[Function, list[Batch]] = {}
        for part, value in zip(parts, values, strict=True):
            for call in (one for one in walk(part) if type(one) is Call and not is_lookup(one)):
                users.setdefault(call, []).append(value)
        can_change = cache(_can_change)
        if any(len(own) > 1 and sum(map(can_change, own)) > 1 for own in users.values()):
            raise NotImplementedError
        return values

    def _group(self, call: Call) -> Batch | None:
        """`re.search(pattern, text).group(1)` and the like, without the matches."""
        search, *rest = call.operands
        if not isinstance(search, Call) or not search_of(search.operation):
            return None
        if (
            call.operation not in (ops.Method("group"), operator.getitem)
            or id(search) in self.known
        ):
            return None
        match rest:
            case [Constant(value=int(group))]:
                pass
            case []:
                group = 0
            case _:
                return None
        found = extracted(search.operation, self._searched(search), group)
        return found if found and (call.lenient or found.missing() is None) else None

    def _searched(self, search: Call) -> list[Batch]:
        """Its operands, with the texts in an array."""
        pattern, texts, *options = map(self._operand, search.operands)
        if (texts := compact(texts)).missing() is not None and not search.lenient:
            raise TypeError("None cannot be searched")
        return [pattern, texts, *options]

    def _operand(self, tree: Function) -> Batch:
        """A table or a pattern can be an operand, though it cannot be a column of results."""
        return Repeated(tree.value, self.count) if isinstance(tree, Constant) else self.value(tree)

    def _either(self, mask: Mask, then: Function, otherwise: Function) -> Batch:
        if self.doubts is None:
            return interleaved(mask, self._where(then, mask), self._where(otherwise, ~mask))
        found = []
        for way, own in ((then, mask), (otherwise, ~mask)):
            with suppress(Exception):  # which leaves all of that way's records to the definition
                found.append(Entries(own, self._where(way, own)))
        if len(found) == 2:
            return interleaved(mask, found[0].values, found[1].values)
        (worked,) = found
        return self.doubts.filled(worked)

    def _where(self, tree: Function, mask: Mask) -> Batch:
        """The value for the records that `mask` marks. On the others it might raise."""
        view = self.narrowed(mask)
        return view.value(tree) if view.count else Values([])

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
            if _FEW * left >= self.count and is_cheap(operand):  # cheaper than picking them out
                (strict := copy(self)).doubts = None
                with suppress(Exception):  # perhaps on a record that an earlier operand guards
                    undecided &= strict._has_truth(operand, not decisive)
                    continue
            if left:
                view = self.narrowed(undecided)
                undecided[np.flatnonzero(undecided)] = view._has_truth(operand, not decisive)
        return ~undecided if decisive else undecided

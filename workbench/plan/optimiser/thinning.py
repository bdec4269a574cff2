"""Letting the filtered side of a join thin the other, before that is joined or grouped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from workbench.core.calls import Call
from workbench.expr import functions as f
from workbench.expr import operations as ops
from workbench.expr.inference import type_at
from workbench.plan import nodes as n
from workbench.plan.cardinality import must_be_unique
from workbench.plan.optimiser.lineage import field_of, group_keys, key_parts
from workbench.plan.optimiser.passages import MOST_STEPS, Passage, Passages, with_inputs
from workbench.plan.schema import parts_of
from workbench.plan.strategies import Estimates, KeyFilter, builds_left

WORTHWHILE = 16 << 20
"""A side whose sources are smaller than this is not thinned."""

_GROUPING_COST = 8
_NUMERIC_FOLDS = ("sum", "mean", "min", "max", "count_distinct")

Keys = Mapping[str, f.Function]
"""For fields of the records to thin, the part of the other side's key that each must equal."""


class Thinned(NamedTuple):
    side: int
    node: n.Node
    places: list[tuple[Call, ...]]
    """For each key filter in it, the steps after it, the last first."""
    saving: float


def thinned_inputs(join: n.Join, guesses: Estimates, known: Passages) -> Thinned | None:
    """One of a join's inputs, less records that it would drop, if that is likely to save work."""
    ways = [way for side in (0, 1) if (way := _thinned_side(join, side, guesses, known))]
    return max(ways, key=lambda way: way.saving, default=None)


def _thinned_side(join: n.Join, side: int, guesses: Estimates, known: Passages) -> Thinned | None:
    node, other = join.inputs[side], join.inputs[1 - side]
    if guesses[other].kept > 1 / 2 or guesses[node].whole < WORTHWHILE:
        return None
    kept_by = ("outer", "right") if side else ("outer", "left", "anti")
    if join.how in kept_by or must_be_unique(join.validate, left=not side):
        return None
    keys, kind = (key_parts(join.left_key), key_parts(join.right_key)), known.safety.kind
    # Keys of two kinds are for the join to refuse, and a time may or may not have a zone.
    pairs = {
        name: theirs
        for ours, theirs in zip(keys[side], keys[1 - side], strict=False)
        if (name := field_of(ours)) is not None
        and kind(ours, node) is kind(theirs, other) is not datetime
    }
    if len(pairs) < len(keys[side]) or not known.has_sound_keys(join):
        return None
    search = _Search(join.call, other, guesses, known)
    thinned = search.thinned(node, pairs, (), 0)
    return None if thinned is node else Thinned(side, thinned, search.places, search.saving)


@dataclass
class _Search:
    """Follows a key back through the steps that made its records, to the best place to test it."""

    call: Call
    other: n.Node
    guesses: Estimates
    known: Passages
    places: list[tuple[Call, ...]] = field(default_factory=list)
    saving: float = 0

    def thinned(
        self, node: n.Node, keys: Keys, passed: tuple[Call, ...], cost: int | None
    ) -> n.Node:
        """`cost` is that of the steps after `node` for each of its records, in look-ups.

        It is `None` for records that stream into a join which drops most of them anyway.
        """
        if earlier := self._earlier(node, keys, passed, cost):
            return earlier
        # The other side must be stored and indexed, which pays only if it is the smaller.
        if not cost or self.guesses[self.other].size > self.guesses[node].whole:
            return node
        self.places.append(passed)
        self.saving += cost * self.guesses[node].size
        ours, theirs = [f.Field(name, known=True) for name in keys], list(keys.values())
        return KeyFilter(node, self.other, _key(ours), _key(theirs), "semi", None, call=self.call)

    def _earlier(
        self, node: n.Node, keys: Keys, passed: tuple[Call, ...], cost: int | None
    ) -> n.Node | None:
        """`node` with key filters somewhere before it, if any would pay."""
        if len(passed := (*passed, node.call)) > MOST_STEPS:
            return None
        if isinstance(node, n.Filter):  # a key filter is no cheaper, so it never comes just before
            below = self.known.can_pass(node) and self._earlier(node.input, keys, passed, cost)
            return with_inputs(node, {0: below}) if below else None
        if (names := group_keys(node)) and self._can_pass_groups(node):
            (groups,) = node.inputs
            below = self._in_input(groups, 0, names, keys, passed, (cost or 0) + _GROUPING_COST)
            return None if below is groups else with_inputs(node, {0: below})
        changed = node
        for side, passage in enumerate(self.known.of(node)):
            there = self._cost_before(node, side, cost)
            changed = self._in_input(changed, side, passage, keys, passed, there)
        return None if changed is node else changed

    def _in_input(
        self,
        node: n.Node,
        side: int,
        passage: Passage,
        keys: Keys,
        passed: tuple[Call, ...],
        cost: int | None,
    ) -> n.Node:
        source = node.inputs[side]
        inner = {passage[name]: key for name, key in keys.items() if name in passage}
        new = self.thinned(source, inner, passed, cost) if inner else source
        return node if new is source else with_inputs(node, {side: new})

    def _cost_before(self, node: n.Node, side: int, cost: int | None) -> int | None:
        if type(node) is not n.Join:
            return cost
        if side != builds_left(node, self.guesses):  # the table
            return (cost or 0) + 1
        drops_most = self.guesses[node].kept < self.guesses[node.inputs[side]].kept / 4
        return None if cost is None or drops_most else cost + 1

    def _can_pass_groups(self, node: n.Node) -> bool:
        """Whether the aggregate before `node` may be spared whole groups, since it cannot raise."""
        (groups,) = node.inputs
        assert isinstance(groups, n.Aggregate) and groups.key
        source, safety = groups.input, self.known.safety
        if any(map(self.known.is_fixed, (node, groups))):
            return False
        if groups.partitioner or safety.can_fail(groups.value, source):
            return False
        if any(safety.kind(part, source) not in ops.SCALARS for part in key_parts(groups.key)):
            return False
        folds = parts_of(groups.aggregator, partial(type_at, groups.value, safety.types(source)))
        return folds is not None and all(
            (name := fold.call.name if fold.call else None) == "count"
            or (name in _NUMERIC_FOLDS and values(()).kind in (int, float, Decimal))
            for fold, values in folds.values()
        )


def _key(parts: Sequence[f.Function]) -> f.Function:
    return f.TupleOf(tuple(parts)) if len(parts) > 1 else parts[0]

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
from workbench.plan.lineage import field_of, group_keys, key_parts
from workbench.plan.passages import MOST_STEPS, Passages, with_inputs
from workbench.plan.schema import parts_of
from workbench.plan.strategies import Estimate, KeyFilter, estimates

WORTHWHILE = 16 << 20
"""A side whose sources are smaller than this is not thinned."""

_NUMERIC_FOLDS = ("sum", "mean", "min", "max", "count_distinct")

Keys = Mapping[str, f.Function]
"""For fields of the records to thin, the part of the other side's key that each must equal."""


class Thinned(NamedTuple):
    side: int
    node: n.Node
    places: list[tuple[Call, ...]]
    """For each key filter in it, the steps after it, the last first."""


def thinned_inputs(join: n.Join, known: Passages) -> Thinned | None:
    """One of a join's inputs, less records that it would drop, if that is likely to save work."""
    if not known.has_sound_keys(join):
        return None
    guesses, keys = estimates(join), (key_parts(join.left_key), key_parts(join.right_key))
    kind = known.safety.kind
    for side in sorted((0, 1), key=lambda side: guesses[join.inputs[1 - side]].kept):
        node, other = join.inputs[side], join.inputs[1 - side]
        kept_by = ("outer", "right") if side else ("outer", "left", "anti")
        if join.how in kept_by or must_be_unique(join.validate, left=not side):
            continue
        if guesses[other].kept > 1 / 2 or guesses[node].whole < WORTHWHILE:
            continue
        # Keys of two kinds are for the join to refuse, and a time may or may not have a zone.
        pairs = {
            name: theirs
            for ours, theirs in zip(keys[side], keys[1 - side], strict=False)
            if (name := field_of(ours)) is not None
            and kind(ours, node) is kind(theirs, other) is not datetime
        }
        search = _Search(join.call, other, guesses, known)
        if pairs and (thinned := search.thinned(node, pairs, (), False)) is not node:
            return Thinned(side, thinned, search.places)
    return None


@dataclass
class _Search:
    """Follows a key back through the steps that made its records, to the best place to test it."""

    call: Call
    other: n.Node
    guesses: Mapping[n.Node, Estimate]
    known: Passages
    places: list[tuple[Call, ...]] = field(default_factory=list)

    def thinned(self, node: n.Node, keys: Keys, passed: tuple[Call, ...], saves: bool) -> n.Node:
        """`saves` is whether a join or an aggregate comes after `node`, and so would do less."""
        if len(passed) < MOST_STEPS and (earlier := self._earlier(node, keys, passed, saves)):
            return earlier
        # The other side must be stored and indexed, which pays only if it is the smaller.
        if not saves or self.guesses[self.other].size > self.guesses[node].whole:
            return node
        self.places.append(passed)
        ours, theirs = [f.Field(name, known=True) for name in keys], list(keys.values())
        return KeyFilter(node, self.other, _key(ours), _key(theirs), "semi", None, call=self.call)

    def _earlier(
        self, node: n.Node, keys: Keys, passed: tuple[Call, ...], saves: bool
    ) -> n.Node | None:
        passed = (*passed, node.call)
        if (names := group_keys(node)) and self._can_pass_groups(node):
            (groups,) = node.inputs
            inner = {names[name]: key for name, key in keys.items() if name in names}
            source = groups.inputs[0]
            new = self.thinned(source, inner, passed, True) if inner else source
            return None if new is source else with_inputs(node, {0: with_inputs(groups, {0: new})})
        if isinstance(node, n.Filter):  # a key filter is no cheaper, so it stays after this one
            if len(passed) > MOST_STEPS or not self.known.can_pass(node):
                return None
            below = self._earlier(node.input, keys, passed, saves)
            return below and with_inputs(node, {0: below})
        inputs: dict[int, n.Node] = {}
        for side, passage in enumerate(self.known.of(node)):
            source, is_join = node.inputs[side], isinstance(node, n.Join)
            inner = {passage[name]: key for name, key in keys.items() if name in passage}
            if inner and not (is_join and self._thins_already(node, side)):
                new = self.thinned(source, inner, passed, saves or type(node) is n.Join)
                inputs |= {side: new} if new is not source else {}
        return with_inputs(node, inputs) if inputs else None

    def _thins_already(self, join: n.Node, side: int) -> bool:
        """Whether this is the larger side of a join that drops most of it anyway."""
        own, other = self.guesses[join.inputs[side]], self.guesses[join.inputs[1 - side]]
        return self.guesses[join].kept < own.kept / 4 and other.size < own.size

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

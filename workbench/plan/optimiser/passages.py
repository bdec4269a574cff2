"""Which steps a filter may be moved before, with no change to any answer or error."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeAlias

from workbench.expr import operations as ops
from workbench.plan import nodes as n
from workbench.plan.cardinality import must_be_unique
from workbench.plan.optimiser.lineage import copied_fields, joined_fields, key_parts
from workbench.plan.optimiser.safety import Safety

Passage: TypeAlias = Mapping[str, str]
"""The fields by which a node's records may be dropped from one input, each with its name there."""

MOST_STEPS = 32
"""How far a filter moves, which bounds the time and the stack that planning takes."""


class Passages:
    def __init__(self, ends: Sequence[n.Node], safety: Safety) -> None:
        self.safety, plan = safety, n.upstream(*ends)
        uses = Counter([*ends, *(source for node in plan for source in node.inputs)])
        self.shared = {node for node, count in uses.items() if count > 1}
        """These must give all their records, since another step needs them."""
        kept = [node for node in plan if isinstance(node, n.Cache | n.Iterate)]
        reused = [one for node in kept if isinstance(node, n.Iterate) for one in node.reuses]
        self.frozen = set(n.upstream(*kept, *reused))
        """These must stay the same objects, by which caches and loops find them again."""

    def is_fixed(self, node: n.Node) -> bool:
        return node in self.shared or node in self.frozen

    def is_safe(self, node: n.Node) -> bool:
        """Whether it is a filter or a map of a few plain operations, which cannot raise."""
        if not isinstance(node, n.Filter | n.Map) or node.trap:
            return False
        return not self.safety.can_fail(node.function, node.input)

    def can_pass(self, node: n.Node) -> bool:
        return not self.is_fixed(node) and self.is_safe(node)

    def of(self, node: n.Node, depth: int = 0) -> Sequence[Passage]:
        """One for each input, or none at all."""
        if self.is_fixed(node) or depth > MOST_STEPS:
            return ()
        if node.fields is None or (node.inputs and node.inputs[0].fields is None):
            return ()
        match node:
            case n.Filter() if self.can_pass(node):
                beyond = self.of(node.input, depth + 1)  # else passing it would gain nothing
                return [{name: name for passage in beyond for name in passage}]
            case n.Map() if self.can_pass(node):
                return [copied_fields(node.function, node.input.fields or ())]
            case n.Sort(keys=keys):
                # Whether a time has a zone is not part of its type, and the two have no order.
                if all(self.safety.kind(k, node.input) in ops.SCALARS - {datetime} for k in keys):
                    return [{name: name for name in node.fields}]
            case n.Join() if self.has_sound_keys(node):
                # Dropping records from a padded side would make others unmatched, which stay.
                padded = node.how in ("right", "outer"), node.how in ("left", "outer")
                return [
                    {} if padded[side] or must_be_unique(node.validate, not side) else names
                    for side, names in enumerate(joined_fields(node))
                ]
        return ()

    def has_sound_keys(self, join: n.Join) -> bool:
        """Whether no key can make it raise."""
        sides = zip(join.inputs, (join.left_key, join.right_key), strict=True)
        kinds = (self.safety.kind(part, side) for side, key in sides for part in key_parts(key))
        return not join.lookup and not join.partitioner and all(k in ops.SCALARS for k in kinds)


def with_inputs(node: n.Node, inputs: Mapping[int, n.Node]) -> n.Node:
    """`node` with some of its inputs replaced, by position."""
    names = ("left", "right") if isinstance(node, n.Binary) else ("input",)
    changes: dict[str, Any] = {names[side]: source for side, source in inputs.items()}
    return replace(node, **changes) if changes else node

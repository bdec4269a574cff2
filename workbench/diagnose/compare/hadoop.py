"""`map_reduce` with a combiner as one aggregator, so that its laws can be checked like any other's.

What a combiner sends is meant to differ from the values themselves. Only the reducer's records can
be compared.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.expr.functions import VALUE, Function
from workbench.expr.reshaping import items_of
from workbench.plan import nodes
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import Node
from workbench.plan.transform import transform


class CombineThenReduce(Fold):
    """The state is one key's pairs. `add` keeps each, and only `fold` runs the combiner."""

    def __init__(self, combined: Fold, reducer: Function) -> None:
        self.combined, self.finish = combined, reducer

    def zero(self) -> list[Any]:
        return []

    def add(self, state: list[Any], value: Any) -> list[Any]:
        return self.merge(state, [value])

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        left += right
        return left

    def fold(self, values: list[Any]) -> list[Any]:
        return [(values[0][0], value) for value in self.combined.fold(values)] if values else []

    def present(self, state: list[Any]) -> list[Any]:
        values = [value for _, value in state]
        return list(items_of(self.finish((state[0][0], values)))) if state else []

    def formula(self, pieces: list[list[Any]], show: Callable[[Any], str]) -> str:
        key = show(next(pair[0] for piece in pieces for pair in piece))
        lists = [show([value for _, value in piece]) for piece in pieces if piece]
        if len(pieces) > 1:
            lists = [f"combiner({key}, {values})" for values in lists]
        return f"reducer({key}, {' and '.join(lists)})"


def with_combiners_joined(end: Node) -> Node:
    """The same chain, with each Hadoop combiner and its reducer in one node."""

    def joined(_: Node, node: Node) -> Node:
        match node:
            case nodes.FlatMap(input=nodes.Aggregate() as groups) if hasattr(
                groups.aggregator, "combiner"
            ):
                both = CombineThenReduce(groups.aggregator, node.function)
                return replace(node, input=replace(groups, aggregator=both), function=VALUE)
        return node

    return transform(end, joined)

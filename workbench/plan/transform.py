"""Rewriting a plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from workbench.plan.nodes import Node, upstream


def transform(
    end: Node,
    rewrite: Callable[[Node, Node], Node] = lambda old, new: new,
    swaps: Mapping[Node, Node] | None = None,
) -> Node:
    """The plan of `end`, rebuilt from its sources on. Nodes that nothing changes are kept.

    `rewrite(old, new)` gets each node and the same node over its rewritten inputs, and gives the
    node to use. A node in `swaps` is replaced outright, with all that comes before it.
    """
    done = dict(swaps or {})
    for node in upstream(end, stop=done.__contains__):
        if node not in done:
            inputs: dict[str, Any] = {
                name: done[value]
                for name, value in vars(node).items()
                if isinstance(value, Node) and done[value] is not value
            }
            done[node] = rewrite(node, replace(node, **inputs) if inputs else node)
    return done[end]

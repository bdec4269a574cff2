"""A chain with one of its steps changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from workbench.plan.calls import Call
from workbench.plan.nodes import Binary, Node, Unary, upstream


def _chain_call(value: Any) -> Call | None:
    call = getattr(value, "__dict__", {}).get("call")
    return call if isinstance(call, Call) and call.owner != "agg" else None


def calls_of(pipe: Any) -> list[Call]:
    """Every call behind `pipe`, those of joined chains too, each after the ones that it uses."""
    found: dict[Call, None] = {}

    def visit(last: Call) -> None:
        for call in last.chain():
            if call not in found:
                for other in filter(None, map(_chain_call, (*call.args, *call.kwargs.values()))):
                    visit(other)
                found[call] = None

    visit(pipe.call)
    return list(found)


def result_of(pipe: Any, target: Call) -> Any:
    """What `target`, one of the calls behind `pipe`, returned."""
    used = (v for c in calls_of(pipe) for v in (c.receiver, *c.args, *c.kwargs.values()))
    return next((value for value in used if _chain_call(value) is target), pipe)


def with_call(pipe: Any, target: Call, changed: Any) -> Any:
    """`pipe` with `changed` in place of what `target` returned. Later steps are made again."""
    rebuilt: dict[Call | None, Any] = {target: changed}

    def current(value: Any) -> Any:
        return rebuilt.get(_chain_call(value), value)

    for call in calls_of(pipe):
        used = (call.receiver, *call.args, *call.kwargs.values())
        if call is not target and any(_chain_call(value) in rebuilt for value in used):
            kwargs = {name: current(value) for name, value in call.kwargs.items()}
            again = replace(call, args=tuple(map(current, call.args)), kwargs=kwargs)
            rebuilt[call] = again.replay(current(call.receiver))
    return current(pipe)


def with_nodes(end: Node, changes: Mapping[Node, Callable[[Any], Node]]) -> dict[Node, Node]:
    """The new version of each node. A change is given its node with the new inputs in place."""
    new: dict[Node, Node] = {}
    for node in upstream(end):
        fresh = node
        if isinstance(node, Unary) and new[node.input] is not node.input:
            fresh = replace(node, input=new[node.input])
        elif isinstance(node, Binary) and any(new[side] is not side for side in node.inputs):
            fresh = replace(node, left=new[node.left], right=new[node.right])
        new[node] = changes[node](fresh) if node in changes else fresh
    return new

"""A chain for today's files, whose columns may have changed since it was built."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from workbench.core.calls import Call
from workbench.plan.nodes import Node, Read, upstream
from workbench.plan.transform import transform

Chain = TypeVar("Chain")


def is_stale(node: Node) -> bool:
    return isinstance(node, Read) and node.source.fields() != node.fields


def today(chain: Chain) -> Chain:
    """The chain itself, or else what its calls give when they are made again."""
    given: Any = vars(chain).get("_today", chain) if hasattr(chain, "node") else chain
    if hasattr(chain, "node") and any(map(is_stale, upstream(given.node))):
        given = _rebuilt(chain)
    return given  # type: ignore[no-any-return]


def _rebuilt(chain: Any) -> Any:
    """Each link remembers its rebuilt form, so that a `cache()` in it is filled only once."""
    links = [*(call.receiver for call in chain.call.chain()[1:]), chain]
    before = None
    for link in links:
        now = vars(link).get("_today", link)
        call: Call = replace(
            link.call,
            args=tuple(map(today, link.call.args)),
            kwargs={name: today(value) for name, value in link.call.kwargs.items()},
        )
        pairs = zip(
            (*call.args, *call.kwargs.values()),
            (*now.call.args, *now.call.kwargs.values()),
            strict=True,
        )
        if now.call.receiver is not before or any(new is not old for new, old in pairs):
            now = call.replay(before)
        elif before is None:  # not called again, since a relative path may now be another file
            node = transform(now.node, lambda _, new: replace(new) if is_stale(new) else new)
            now = now if node is now.node else type(now)(node)
        if now is not link:
            vars(link)["_today"] = now
        before = now
    return before

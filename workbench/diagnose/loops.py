"""A loop's rounds as ordinary plans, to explain and to trace."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

from workbench.batch import Batch
from workbench.core.calls import Call
from workbench.diagnose.rewriting import with_nodes
from workbench.engine import evaluate, partitions_of
from workbench.engine.options import Options
from workbench.io.memory import Records
from workbench.plan.nodes import Iterate, Node, Read, upstream
from workbench.plan.strategies import estimated_size

UNROLLED_ROUNDS = 3


class _Pending(Records):
    """A node's records, computed only if a loop's own code asks for them."""

    def __init__(self, node: Node) -> None:
        self.node, self.chunked = node, True

    @cached_property
    def chunks(self) -> list[Batch]:  # type: ignore[override]
        return evaluate(self.node, options=Options(measure=True))[0][0].partitions

    def fields(self) -> tuple[str, ...] | None:
        return self.node.fields

    def size(self) -> int:
        return int(estimated_size(self.node))

    def default_partitions(self) -> int:
        return partitions_of(self.node)


def state_of(loop: Iterate, records: Node, done: int = 0) -> Read:
    """What a loop's functions are given after `done` rounds."""
    return Read(_Pending(records), round=done, call=loop.call)


def unrolled(end: Node) -> tuple[Node, dict[Call, int]]:
    """`end` with each loop's first rounds written out, and the round of each step in them."""
    rounds: dict[Call, int] = {}
    loops = (node for node in upstream(end) if isinstance(node, Iterate))
    return with_nodes(end, dict.fromkeys(loops, partial(_unrolled, rounds)))[end], rounds


def unfinished(end: Node) -> list[Iterate]:
    """The loops that have rounds left which are not written out."""
    return [node for node in upstream(end) if isinstance(node, Iterate) and node.times]


def stopped(loop: Iterate) -> Iterate:
    """A loop of no rounds: its input, in an order that no rule promises."""
    return replace(loop, times=0, until=None, must_converge=False, reuses=())


def _unrolled(rounds: dict[Call, int], loop: Iterate) -> Node:
    def unordered(node: Node) -> Node:
        return stopped(replace(loop, input=node))

    last, before = loop.input, state_of(loop, loop.input)
    for done in range(1, min(loop.times, UNROLLED_ROUNDS) + 1):
        end = loop.step(before)
        rounds |= {node.call: done for node in upstream(end) if before in upstream(node)}
        last = _swapped(end, before, unordered(last))
        after = state_of(loop, last, done)
        if done == loop.times or (loop.until and loop.until(before, after)):
            return unordered(last)
        before = after
    left = max(loop.times - UNROLLED_ROUNDS, 0)
    return replace(loop, input=last, times=left, step=partial(_later_round, loop))


def _later_round(loop: Iterate, state: Node) -> Node:
    """A sample's seed depends on the round, so the count goes on from the unrolled ones."""
    assert isinstance(state, Read)
    renumbered = replace(state, round=(state.round or 0) + UNROLLED_ROUNDS)
    return _swapped(loop.step(renumbered), renumbered, state)


def _swapped(end: Node, old: Node, new: Node) -> Node:
    return with_nodes(end, {old: lambda _: new})[end]

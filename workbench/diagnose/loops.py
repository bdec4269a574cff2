"""A loop's rounds as ordinary plans, to explain and to trace."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

from workbench.batch import Batch
from workbench.core.calls import Call
from workbench.diagnose.trace.runs import run_options
from workbench.engine.driver.job import evaluate
from workbench.io.memory import Records
from workbench.plan.nodes import Iterate, Node, Read, upstream
from workbench.plan.stages import partitions_of
from workbench.plan.strategies import estimated_size
from workbench.plan.transform import transform

UNROLLED_ROUNDS = 3


class _Pending(Records):
    """A node's records, computed only if a loop's own code asks for them."""

    def __init__(self, node: Node) -> None:
        self.node, self.chunked = node, True

    @cached_property
    def chunks(self) -> list[Batch]:  # type: ignore[override]
        return evaluate(self.node, options=run_options())[0][0].partitions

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

    def rewrite(_: Node, node: Node) -> Node:
        return _unrolled(rounds, node) if isinstance(node, Iterate) else node

    return transform(end, rewrite), rounds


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
        last = transform(end, swaps={before: unordered(last)})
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
    return transform(loop.step(renumbered), swaps={renumbered: state})

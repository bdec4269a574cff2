"""A plan over part of its input: the one sampler behind check, previews, traces and compare."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from workbench.batch import Batch
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.io.bags import BagSource
from workbench.io.head import Head
from workbench.io.memory import Records
from workbench.plan import nodes as n
from workbench.plan.nodes import Node
from workbench.plan.stages import partition_counts
from workbench.plan.strategies import estimated_size, likely_strategy
from workbench.plan.transform import transform

Chunks = Sequence[list[Any] | Batch]


class _StandIn(Records):
    """Some of a node's records. It reports the size of them all, so joins pick the same sides."""

    def __init__(self, chunks: Chunks, of: Node) -> None:
        super().__init__(chunks)
        self._whole_size = int(estimated_size(of))

    def size(self) -> int:
        return self._whole_size


def stand_in(node: Node, chunks: Chunks) -> n.Read:
    """A source to take the place of `node`, with a partition for each chunk."""
    return n.Read(_StandIn(chunks, node), max(len(chunks), 1), call=node.call)


def first(read: n.Read, count: int) -> Node:
    """The first records of a source. Those of files keep their line numbers."""
    if isinstance(read.source, Records):
        return replace(read, source=read.source.head(count), partitions=2)
    if isinstance(read.source, BagSource):
        return n.Limit(read, count, call=read.call)
    return replace(read, source=Head(read.source, count), partitions=None)


def at_random(read: n.Read, fraction: float, options: Options) -> Node | None:
    """A seeded share of a source, held in memory; `None` if that share has no records."""
    (result,), _ = evaluate(n.Sample(read, fraction, 0, call=read.call), options=options)
    return stand_in(read, result.chunks()) if len(result) else None


class SampledPlan:
    """The plan of `end`, with each node that `part_of` answers for replaced by that answer.

    Later shuffles keep the reducers and join strategies that they have on the whole input, unless
    `max_partitions` asks for fewer. `max_rounds` cuts loops short, and samples their rounds too.
    `new_inputs` replaces an input for one of its users alone. `within` is the whole chain, if `end`
    is only part of it. `adjust(old, new)` has the last word on each node that is not replaced.
    """

    def __init__(
        self,
        end: Node,
        part_of: Callable[[Node], Node | None],
        *,
        max_partitions: int | None = None,
        max_rounds: int | None = None,
        new_inputs: Mapping[Node, Mapping[str, Any]] | None = None,
        within: Node | None = None,
        adjust: Callable[[Node, Node], Node] = lambda old, new: new,
    ) -> None:
        self._new_inputs, self._within = new_inputs or {}, within
        self._partitions: dict[Node, int] = {}
        self._part_of, self._adjust = part_of, adjust
        self._max_partitions, self._max_rounds = max_partitions, max_rounds
        self.originals: dict[Node, Node] = {}
        """The original of each node in the sampled plan."""
        self.partial: set[Node] = set()
        """The original nodes that now give only some of their records."""
        self.altered: set[Node] = set()
        """Those that may now give records which a full run would not, such as a lower count."""
        self.end = self._sampled(end, {})

    def _sampled(self, end: Node, fixed: Mapping[Node, Node]) -> Node:
        parts = dict(fixed)

        def is_replaced(node: Node) -> bool:
            if node not in parts and (part := self._part_of(node)) is not None:
                parts[node] = part
            return node in parts

        n.upstream(end, stop=is_replaced)
        self.partial.update(parts)
        self.originals |= {part: node for node, part in parts.items()}
        if parts or self._new_inputs or self._max_rounds:
            self._partitions |= partition_counts(self._within or end)
        return transform(end, self._rewritten, parts)

    def _rewritten(self, old: Node, new: Node) -> Node:
        if isinstance(new, n.Iterate) and self._max_rounds is not None:
            self.partial.add(old)
            self.altered.add(old)
            step, times = partial(self._round, new), min(self._max_rounds, new.times)
            new = replace(new, step=step, times=times, until=None, must_converge=False)
        elif old in self._new_inputs or not self.partial.isdisjoint(old.inputs):
            new = replace(new, **self._new_inputs.get(old, {}))
            self.partial.add(old)
            if not self.altered.isdisjoint(old.inputs) or not _gives_a_subset(old):
                self.altered.add(old)
            new = self._resized(old, new)
        new = self._adjust(old, new)
        self.originals.setdefault(new, old)
        return new

    def _resized(self, old: Node, new: Node) -> Node:
        if isinstance(new, n.Cache):
            return new.input  # a sample is not worth keeping
        if not isinstance(new, n.Aggregate | n.Join | n.Sort | n.Repartition):
            return new
        if isinstance(new, n.Aggregate) and new.key is None:
            return new
        # A partitioner of the user's may rely on the number of reducers.
        if self._max_partitions and not getattr(new, "partitioner", None):
            return replace(new, partitions=min(self._max_partitions, self._partitions[old]))
        if isinstance(new, n.Join) and likely_strategy(cast(n.Join, old)) == "broadcast":
            return replace(new, strategy="broadcast")
        return replace(new, partitions=self._partitions[old])

    def _round(self, loop: n.Iterate, state: Node) -> Node:
        self.altered.add(state)
        return self._sampled(loop.step(state), {state: state})


def _gives_a_subset(node: Node) -> bool:
    """Whether part of the node's input gives part of its true output, and nothing else."""
    match node:
        case n.MapPartitions() | n.Aggregate() | n.Window():
            return False
        case n.Join():
            return node.how in ("inner", "semi")
        case n.Limit() | n.Sample():
            plan = n.upstream(node.input)
            return all(isinstance(one, n.Read | n.PerRecord | n.Typed | n.Cache) for one in plan)
    return True


def own_input(node: Node) -> Node:
    """The input from the chain that a step was called on. An as-of join takes the other first."""
    source = node.call.chain()[0]
    own = (one for one in node.inputs if any(part.call is source for part in n.upstream(one)))
    return next(own, node.inputs[0])

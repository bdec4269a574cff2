"""The changes that would lower a skewed shuffle's largest load, and by how much."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Literal

from workbench.core.arguments import MAX_PARTITIONS
from workbench.core.wording import counted, percent, show
from workbench.diagnose.rewriting import results_of, with_change
from workbench.diagnose.skew import causes, loads, stages
from workbench.diagnose.skew.causes import Finding, Skew
from workbench.diagnose.skew.loads import KeyWeights
from workbench.engine.measurements import Measurements, ShuffleLog
from workbench.engine.tasks.join import is_hot
from workbench.partitioners import Balanced, Hash
from workbench.plan.nodes import Aggregate, Iterate, Join, Node, Strategy, upstream
from workbench.plan.stages import describe, grouping_call
from workbench.plan.strategies import BROADCAST_LIMIT, builds_left

WORTHWHILE = 0.85
"""A remedy must bring the largest load down to this share: less could be lost in the error."""
MULTIPLYING = (
    "Every left record of a key is paired with every right one. If that is not meant, "
    "join on more fields, or use distinct or aggregate on one side first."
)


@dataclass(frozen=True, repr=False)
class Remedy:
    """One change to a chain that keeps its answer. `pipe` has it applied."""

    kind: Literal["combine", "reducers", "balanced", "broadcast", "skew join", "split"]
    title: str
    change: str
    """The code to add, such as `partitions=8`."""
    why: str
    shuffle: int
    """The shuffle that it helps, as an index into `Run.shuffles`."""
    current_load: int
    predicted_load: int
    """The most records that one task would receive: a reducer's, a broadcast, or a new chunk."""
    build: Callable[[], Any]
    measure: Callable[[Measurements], int]

    @cached_property
    def pipe(self) -> Any:
        return self.build()

    def load_in(self, run: Any) -> int:
        """The load that was predicted, as a run of `pipe` measured it."""
        return self.measure(run.measurements)

    @property
    def sentence(self) -> str:
        return (
            f"{self.why} The largest load would fall from {counted(self.current_load, 'record')} "
            f"to about {self.predicted_load:,}."
        )

    def __repr__(self) -> str:
        return f"{self.title} ({self.change}). {self.sentence}"


class Adviser:
    """Works out the remedies for one shuffle from its measurements, without running anything."""

    def __init__(self, pipe: Any, measurements: Measurements, index: int, found: Skew) -> None:
        self.pipe, self.measurements, self.index, self.found = pipe, measurements, index, found
        self.log: ShuffleLog = measurements.shuffles[index]
        self.call = grouping_call(self.log.node.call)
        self.reducers = len(self.log.reducers)
        self.largest = max(loads.reducer_loads(self.log), default=0)
        self.weights = KeyWeights.of(self.log, attrgetter("records_sent"), int(self.log.sent.sum()))
        self.partitioner = getattr(self.log.node, "partitioner", None) or Hash()

    def remedies(self) -> list[Remedy]:
        return self._helpful if self._can_change(self.log.node) else []

    def _can_change(self, node: Node) -> bool:
        """Whether a step is within reach. A chain that a loop's function names is not."""
        loops = (one for one in upstream(self.pipe.node) if isinstance(one, Iterate))
        named = upstream(*(chain for loop in loops for chain in loop.reuses))
        if stages.in_a_round(node):
            return not stages.is_state(node)
        return node.call in results_of(self.pipe) and node not in named

    @cached_property
    def _helpful(self) -> list[Remedy]:
        offers: list[Remedy] = []
        for finding in self.found.findings:
            if finding.cause == causes.UNEVEN_CHUNKS:
                offers += self._split(finding)
            elif finding.cause != causes.COSTLY_RECORDS and not finding.at_mappers:
                offers += [*self._combine(), *self._joins()]
                if finding.cause != causes.JOIN_MULTIPLIES:
                    offers += [*self._balance(), *self._recount()]
        helpful = (o for o in offers if o.predicted_load <= WORTHWHILE * o.current_load)
        return sorted(helpful, key=lambda offer: offer.predicted_load / offer.current_load)

    def _offer(
        self, kind: Any, title: str, why: str, predicted: float, **changes: Any
    ) -> Iterator[Remedy]:
        if changes.keys() <= inspect.signature(self.call.function).parameters.keys():
            code = ", ".join(f"{name}={_code(value)}" for name, value in changes.items())
            yield Remedy(
                kind,
                title,
                code,
                why,
                self.index,
                self.largest,
                round(predicted),
                partial(with_change, self.pipe, self.call, **changes),
                self._measure(kind),
            )

    def _combine(self) -> Iterator[Remedy]:
        node = self.log.node
        if not isinstance(node, Aggregate) or node.combine or not node.aggregator.combines:
            return
        combined = [reducer.records_if_combined for reducer in self.log.reducers]
        predicted: float = max(combined)
        if self.partitioner.needs_loads:  # it would be fitted anew, to the combined loads
            weights = KeyWeights.of(self.log, attrgetter("mappers"), sum(combined))
            predicted = weights.largest_load(self.partitioner, self.reducers)
        why = "Each mapper would merge a key's records into one before sending them."
        if not hasattr(node.aggregator, "commutative"):
            why += " Your function must be associative, which compare() checks."
        yield from self._offer("combine", "Turn the combiner on", why, predicted, combine=True)

    def _balance(self) -> Iterator[Remedy]:
        if not isinstance(self.partitioner, Balanced):
            why = "The heaviest keys would be dealt out first, each to the emptiest reducer."
            predicted = self.weights.largest_load(Balanced(), self.reducers)
            title = "Use a balanced partitioner"
            changes: dict[str, Any] = {"partitioner": Balanced()}
            if getattr(self.partitioner, "bounds", None):  # they set the number of reducers too
                changes["partitions"] = self.reducers
            yield from self._offer("balanced", title, why, predicted, **changes)

    def _recount(self) -> Iterator[Remedy]:
        # Where other partitioners would send the unlisted keys cannot be known.
        if self.log.kind == "sort" or not isinstance(self.partitioner, Hash | Balanced):
            return
        now = self.reducers
        counts = {*range(max(2, now - 4), now + 9), now * 3 // 2, now * 2, now * 3, now * 4}
        predicted = {
            count: self.weights.largest_load(self.partitioner, count)
            for count in sorted(counts - {now})
            if count <= min(MAX_PARTITIONS, now * 4)
        }
        enough = max(
            min(predicted.values()), min(min(predicted.values()) * 1.15, WORTHWHILE * self.largest)
        )
        count = next(count for count, load in predicted.items() if load <= enough)
        why = f"With {count:,} reducers in place of {now:,}, the heaviest keys would share less."
        title = f"Use {count:,} reducers"
        yield from self._offer("reducers", title, why, predicted[count], partitions=count)

    def _joins(self) -> Iterator[Remedy]:
        join = stages.join_log(self.log.node, self.measurements)
        if join is None:
            return
        dealt, copied = self._sides("broadcast")
        sent_bytes = sum(reducer.bytes for reducer in self.log.reducers)
        # As Python objects, records take several times their size in a shuffle.
        fits = 4 * sent_bytes * sum(copied) <= BROADCAST_LIMIT * (sum(dealt) + sum(copied))
        if fits and sum(copied) * (len(dealt) - 1) < sum(dealt):
            why = "Each mapper of the larger side would get a copy, and nothing be shuffled."
            title = "Broadcast the smaller side"
            yield from self._offer("broadcast", title, why, sum(copied), strategy="broadcast")
        if join.strategy != "skew":
            why = "Hot keys would be dealt over all reducers, and their partners copied to each."
            predicted = self._after_splitting()
            yield from self._offer("skew join", "Use a skew join", why, predicted, strategy="skew")

    def _copies_left(self, strategy: Strategy) -> bool:
        assert isinstance(self.log.node, Join)
        return builds_left(replace(self.log.node, strategy=strategy))

    def _sides(self, strategy: Strategy) -> tuple[list[int], list[int]]:
        """The mappers' records on the side that a strategy deals out, and on the copied one."""
        left, right = (
            [mapper.records_in for mapper in self.log.mappers if mapper.side == side]
            for side in ("left", "right")
        )
        return (right, left) if self._copies_left(strategy) else (left, right)

    def _after_splitting(self) -> int:
        """A skew join's largest load, if each key is spread evenly over its mappers."""
        chunks, copies_left = self._sides("skew")[0], self._copies_left("skew")
        staying, spread = [], 0.0
        for reducer in self.log.reducers:
            load = reducer.records
            for key in reducer.top_keys:
                dealt = key.records_sent - key.left if copies_left else key.left
                partners = key.records_sent - dealt
                mappers = min(max(key.mappers - bool(partners), 1), len(chunks))
                if is_hot(dealt / mappers, sum(chunks) // len(chunks), self.reducers, 2):
                    load -= key.records_sent
                    spread += dealt / self.reducers + partners
            staying.append(load)
        return round(max(staying) + spread)

    def _split(self, finding: Finding) -> Iterator[Remedy]:
        side = finding.side or "left"
        sizes = stages.chunk_loads(self.log, side, self.measurements)
        steps = stages.feeding(stages.side_input(self.log, side), self.measurements)
        counts = self.measurements.records_out
        node = max(steps, key=lambda node: max(counts.get(node, [0])))
        if not self._can_change(node):
            return
        call, count = node.call, len(sizes)
        yield Remedy(
            "split",
            "Split the input evenly",
            f".repartition({count}) after {call.name}",
            f"The records would be cut, in order, into {count:,} equal chunks.",
            self.index,
            max(sizes),
            math.ceil(sum(sizes) / count),
            partial(with_change, self.pipe, call, split=count),
            self._measure("split", side),
        )

    def _measure(self, kind: str, side: str = "left") -> Callable[[Measurements], int]:
        def keyed(measurements: Measurements) -> list[ShuffleLog]:
            return [log for log in measurements.shuffles if log.kind != "repartition"]

        place = [log.node for log in keyed(self.measurements)].index(self.log.node)
        joins: list[Node] = [join.node for join in self.measurements.joins]

        def measure(after: Measurements) -> int:
            if kind == "broadcast":
                join = after.joins[joins.index(self.log.node)]
                return join.left_records if join.broadcast_side == "left" else join.right_records
            log = keyed(after)[place]
            return max(
                stages.chunk_loads(log, side, after)
                if kind == "split"
                else loads.reducer_loads(log)
            )

        return measure

    @property
    def only_by_hand(self) -> bool:
        """Whether a change would help, but the step is out of reach of a remedy."""
        return bool(self._helpful) and not self.remedies()

    def notes(self) -> Iterator[str]:
        """What no remedy can change."""
        if self.only_by_hand:
            step = describe(self.log.node.call)
            yield f"A loop's function uses {step}, so change it yourself: {self._helpful[0]!r}"
        found = {finding.cause for finding in self.found.findings if not finding.at_mappers}
        if self.found.cause == causes.COSTLY_RECORDS:
            routing = "The record counts are even, so no routing would help."
            if len(self.found.findings) > 1:
                routing = "Even record counts would leave the costly records as slow as they are."
            yield (
                f"{routing} Make the work on the costly records cheaper, or use more partitions "
                "so that other work goes on beside them."
            )
        elif self.found.cause == causes.JOIN_MULTIPLIES:
            yield MULTIPLYING
            join = stages.join_log(self.log.node, self.measurements)
            if join and join.strategy == "shuffle" and not self._helpful:
                yield "If it is meant, strategy='skew' shares out the making of the pairs."
        elif found and self.weights.heaviest * self.reducers > self.weights.total:
            yield from self._must_meet()

    def _must_meet(self) -> Iterator[str]:
        node, weights = self.log.node, self.weights
        if not isinstance(node, Aggregate) or any(o.kind == "combine" for o in self._helpful):
            return
        key = show(weights.heaviest_key(), 40)
        sentence = (
            f"The {round(weights.heaviest):,} records of the key {key} "
            f"({percent(weights.heaviest / weights.total)}) must meet in one place, so no "
            "partitioner or reducer count can bring the largest load below that."
        )
        if instead := getattr(node.aggregator, "instead", None):
            yield f"{sentence} agg.{instead} would avoid it, with an approximate answer."
        elif node.call.name == "map_reduce":
            yield f"{sentence} If partial results can be merged, a combiner= would avoid it."
        else:
            yield (
                f"{sentence} If you need only a summary of each group, an aggregator that "
                "combines, such as agg.count, agg.sum or agg.top_k, would avoid it."
            )


def _code(value: Any) -> str:
    return f"wb.partitioners.{value!r}" if isinstance(value, Balanced) else repr(value)

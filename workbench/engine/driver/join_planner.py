"""The kernel's side of a join: choose a strategy, and plan its tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.keys import canonical_all, has_missing_part
from workbench.engine.driver.partitions import Listener, Output, Partition, Partitions
from workbench.engine.driver.shuffles import (
    fitted,
    log_reducer,
    log_segments,
    log_shuffle,
    reducer_blocks,
    stored,
)
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.measurements import JoinLog, KeyLoad
from workbench.engine.tasks.endpoints import Loader
from workbench.engine.tasks.join import JoinMapper, JoinReducer
from workbench.engine.tasks.join_broadcast import BroadcastJoin, Leftovers, SmallSide
from workbench.engine.tasks.join_table import Matches, Shape
from workbench.engine.tasks.segments import Router
from workbench.engine.tasks.task import Report
from workbench.plan import strategies
from workbench.plan.cardinality import must_be_unique
from workbench.plan.nodes import Join, Node, Read
from workbench.plan.pruning import Needs
from workbench.plan.stages import Boundary
from workbench.plan.strategies import Estimates, may_fit

AUTO_HOT_FROM = 64
"""Under `strategy="auto"`, a key with fewer records than this in a mapper is never split."""
_INDEX_BYTES = 100
"""The most that a table's index takes for a record, which is where keys need a dict."""


class JoinPlanner:
    """Sides are numbered as the node's inputs are: 0 is the left."""

    def __init__(
        self, runner: StageRunner, node: Join, needs: Mapping[Node, Needs], guesses: Estimates
    ) -> None:
        self.guesses = guesses
        self.runner, self.node, self.step = runner, node, runner.step(node)
        self.needs = [needs.get(side) for side in node.inputs]
        self.keys = node.left_key, node.right_key
        self.built = int(not strategies.builds_left(node, guesses))
        """The side of which the table is built."""
        left_names, right_names = (
            dict.fromkeys(name for name in side.fields or () if need is None or name in need)
            for side, need in zip(node.inputs, self.needs, strict=True)
        )
        optional = isinstance(node, strategies.KeyFilter)
        self.shape = Shape(
            node.how,
            node.merge,
            not self.built,
            node.lookup,
            node.validate,
            wanted=None if node.fields is None else needs.get(node),
            shows_records=runner.options.record_traffic,
            optional=optional,
            left_names=left_names,
            right_names=right_names,
        )
        # Each side has a step of its own, since a field may be known on only one.
        self.built_step = runner.step(node, counted=False)
        self.log = JoinLog(node, "shuffle")
        if not optional:
            runner.measurements.joins.append(self.log)

    def plan(self, inputs: Sequence[Partitions], boundary: Boundary) -> Partitions:
        node, sides = self.node, list(inputs)
        broadcasts = strategies.broadcasts(node, self._limit, self.guesses)
        if broadcasts is None:
            broadcasts = self._choose_by_size(sides)
        built, streamed = sides[self.built], sides[not self.built]
        if broadcasts:
            return self._broadcast(stored(self.runner, built, node.inputs[self.built]), streamed)
        if self.shape.optional:
            return streamed
        return self._shuffle(built, streamed, boundary)

    @property
    def _limit(self) -> int:
        return min(strategies.BROADCAST_LIMIT, self.runner.budget)

    def _choose_by_size(self, sides: list[Partitions]) -> bool:
        """Whether a side is small enough to broadcast. Each that may be is stored, to find out."""
        node = self.node
        for side in (self.built, 1 - self.built)[: 1 + strategies.can_swap(node)]:
            source = node.inputs[side]
            # What steps leave of the likelier side may be tiny, however large their input.
            is_computed = side == self.built and not isinstance(source, Read)
            if not (is_computed or may_fit(source, self.needs[side], self._limit, self.guesses)):
                continue
            sides[side] = stored(self.runner, sides[side], source)
            # The tables of a stage's joins are all in memory at once.
            earlier = max(map(_tables_memory, sides[1 - side]), default=0)
            size, memory = _sizes(sides[side])
            if size <= self._limit and memory + earlier <= self.runner.budget:
                self.built, self.shape.build_left = side, not side
                return True
        return False

    def _count(self, side: int, records: int, unmatched: int) -> None:
        if side:
            self.log.right_records += records
            self.log.right_unmatched += unmatched
        else:
            self.log.left_records += records
            self.log.left_unmatched += unmatched

    def _broadcast(self, built: Partitions, streamed: Partitions) -> Partitions:
        step, log, side = self.step, self.log, self.built
        log.strategy, log.broadcast_side = "broadcast", "right" if side else "left"
        windows = [(_loader(part), len(part.stored_blocks)) for part in built]
        small = SmallSide(self.built_step, self.keys[side], windows, _sizes(built)[1])
        blocks = {small.step.id: [block for part in built for block in part.stored_blocks]}
        total = sum(loader.count for loader, _ in windows)
        self._count(side, total, total)
        so_far = Matches(matched=np.zeros(-(-total // 8), np.uint8), hits=0)

        def listen(report: Report) -> None:
            if (matches := report.notes.get(step.id)) is not None:
                self._note(matches, so_far)

        operator = BroadcastJoin(step, self.shape, self.keys[1 - side], small)
        partitions = [
            part.then(
                operator, blocks={**part.blocks, **blocks}, listeners=(*part.listeners, listen)
            )
            for part in streamed
        ]
        if not self.shape.needs_leftovers:
            return partitions
        partitions = stored(self.runner, partitions, self.node)

        def listen_to_leftovers(report: Report) -> None:
            log.records_out += report.counts[step.id]

        shape = self.shape.with_names(so_far.names, bool(side))
        head = Leftovers(step, shape, small, so_far.matched)
        return [*partitions, Partition(head, blocks, listeners=(listen_to_leftovers,))]

    def _note(self, matches: Matches, so_far: Matches) -> None:
        """Add what one task of a broadcast join matched."""
        self._count(1 - self.built, matches.streamed, matches.streamed_unmatched)
        self.log.records_out += matches.records_out
        so_far.names |= matches.names
        if matches.matched is not None:
            fresh = np.count_nonzero(np.unpackbits(matches.matched & ~so_far.matched))
            self._count(self.built, 0, -int(fresh))
            so_far.matched |= matches.matched
        if matches.hits is not None:
            so_far.hits += matches.hits
            so_far.culprits |= matches.culprits
            self.log.multiplied = [
                self._key_load(key, size, int(so_far.hits[code]))
                for code, (key, size) in sorted(so_far.culprits.items())
            ]

    def _key_load(self, key: Any, built: int, streamed: int) -> KeyLoad:
        total = built + streamed
        return KeyLoad(key, total, total, 0, streamed if self.built else built)

    def _map(self, partitions: Partitions, sink: JoinMapper) -> list[Output]:
        outputs = self.runner.run(partitions, sink)
        for output in outputs:
            self.shape = self.shape.with_names(output.report.value.names, sink.left)
            self._count(not sink.left, output.report.value.records_in, 0)
        return outputs

    def _shuffle(self, built: Partitions, streamed: Partitions, boundary: Boundary) -> Partitions:
        runner, node, step, side = self.runner, self.node, self.step, self.built
        built_key, streamed_key = self.keys[side], self.keys[1 - side]
        reducers, partitioner = boundary.partitions, node.partitioner
        if partitioner and boundary.samples_keys:
            built = stored(runner, built, node.inputs[side])
            streamed = stored(runner, streamed, node.inputs[1 - side])
            sides = [(built, built_key), (streamed, streamed_key)]
            partitioner = fitted(runner, step, partitioner, sides, reducers)
        router = Router(step, reducers, partitioner)
        hot_from = {"skew": 2, "auto": None if partitioner else AUTO_HOT_FROM}.get(node.strategy)
        if validates := must_be_unique(node.validate, left=bool(side)):
            hot_from = None  # a repeated key shows only if its records meet
        sink = JoinMapper(step, streamed_key, self.shape, bool(side), router, hot_from)
        streamed_outputs = self._map(streamed, sink)
        hot = [key for output in streamed_outputs for key in output.report.value.split_keys]
        split = list(dict.fromkeys(canonical_all(hot))) if reducers > 1 else []
        self.log.split_keys = split
        self.log.strategy = "skew" if split or node.strategy == "skew" else "shuffle"
        copied = [key for key in split if node.lookup or not has_missing_part(key)]
        sink = JoinMapper(self.built_step, built_key, self.shape, not side, router, None, copied)
        built_outputs, shape = self._map(built, sink), self.shape
        if node.merge and not shape.filters:
            try:
                node.merge.right_names(shape.left_names, shape.right_names)
            except WorkbenchError as error:
                raise step.blame(error) from None

        lefts, rights = (built_outputs, streamed_outputs)[:: -1 if side else 1]
        records_in = [output.report.value.records_in for output in lefts + rights]
        log = log_shuffle(runner, node, "join", lefts + rights, reducers, records_in)
        log.map_stages.insert(0, log.map_stages[0] - 1)
        for mapper in log.mappers[len(lefts) :]:
            mapper.side = "right"
        log_segments(runner, log, lefts + rights)

        def listener(index: int) -> Listener:
            def listen(report: Report) -> None:
                measured, matches = report.notes[step.id]
                log_reducer(log, index, measured, report)
                self._count(side, 0, matches.built_unmatched)
                self._count(1 - side, 0, matches.streamed_unmatched)
                self.log.records_out += matches.records_out

            return listen

        parts = []
        tables, streams = (
            reducer_blocks(runner, step, one, reducers) for one in (built_outputs, streamed_outputs)
        )
        for index, (table, stream) in enumerate(zip(tables, streams, strict=True)):
            weight = sum(block.total("weight") for block in table + stream * validates)
            head = JoinReducer(step, shape, router, index, len(table), weight, split)
            parts.append(Partition(head, {step.id: table + stream}, listeners=(listener(index),)))
        return parts


def _loader(part: Partition) -> Loader:
    assert isinstance(part.head, Loader)
    return part.head


def _sizes(partitions: Partitions) -> tuple[int, int]:
    """The bytes of a stored side's records, and the most that building their table may take."""
    frames = {
        (block.output, index): block.output.report.infos[index]
        for part in partitions
        for block in part.stored_blocks
        for index in block.indices
    }
    size = sum(info.footprint for info in frames.values())
    return size, 2 * size + _INDEX_BYTES * sum(_loader(part).count for part in partitions)


def _tables_memory(part: Partition) -> int:
    return sum(one.small.memory for one in part.operators if isinstance(one, BroadcastJoin))

"""The kernel's side of a join: choose a strategy, and plan its tasks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.keys import canonical_all, has_missing_part
from workbench.engine.driver.partitions import Listener, Output, Part, Partitions
from workbench.engine.driver.shuffles import (
    blocks_by_reducer,
    fitted,
    log_reducer,
    log_segments,
    log_shuffle,
    stored,
)
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.measurements import JoinLog, KeyLoad
from workbench.engine.tasks.join import (
    BroadcastJoin,
    JoinMapper,
    JoinReducer,
    Leftovers,
)
from workbench.engine.tasks.join_table import Matches, Shape
from workbench.engine.tasks.segments import Router
from workbench.engine.tasks.task import Report
from workbench.plan import strategies
from workbench.plan.nodes import Join
from workbench.plan.pruning import Needs

AUTO_HOT_FROM = 64
"""Under `strategy="auto"`, a key with fewer records than this in a mapper is never split."""


class JoinPlanner:
    def __init__(self, runner: StageRunner, node: Join, needs: Sequence[Needs]) -> None:
        self.runner, self.node, self.step = runner, node, runner.step(node)
        self.left = strategies.builds_left(node)
        """Whether the table is built of the left side."""
        declared = (
            dict.fromkeys(name for name in side.fields or () if need is None or name in need)
            for side, need in zip(node.inputs, needs, strict=True)
        )
        self.shape = Shape(node.how, node.merge, self.left, node.lookup, *declared)
        keys = node.left_key, node.right_key
        self.built_key, self.streamed_key = keys if self.left else keys[::-1]
        # Each side has a step of its own, since a field may be known on only one.
        self.built_step = runner.step(node, counted=False)
        self.log = JoinLog(node, "shuffle")
        runner.measurements.joins.append(self.log)

    def plan(self, left: Partitions, right: Partitions) -> Partitions:
        node = self.node
        built, streamed = (left, right) if self.left else (right, left)
        limit = min(strategies.BROADCAST_LIMIT, self.runner.budget)
        if (broadcasts := strategies.broadcasts(node, limit)) is None:
            built = stored(self.runner, built, node.inputs[not self.left])
            blocks = (block for part in built for block in part.stored_blocks)
            broadcasts = sum(block.total("weight") for block in blocks) <= limit
        if broadcasts:
            return self._broadcast(built, streamed)
        return self._shuffle(built, streamed, node.partitions or max(len(left), len(right)))

    def _note_names(self, names: dict[Any, None], left: bool) -> None:
        (self.shape.left_names if left else self.shape.right_names).update(names)

    def _map(self, flow: Partitions, sink: JoinMapper, left: bool) -> list[Output]:
        outputs = self.runner.run(flow, sink)
        for output in outputs:
            self._note_names(output.report.value.names, left)
            self._count(left, output.report.value.records_in, 0)
        return outputs

    def _count(self, left: bool, records: int, unmatched: int) -> None:
        if left:
            self.log.left_records += records
            self.log.left_unmatched += unmatched
        else:
            self.log.right_records += records
            self.log.right_unmatched += unmatched

    def _broadcast(self, built: Partitions, streamed: Partitions) -> Partitions:
        runner, shape, step, log = self.runner, self.shape, self.step, self.log
        log.strategy, log.broadcast_side = "broadcast", "left" if self.left else "right"
        sink = JoinMapper(self.built_step, self.built_key, shape.record, Router(step, 1, None))
        blocks = [output.whole() for output in self._map(built, sink, self.left)]
        total = log.left_records + log.right_records
        self._count(self.left, 0, total)
        matched: list[Any] = []
        hits: list[Any] = []
        culprits: dict[int, Any] = {}

        def listen(report: Report) -> None:
            matches: Matches | None = report.notes.get(step.id)
            if matches is None:
                return
            self._count(not self.left, matches.streamed, matches.streamed_unmatched)
            log.records_out += matches.records_out
            seen.update(matches.names)
            before = matched.pop() if matched else np.zeros_like(matches.matched_keys)
            matched.append(before | matches.matched_keys)
            self._count(self.left, 0, -int(matches.key_sizes[matched[0] & ~before].sum()))
            if matches.hits is not None:
                hits[:] = [sum(hits, matches.hits)]
                culprits.update(matches.culprits)
                log.multiplied = [
                    self._key_load(key, int(matches.key_sizes[code]), int(hits[0][code]))
                    for code, key in sorted(culprits.items())
                ]

        seen: dict[Any, None] = {}
        operator = BroadcastJoin(step, shape, self.streamed_key)
        flow = [
            part.then(
                operator,
                blocks={**part.blocks, step.id: blocks},
                listeners=(*part.listeners, listen),
            )
            for part in streamed
        ]
        if not shape.needs_leftovers:
            return flow
        flow = stored(runner, flow, self.node)
        self._note_names(seen, not self.left)

        def listen_to_leftovers(report: Report) -> None:
            log.records_out += report.notes[step.id].records_out

        head = Leftovers(step, shape, matched[0])
        return [*flow, Part(head, {step.id: blocks}, listeners=(listen_to_leftovers,))]

    def _key_load(self, key: Any, built: int, streamed: int) -> KeyLoad:
        return KeyLoad(key, built + streamed, built + streamed, 0, built if self.left else streamed)

    def _shuffle(self, built: Partitions, streamed: Partitions, reducers: int) -> Partitions:
        runner, node, shape, step = self.runner, self.node, self.shape, self.step
        partitioner = node.partitioner
        if partitioner and partitioner.needs_loads:
            built = stored(runner, built, node.inputs[not self.left])
            streamed = stored(runner, streamed, node.inputs[self.left])
            sides = [(built, self.built_key), (streamed, self.streamed_key)]
            partitioner = fitted(runner, step, partitioner, sides, reducers)
        router = Router(step, reducers, partitioner)
        hot_from = {"skew": 2, "auto": None if partitioner else AUTO_HOT_FROM}.get(node.strategy)
        sink = JoinMapper(step, self.streamed_key, shape.record, router, hot_from)
        streamed_outputs = self._map(streamed, sink, not self.left)
        hot = [key for output in streamed_outputs for key in output.report.value.split_keys]
        self.log.split_keys = split = (
            list(dict.fromkeys(canonical_all(hot))) if reducers > 1 else []
        )
        self.log.strategy = "skew" if split or node.strategy == "skew" else "shuffle"
        copied = [key for key in split if node.lookup or not has_missing_part(key)]
        sink = JoinMapper(self.built_step, self.built_key, shape.record, router, None, copied)
        built_outputs = self._map(built, sink, self.left)
        if node.merge and not shape.filters:
            try:
                node.merge.right_names(shape.left_names, shape.right_names)
            except WorkbenchError as error:
                raise step.blame(error) from None

        lefts, rights = (built_outputs, streamed_outputs)[:: 1 if self.left else -1]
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
                self._count(self.left, 0, matches.built_unmatched)
                self._count(not self.left, 0, matches.streamed_unmatched)
                self.log.records_out += matches.records_out

            return listen

        parts = []
        tables, streams = (
            blocks_by_reducer(o, reducers) for o in (built_outputs, streamed_outputs)
        )
        for index, (table, stream) in enumerate(zip(tables, streams, strict=True)):
            weight = sum(block.total("weight") for block in table)
            head = JoinReducer(step, shape, router, index, len(table), weight, split)
            parts.append(Part(head, {step.id: table + stream}, listeners=(listener(index),)))
        return parts

"""The kernel's side of a sort: run the mappers, and cut their sorted runs into ranges."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from workbench.batch import Tuples, Values
from workbench.batch.sizes import SLICE, even_bounds
from workbench.core.errors import WorkbenchError
from workbench.engine.driver.partitions import (
    Block,
    Listener,
    Output,
    Partition,
    Partitions,
    recut,
)
from workbench.engine.driver.shuffles import log_reducer, log_shuffle
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.driver.stored import fetch
from workbench.engine.tasks.endpoints import Count, Loader
from workbench.engine.tasks.sorting import Boundary, Piece, RangeReader, RunSorter, sorted_order
from workbench.engine.tasks.task import Report, Step
from workbench.engine.tasks.wide_sort import MergedReader, RunMerger
from workbench.plan import nodes as n
from workbench.plan import stages

_WIDE = 4096
"""From this many mappers times reducers on, the runs are merged in a round of their own."""


def sort(
    runner: StageRunner, node: n.Sort, partitions: Partitions, boundary: stages.Boundary
) -> Partitions:
    step, reducers = runner.step(node), boundary.partitions
    is_wide = len(partitions) * reducers >= _WIDE and min(len(partitions), reducers) >= 16
    # A run has 16 boundaries a reader. A merge task for the root of the reducers needs 2 frames.
    readers = -(-math.isqrt(reducers) // 8) if is_wide else reducers
    least_frames = 16 * readers if is_wide else 1
    sink = RunSorter(step, node.keys, node.descending, readers, boundary.top, least_frames)
    outputs = runner.run(partitions, sink)
    records_in = [output.report.value.records_in for output in outputs]
    log = log_shuffle(runner, node, "sort", outputs, reducers, records_in)
    try:
        ranges = _Ranges(outputs, node.descending)
    except WorkbenchError as error:
        raise step.blame(error) from error.__cause__

    def listener(index: int) -> Listener:
        def listen(report: Report) -> None:
            measured, log.sent[:, index] = report.notes[step.id]
            log.reducers[index].records = records = int(log.sent[:, index].sum())
            log.reducers[index].bytes = round(records * ranges.record_size)
            log_reducer(log, index, measured, report)

        return listen

    if is_wide:
        shares = _merged_shares(runner, step, node, ranges, reducers)
        parts = [
            replace(share, head=MergedReader(step, loader, len(node.keys), reducers, len(outputs)))
            for share in shares
            if isinstance(loader := share.head, Loader)
        ]
        traffic = _merged_traffic(runner, shares)
    else:
        readings = _readings(runner, step, node, ranges, reducers)
        parts = [Partition(reader, {step.id: blocks}) for reader, blocks in readings]
        traffic = _traffic(runner, readings)
    if runner.options.record_traffic:
        log.traffic = [[[] for _ in parts] for _ in outputs]
        for mapper, reducer, (*keys, record) in traffic:
            log.traffic[mapper][reducer].append(
                (keys[0] if len(keys) == 1 else tuple(keys), record)
            )
    return [replace(part, listeners=(listener(index),)) for index, part in enumerate(parts)]


def _readings(
    runner: StageRunner, step: Step, node: n.Sort, ranges: _Ranges, count: int
) -> list[tuple[RangeReader, list[Block]]]:
    """A reader for each of `count` even ranges, with the blocks that it reads."""
    spans = (ranges.pieces(*span, runner.budget) for span in pairwise(ranges.cuts(count)))
    return [
        (RangeReader(step, node.descending, pieces, count, len(ranges.outputs)), blocks)
        for pieces, blocks in spans
    ]


def _merged_shares(
    runner: StageRunner, step: Step, node: n.Sort, ranges: _Ranges, reducers: int
) -> Partitions:
    """Run the merge round. A task reads one frame too many of each run, so it should span two."""
    total, frames_per_run = ranges.records[-1], len(ranges.boundaries) // max(1, len(ranges.runs))
    count = min(reducers, max(1, frames_per_run // 2))
    frame_records = max(1, min(SLICE, total // reducers))
    tasks = [
        Partition(RunMerger(step, reader, frame_records), {step.id: blocks})
        for reader, blocks in _readings(runner, step, node, ranges, count)
    ]
    return recut(step, runner.exchange(tasks, Count(step)), even_bounds(total, reducers))


def _traffic(
    runner: StageRunner, readings: Sequence[tuple[RangeReader, list[Block]]]
) -> Iterator[tuple[int, int, Sequence[Any]]]:
    """For each record, its mapper, its reducer, and its keys followed by itself."""
    for reducer, (reader, blocks) in enumerate(readings):
        frames = runner.backend.fetch([block.handle() for block in blocks])
        for piece in reader.pieces:
            for mapper, share in reader.shares(piece, frames):
                yield from ((mapper, reducer, item) for item in share.rows())


def _merged_traffic(
    runner: StageRunner, shares: Partitions
) -> Iterator[tuple[int, int, Sequence[Any]]]:
    for reducer, chunks in enumerate(fetch(shares, runner.backend)):
        for chunk in chunks:
            yield from ((mapper, reducer, item) for *item, mapper in chunk.batch.rows())


class _Ranges:
    """All the mappers' boundaries in sorted order. A range is a span of ranks in that order."""

    def __init__(self, outputs: Sequence[Output], descending: Sequence[bool]) -> None:
        self.outputs = outputs
        boundaries: list[Boundary] = []
        spans = []
        for output in outputs:
            for run in output.report.value.boundaries:
                spans.append((len(boundaries), len(boundaries) + len(run)))
                boundaries += run
        keys = Tuples.parts_of(Values([boundary.keys for boundary in boundaries]), len(descending))
        order = sorted_order(keys, descending) if boundaries else np.empty(0, np.intp)
        ranks = np.argsort(order).tolist()
        self.boundaries = [boundaries[index] for index in order]
        self.runs = [ranks[start:stop] for start, stop in spans]
        self.records = [0, *accumulate(one.records for one in self.boundaries)]
        self.weights = [0, *accumulate(map(self._weight, self.boundaries))]
        size = sum(output.whole().total("size") for output in outputs)
        self.record_size = size / max(1, self.records[-1])

    def _weight(self, boundary: Boundary) -> int:
        mapper, frame = boundary.place
        info = self.outputs[mapper].report.infos[frame]
        return info.weight * boundary.records // info.records

    def cuts(self, reducers: int) -> list[int]:
        return [bisect_left(self.records, cut) for cut in even_bounds(self.records[-1], reducers)]

    def pieces(self, start: int, stop: int, budget: int) -> tuple[list[Piece], list[Block]]:
        """One reducer's range as pieces that fit in memory, and the blocks that they read."""
        low, high = self.weights[start], self.weights[stop]
        count = max(1, -(-(high - low) // budget))
        inner = (
            bisect_left(self.weights, low + (high - low) * i // count) for i in range(1, count)
        )
        wanted: dict[int, dict[int, int]] = {}
        pieces = []
        for first, last in pairwise(sorted({start, *inner, stop})):
            frames = []
            for run in self.runs:
                # The stretch that starts before the range may end within it.
                ranks = run[max(0, bisect_left(run, first) - 1) : bisect_left(run, last)]
                places = list(dict.fromkeys(self.boundaries[rank].place for rank in ranks))
                for place in places:
                    mapper, frame = place
                    block = wanted.setdefault(mapper, {})
                    index = block.setdefault(frame, len(block))
                    cut_low = place == places[0] and ranks[0] < first
                    frames.append((place, mapper, index, cut_low, place == places[-1]))
            high_boundary = self.boundaries[last] if last < len(self.boundaries) else None
            pieces.append(Piece(self.boundaries[first], high_boundary, frames))
        return pieces, [
            Block(output, list(wanted.get(i, ()))) for i, output in enumerate(self.outputs)
        ]

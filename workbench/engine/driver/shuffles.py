"""The kernel's side of a shuffle by key: run the mappers, and plan a task for each reducer."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

import numpy as np

from workbench.batch import Tuples
from workbench.batch.sizes import even_bounds
from workbench.core.errors import UsageError
from workbench.core.keys import canonical
from workbench.engine.driver.partitions import (
    Block,
    Listener,
    Output,
    Partition,
    Partitions,
    as_blocks,
    recut,
    stored_partition,
)
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.measurements import MapperLoad, ReducerLoad, ShuffleLog
from workbench.engine.tasks.aggregation import Combiner, KeySampler, Reducer
from workbench.engine.tasks.endpoints import Loader, Store
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.merging import BlockMerger
from workbench.engine.tasks.segments import Router
from workbench.engine.tasks.task import Report, Step
from workbench.expr.functions import Function
from workbench.partitioners import Partitioner, Range
from workbench.plan import nodes as n
from workbench.plan.stages import Boundary, grouping_call


def stored(
    runner: StageRunner, partitions: Partitions, node: n.Node, folder: str | None = None
) -> Partitions:
    """The same partitions, computed now."""
    if all(part.is_stored for part in partitions) and folder is None:
        return partitions
    step = runner.step(node, counted=False)
    return [
        stored_partition(step, [out.whole()])
        for out in runner.run(partitions, Store(step), folder=folder)
    ]


def reducer_blocks(
    runner: StageRunner, step: Step, outputs: Sequence[Output], reducers: int
) -> list[list[Block]]:
    """For each reducer, the blocks that the mappers sent it, in the mappers' order."""
    blocks: list[list[Block]] = [[] for _ in range(reducers)]
    for output in _merged(runner, step, outputs, reducers):
        frames = defaultdict(list)
        for index, reducer in enumerate(output.report.value.reducers):
            frames[reducer].append(index)
        for reducer, indices in frames.items():
            blocks[reducer].append(Block(output, indices))
    return blocks


def _merged(
    runner: StageRunner, step: Step, outputs: Sequence[Output], reducers: int
) -> list[Output]:
    """The outputs, with each run of those written by spans replaced by its merge tasks'."""
    order: list[Output | None] = []
    tasks = []
    written = (output for output in outputs if output.report.infos)
    for by_span, run in groupby(written, lambda output: output.report.value.span > 1):
        if by_span:
            merging = [Partition(Loader(step, 0, 0), {step.id: b}) for b in _tiles(run, runner)]
            tasks += merging
            order += [None] * len(merging)
        else:
            order += run
    merged = iter(runner.exchange(tasks, BlockMerger(step, reducers)) if tasks else ())
    return [output or next(merged) for output in order]


def _tiles(outputs: Iterable[Output], runner: StageRunner) -> Iterator[list[Block]]:
    """The input of each merge task: consecutive frames for one span, as many as fit in memory."""
    spans: dict[int, list[tuple[Output, int]]] = defaultdict(list)
    for output in outputs:
        for index, span in enumerate(output.report.value.reducers):
            spans[span].append((output, index))
    for _, frames in sorted(spans.items()):
        start = held = 0
        for stop, (output, index) in enumerate(frames):
            weight = output.report.infos[index].weight
            if held and held + weight > runner.budget // 2:
                yield as_blocks(frames[start:stop])
                start, held = stop, 0
            held += weight
        yield as_blocks(frames[start:])


def log_shuffle(
    runner: StageRunner,
    node: n.Node,
    kind: Literal["group", "sort", "join", "repartition"],
    outputs: Sequence[Output],
    reducers: int,
    records_in: Sequence[int],
) -> ShuffleLog:
    reports = [output.report for output in outputs]
    log = ShuffleLog(
        node,
        kind,
        False,
        [
            MapperLoad(count, report.seconds, report.cpu_seconds, own_seconds=report.own_seconds)
            for count, report in zip(records_in, reports, strict=True)
        ],
        [ReducerLoad() for _ in range(reducers)],
        np.zeros((len(outputs), reducers), np.int64),
        [len(runner.measurements.stages) - 1],
    )
    runner.measurements.shuffles.append(log)
    return log


def log_segments(runner: StageRunner, log: ShuffleLog, outputs: Sequence[Output]) -> None:
    sizes = np.zeros(len(log.reducers))
    for row, output in zip(log.sent, outputs, strict=True):
        sent, infos = output.report.value, output.report.infos
        if sent.span > 1:
            row += sent.records_sent
            sizes += row * (output.whole().total("size") / row.sum())
        elif infos:
            np.add.at(row, sent.reducers, [info.records for info in infos])
            np.add.at(sizes, sent.reducers, [info.size for info in infos])
    for reducer, records, size in zip(log.reducers, log.sent.sum(0), sizes, strict=True):
        reducer.records, reducer.bytes = int(records), round(size)
    if runner.options.record_traffic:
        log.traffic = [[[] for _ in log.reducers] for _ in outputs]
        fetched = runner.backend.fetch([output.whole().handle() for output in outputs])
        for lists, output, frames in zip(log.traffic, outputs, fetched, strict=True):
            for to, segment in zip(output.report.value.reducers, map(load, frames), strict=True):
                owners = segment.owners()
                pairs = Tuples(segment.keys.take(owners), segment.payload).rows()
                for owner, pair in zip(owners, pairs, strict=True):
                    lists[to if segment.targets is None else segment.targets[owner]].append(pair)


def log_reducer(log: ShuffleLog, index: int, measured: ReducerLoad, report: Report) -> None:
    measured.records, measured.bytes = log.reducers[index].records, log.reducers[index].bytes
    measured.seconds, measured.cpu_seconds = report.seconds, report.cpu_seconds
    measured.own_seconds = report.own_seconds
    log.reducers[index] = measured


def fitted(
    runner: StageRunner,
    step: Step,
    partitioner: Partitioner,
    sides: Sequence[tuple[Partitions, Function]],
    reducers: int,
    combine: bool = False,
) -> Partitioner:
    """The partitioner, fitted to the keys of stored partitions."""
    loads: Counter[Any] = Counter()
    rest = 0
    for partitions, key in sides:
        kept = max(50, 100_000 // len(partitions))
        for output in runner.run(partitions, KeySampler(step, key, combine, kept)):
            for sample in output.report.value:
                for heavy, load_ in zip(sample.heavy, sample.loads, strict=True):
                    loads[canonical(heavy)] += load_
                if isinstance(partitioner, Range):
                    for light in sample.light:
                        loads[canonical(light)] += sample.rest / len(sample.light)
                else:
                    rest += sample.rest
    try:
        return partitioner.fitted(loads, rest, reducers)
    except TypeError as error:
        raise step.blame(UsageError(f"the keys do not suit {partitioner!r}: {error}")) from error


def aggregate(
    runner: StageRunner, node: n.Aggregate, partitions: Partitions, boundary: Boundary
) -> Partitions:
    step, key_step = runner.step(node), runner.step(node, grouping_call(node.call), counted=False)
    reducers, combine, partitioner = boundary.partitions, boundary.combine, node.partitioner
    if node.key and partitioner and boundary.samples_keys:
        partitions = stored(runner, partitions, node.input)
        partitioner = fitted(
            runner, key_step, partitioner, [(partitions, node.key)], reducers, combine
        )
    router = Router(key_step, reducers, partitioner)
    sink = Combiner(step, key_step, node.key, node.value, node.aggregator, combine, router)
    outputs = runner.run(partitions, sink)
    log = None
    if node.key or runner.options.record_traffic:  # a trace draws what a keyless one sends too
        records_in = [output.report.value.records_in for output in outputs]
        log = log_shuffle(runner, node, "group", outputs, reducers, records_in)
        log.combined = combine
        log_segments(runner, log, outputs)

    def listener(index: int) -> Listener:
        def listen(report: Report) -> None:
            if log:
                log_reducer(log, index, report.notes[step.id], report)

        return listen

    parts = []
    for index, blocks in enumerate(reducer_blocks(runner, step, outputs, reducers)):
        weight = sum(block.total("weight") for block in blocks)
        head = Reducer(step, node.aggregator, router, bool(node.key), node.sort_keys, index, weight)
        parts.append(Partition(head, {step.id: blocks}, listeners=(listener(index),)))
    return parts


def repartition(runner: StageRunner, node: n.Repartition, partitions: Partitions) -> Partitions:
    step = runner.step(node)
    outputs = runner.run(partitions, Store(step))
    counts = [output.whole().total("records") for output in outputs]
    bounds, starts = np.array(even_bounds(sum(counts), node.partitions)), np.cumsum([0, *counts])
    log = log_shuffle(runner, node, "repartition", outputs, node.partitions, counts)
    overlap = np.minimum.outer(starts[1:], bounds[1:]) - np.maximum.outer(starts[:-1], bounds[:-1])
    log.sent = np.maximum(overlap, 0)
    size = sum(output.whole().total("size") for output in outputs) / max(1, sum(counts))
    for reducer, records in zip(log.reducers, np.diff(bounds).tolist(), strict=True):
        reducer.records = reducer.records_out = reducer.records_if_combined = records
        reducer.bytes = round(records * size)
    return recut(step, outputs, bounds.tolist())

"""The kernel's side of the steps that pick records by their place: `sample` and `limit`."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate, pairwise

from workbench.batch.sizes import even_bounds
from workbench.core.errors import RecordError
from workbench.engine.driver.partitions import (
    Block,
    Output,
    Partition,
    Partitions,
    recut,
)
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.tasks import operators
from workbench.engine.tasks.endpoints import Count, Loader, Store
from workbench.engine.tasks.sampling import Drawer, Fingerprinter, SampleReader
from workbench.engine.tasks.task import Step
from workbench.plan import nodes as n
from workbench.plan.stages import limited_partitions

_MOST_BUCKETS = 64
_DRAWS_PER_TASK = 1_000_000


def sample(runner: StageRunner, node: n.Sample, partitions: Partitions) -> Partitions:
    load_step, step = runner.step(node, counted=False), runner.step(node)
    buckets = 0 if node.input.ordered else min(len(partitions), _MOST_BUCKETS)
    sink = Fingerprinter(load_step, buckets) if buckets else Store(load_step)
    outputs = runner.run(partitions, sink)
    records = [Block(output, range(len(output.report.infos) - buckets)) for output in outputs]
    counts = [block.total("records") for block in records]
    draws = _draws(runner, node, load_step, outputs, buckets, sum(counts)) if buckets else []
    sampled = []
    for index, start in enumerate(accumulate(counts[:-1], initial=0)):
        loader = Loader(load_step, 0, counts[index])
        head = SampleReader(step, loader, node.fraction, node.seed, None if buckets else start)
        kept = [Block(output, [index]) for output in draws]
        sampled.append(Partition(head, {load_step.id: [records[index]], step.id: kept}))
    return sampled


def _draws(
    runner: StageRunner, node: n.Sample, step: Step, outputs: list[Output], buckets: int, total: int
) -> list[Output]:
    """Outputs that each have, for each partition, a frame of some of the positions kept."""
    head, tasks = Drawer(step, node.fraction, node.seed), []
    for start, stop in pairwise(even_bounds(buckets, min(buckets, 1 + total // _DRAWS_PER_TASK))):
        blocks = [
            Block(output, output.whole().indices[-buckets:][start:stop]) for output in outputs
        ]
        tasks.append(Partition(head, {step.id: blocks}))
    return runner.exchange(tasks, Count(step))


def limit(runner: StageRunner, node: n.Limit, partitions: Partitions) -> Partitions:
    step = runner.step(node, counted=False)
    outputs: list[Output] = []
    found, width = 0, 1
    while found < node.count and len(outputs) < len(partitions):
        corrections, wave = runner.corrections, partitions[len(outputs) : len(outputs) + width]
        try:
            fresh = _first_records(runner, wave, step, node.count - found, len(outputs))
        except RecordError:
            if width == 1:
                raise
            width = 1  # the failing partition may not be needed
            continue
        if runner.corrections != corrections and outputs:
            outputs, found = [], 0  # the earlier ones were made on assumptions now revised
            continue
        outputs += fresh
        found += sum(output.whole().total("records") for output in fresh)
        # Going one by one does no needless work; past a few partitions, speed matters more.
        width = runner.backend.workers if len(outputs) >= 8 or node.count > 100_000 else 1
    runner.stopped_early |= found >= node.count
    found = min(found, node.count)
    bounds = even_bounds(found, limited_partitions(node.count, len(partitions)))
    return recut(runner.step(node), outputs, bounds)


def _first_records(
    runner: StageRunner, wave: Partitions, step: Step, count: int, first: int
) -> list[Output]:
    def attempt(singly_from: int | None) -> list[Output]:
        throttle = operators.Throttle(step, count, singly_from)
        parts = [replace(part, operators=(throttle, *part.operators)) for part in wave]
        return runner.run(parts, Store(step, limit=count), first=first)

    try:
        return attempt(None)
    except RecordError:
        fed = runner.failed.notes.get(step.id) if runner.failed else None
        if fed is None or len(wave) > 1:
            raise
    return attempt(fed)  # the failing record may lie past the last one needed

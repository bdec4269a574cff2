"""The kernel's side of the steps that pick records by their place: `sample` and `limit`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from workbench.batch import Groups
from workbench.batch.sizes import even_bounds
from workbench.core.errors import RecordError
from workbench.engine.driver.partitions import Output, Partitions, loading, recut
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.tasks import operators
from workbench.engine.tasks.endpoints import Store
from workbench.engine.tasks.task import Step
from workbench.plan import nodes as n
from workbench.plan.sampling import picked
from workbench.plan.stages import limited_partitions


def sample(runner: StageRunner, node: n.Sample, flow: Partitions) -> Partitions:
    load_step, step = runner.step(node, counted=False), runner.step(node)
    outputs = runner.run(flow, Store(load_step, fingerprints=not node.input.ordered))
    starts = np.cumsum([0, *(output.whole().total("records") for output in outputs)])
    if node.input.ordered:
        prints, earlier = np.zeros(starts[-1], np.uint64), np.arange(starts[-1])
    else:
        prints = np.concatenate([output.report.value for output in outputs])
        groups = Groups(np.unique(prints, return_inverse=True)[1], len(prints))
        earlier = np.empty(len(prints), np.intp)
        earlier[groups.order] = np.arange(len(prints)) - groups.bounds[groups.codes[groups.order]]
    parts = []
    for output, start, stop in zip(outputs, starts, starts[1:], strict=False):
        mask = picked(
            prints[start:stop], earlier[start:stop].astype(np.uint64), node.fraction, node.seed
        )
        parts.append(
            loading(load_step, [output.whole()]).then(operators.Masker(step, np.packbits(mask)))
        )
    return parts


def limit(runner: StageRunner, node: n.Limit, flow: Partitions) -> Partitions:
    step = runner.step(node, counted=False)
    outputs: list[Output] = []
    found, width = 0, 1
    while found < node.count and len(outputs) < len(flow):
        corrections, wave = runner.corrections, flow[len(outputs) : len(outputs) + width]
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
    bounds = even_bounds(found, limited_partitions(node.count, len(flow)))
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

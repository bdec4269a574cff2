"""A chain as a `dask.bag.Bag` that gives the same records on any scheduler."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Sequence
from typing import Any

import dask.bag
from dask.task_spec import DataNode, Task

from workbench.core.errors import ResourceError
from workbench.engine.driver.job import execute
from workbench.engine.driver.partitions import Partitions
from workbench.engine.driver.planner import Planner
from workbench.engine.driver.stage_runner import shipped
from workbench.engine.tasks.endpoints import Store
from workbench.engine.tasks.frames import load, raw
from workbench.engine.tasks.task import Spec, run_task
from workbench.expr.functions import Field, Function, Then, walk
from workbench.io.bags import BagSource
from workbench.plan import nodes as n


def _partition(spec: Spec, blocks: Sequence[Any]) -> list[Any]:
    pickled, frames = run_task(spec, blocks)
    report = pickle.loads(pickled)
    if report.error:
        raise report.error from report.cause
    return [record for frame in frames for record in load(frame).batch.rows()]


def _can_wait(node: n.Node) -> bool:
    """Whether a step's tasks are right alone, with nothing for the kernel to check afterwards."""
    if isinstance(node, n.Read):
        return not node.trap and node.source.settled() and not isinstance(node.source, BagSource)
    if isinstance(node, n.PerRecord):
        return not node.trap and all(map(_is_checked, walk(node.function)))
    return isinstance(node, n.Union)


def _is_checked(function: Function) -> bool:
    if isinstance(function, Then):
        return all(map(_is_checked, walk(function.second)))
    return not isinstance(function, Field) or (function.known and not function.path)


def _check_size(flow: Partitions, limit: int) -> None:
    """A graph that runs on any scheduler must hold its inputs itself."""
    size = sum(b.total("size") for part in flow for blocks in part.blocks.values() for b in blocks)
    if size > limit:
        raise ResourceError(
            f"The bag would hold {size / 1e6:,.0f} MB of the kernel's memory, past the "
            f"memory_limit of {limit / 1e6:,.0f} MB. Write the records to files and read those, or "
            "raise wb.configure(memory_limit=...)."
        )


def to_bag(node: n.Node) -> dask.bag.Bag:
    name = f"workbench-{uuid.uuid4().hex}"

    def graph(job: Planner) -> dict[Any, Any]:
        if not all(map(_can_wait, n.upstream(node))):
            job.keep(node)
        tasks, runner = {}, job.runner
        sink = Store(runner.step(node, counted=False), origins=False)
        _check_size(flow := job.flow(node), job.settings.memory_limit)
        for index, part in enumerate(flow):
            handles = [block.handle() for blocks in part.blocks.values() for block in blocks]
            frames = [list(map(raw, block)) for block in runner.backend.fetch(handles)]
            spec = runner.spec(
                part, index, shipped((part.operators, sink), [*part.operators, sink]), None
            )
            tasks[name, index] = Task(
                (name, index), _partition, DataNode(None, spec), DataNode(None, frames)
            )
        return tasks

    tasks, _ = execute([node], graph)
    return dask.bag.Bag(tasks, name, len(tasks))

"""A chain as a `dask.bag.Bag`, whose records stay on disk or with the cluster's workers."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Iterable
from typing import Any

import dask.bag
from dask.task_spec import DataNode, Task

from workbench.engine.driver.caching import Folder
from workbench.engine.driver.job import execute
from workbench.engine.driver.launches import launches_for
from workbench.engine.driver.planner import Planner
from workbench.engine.tasks.endpoints import Store
from workbench.engine.tasks.frames import Frame, load, raw
from workbench.engine.tasks.task import TaskSpec, run_task
from workbench.expr.functions import Field, Function, Then, walk
from workbench.io.bags import BagSource
from workbench.plan import nodes as n

_MOST_IN_GRAPH = 4 << 20
"""A graph that holds its own records runs on any scheduler, even once the cluster has gone."""


def _records(frames: Iterable[Frame], *_: object) -> list[Any]:
    return [record for frame in frames for record in load(frame).batch.rows()]


def _computed(spec: TaskSpec) -> list[Any]:
    pickled, frames = run_task(spec, {})
    report = pickle.loads(pickled)
    if report.error:
        raise report.error from report.cause
    return _records(frames)


class _KeptAlive:
    """Keeps files for as long as a graph in the kernel holds it. A copy elsewhere does nothing."""

    def __init__(self, *owners: object) -> None:
        self.owners = owners

    def __reduce__(self) -> tuple[Any, ...]:
        return _KeptAlive, ()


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


def _tasks(job: Planner, node: n.Node) -> list[tuple[Any, ...]]:
    """The function and the arguments for each partition."""
    runner, backend, partitions = job.runner, job.runner.backend, job.partitions(node)
    sink = Store(runner.step(node, counted=False), origins=False)
    if all(map(_can_wait, n.upstream(node))) and not any(part.blocks for part in partitions):
        launches = launches_for(runner, partitions, sink, None)
        return [(_computed, DataNode(None, launch.spec)) for launch in launches]
    folder = Folder(job.settings.temp_dir) if backend.folder else None
    try:
        outputs = runner.run(partitions, sink, folder=folder.path if folder else None)
    except BaseException:
        if folder:  # a traceback would keep it
            folder.remove()
        raise
    blocks = [output.whole().handle() for output in outputs]
    if sum(output.whole().total("size") for output in outputs) <= _MOST_IN_GRAPH:
        return [(_records, DataNode(None, list(map(raw, own)))) for own in backend.fetch(blocks)]
    files = DataNode(None, _KeptAlive(folder, outputs) if folder else None)
    return [(_records, frames, files) for frames in backend.for_graph(blocks)]


def to_bag(node: n.Node) -> dask.bag.Bag:
    name = f"workbench-{uuid.uuid4().hex}"
    tasks, _ = execute([node], lambda job: _tasks(job, node))
    graph: dict[Any, Task] = {
        (name, index): Task((name, index), *task) for index, task in enumerate(tasks)
    }
    return dask.bag.Bag(graph, name, len(graph))

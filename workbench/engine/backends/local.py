"""Running a stage's Dask graph on the warm pool."""

from __future__ import annotations

import math
import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import groupby
from operator import attrgetter
from typing import Any

from workbench.core.errors import ResourceError, WorkerError
from workbench.core.settings import Settings
from workbench.engine.backends import pool
from workbench.engine.backends.backend import (
    ATTEMPTS,
    GRACE,
    PATIENCE,
    Backend,
    Finished,
    Launch,
    cancelled,
    died,
    task_key,
)
from workbench.engine.backends.bags import BagPartition, run_bag_task
from workbench.engine.backends.worker import Environment
from workbench.engine.options import Options
from workbench.engine.tasks.task import run_tasks

_MOST_IN_A_CALL = 32


class Local(Backend):
    """Dask's local scheduler on the warm pool, with tasks redone if a worker dies."""

    def __init__(self, options: Options, settings: Settings, folder: str) -> None:
        super().__init__(options)
        self.settings, self.folder = settings, folder
        self.workers = settings.workers
        try:
            directory = os.getcwd()
        except FileNotFoundError as error:
            raise WorkerError("The working directory has been deleted. Go to another.") from error
        self.environment = Environment(
            directory, sys.path[:], sys.argv[:], dict(os.environ), settings.memory_limit
        )
        pool.POOL.resize(settings.workers)
        self.threads = ThreadPoolExecutor(self.workers, "workbench-task")

    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        _LocalStage(self, label, done).run(launches)


def _calls(launches: Sequence[Launch], workers: int) -> list[list[Launch]]:
    """The tasks for each call to a worker: one, or a share of a run of light ones."""
    calls = []
    for is_light, group in groupby(launches, attrgetter("is_light")):
        run = list(group)
        size = min(-(-len(run) // workers), _MOST_IN_A_CALL) if is_light else 1
        calls += [run[start : start + size] for start in range(0, len(run), size)]
    return calls


def _named(names: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    return dict(zip(names, values, strict=True))


class _LocalStage:
    """Each task of the graph is a thread that waits on a worker, so workers need not load Dask."""

    def __init__(self, backend: Local, label: str, done: Callable[[Finished], None]) -> None:
        self.backend, self.label, self.done = backend, label, done
        self.first_failed = self.failed_at = self.ended_at = math.inf

    def run(self, launches: Sequence[Launch]) -> None:
        from dask.callbacks import Callback
        from dask.local import get_async

        workers = self.backend.workers
        calls = _calls(launches, workers)
        keys = [task_key(call[0].spec.stage, call[0]) for call in calls]
        graph = self._graph(calls, keys)
        listeners = [(None, None, None, self._finished, None), *Callback.active]
        running = set[Any]()

        def submit(*call: Any) -> Any:
            running.add(future := self.backend.threads.submit(*call))
            future.add_done_callback(running.discard)
            return future

        try:
            get_async(
                submit,
                workers,
                graph,
                keys,
                cache={},
                chunksize=1,
                callbacks=listeners,
                rerun_exceptions_locally=False,
            )
        finally:
            self.ended_at = min(self.ended_at, time.monotonic())
            wait(running.copy())

    def _graph(self, calls: Sequence[list[Launch]], keys: Sequence[Any]) -> dict[Any, Any]:
        from dask.task_spec import DataNode, List, Task, TaskRef

        def inputs(names: Any) -> Any:
            return Task(None, _named, DataNode(None, names), List(*map(TaskRef, names)))

        graph: dict[Any, Any] = {}
        for key, call in zip(keys, calls, strict=True):
            launch, needs = call[0], list[Any]()
            for part in (block for block in launch.all_blocks() if isinstance(block, BagPartition)):
                needs += part.needs
                for name, (task, uses) in part.earlier_tasks(graph).items():
                    graph[name] = Task(
                        name, self._bag_task, launch.spec.partition, task, inputs(uses)
                    )
            graph[key] = Task(key, self._task, DataNode(None, call), inputs(needs))
        return graph

    def _bag_task(self, partition: int, task: bytes, inputs: dict[Any, bytes]) -> bytes | None:
        result: bytes | None = self._on_worker(partition, run_bag_task, task, inputs)[0]
        return result

    def _task(self, launches: Sequence[Launch], inputs: dict[Any, bytes]) -> list[Finished]:
        def given(block: Any) -> Any:
            return block.given(inputs) if isinstance(block, BagPartition) else block

        tasks = [(launch.spec, launch.mapped(given)) for launch in launches]
        results, attempts = self._on_worker(launches[0].spec.partition, run_tasks, tasks)
        finished = []
        for (spec, _), (pickled, frames) in zip(tasks, results or (), strict=False):
            finished.append(
                one := Finished(spec.partition, pickle.loads(pickled), frames, attempts)
            )
            if one.report.error:
                self.first_failed = min(self.first_failed, spec.partition)
                self.failed_at = min(self.failed_at, time.monotonic())
        return finished

    def _finished(self, key: Any, result: Any, *_: Any) -> None:
        for one in result if isinstance(result, list) else ():
            self.done(one)

    def _overdue(self, partition: int, began: float | None) -> bool:
        now = time.monotonic()
        if self.backend.options.cancel.is_set():
            self.ended_at = min(self.ended_at, now)
        if began is None:
            return self.ended_at < math.inf or partition > self.first_failed
        allowance = PATIENCE if partition < self.first_failed else GRACE
        return now > min(self.ended_at + GRACE, max(self.failed_at, began) + allowance)

    def _on_worker(
        self, partition: int, function: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, int]:
        """The call's result, or `None` if another task's failure stopped it; and its attempts."""
        limit = self.backend.settings.memory_limit
        for attempt in range(1, ATTEMPTS + 1):
            try:
                result = pool.POOL.run(
                    pool.Call(self.backend.environment, function, arguments),
                    limit,
                    lambda began: self._overdue(partition, began),
                )
            except pool.WorkerDied:
                continue
            except pool.CannotStart as error:
                if attempt < ATTEMPTS:
                    continue
                raise pool.cannot_start(error.__cause__) from error.__cause__
            except pool.Stopped:
                if self.ended_at < math.inf or self.first_failed == math.inf:
                    raise cancelled() from None
                result = None
            except pool.OverMemory:
                raise ResourceError(
                    f"Partition {partition} of {self.label} needs more memory than the "
                    f"memory_limit of {limit / 1e6:,.0f} MB. If one key is too large to hold, use "
                    "an aggregator that combines, such as agg.approx_quantile or agg.top_k. "
                    "Otherwise use more partitions, or raise wb.configure(memory_limit=...)."
                ) from None
            return result, attempt
        raise died([partition], self.label)

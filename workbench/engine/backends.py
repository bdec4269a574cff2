"""Where a stage's Dask graph runs: the warm pool, this process, or a cluster."""

from __future__ import annotations

import math
import os
import pickle
import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from workbench.engine.frames import Frame
from workbench.engine.options import Options
from workbench.engine.task import Report, Spec, run_task
from workbench.errors import Cancelled, ResourceError, WorkerError
from workbench.settings import Settings

ATTEMPTS = 3
GRACE = 0.3
"""After a failure, how long other tasks may go on, which keeps short ones' workers warm."""


class Finished(NamedTuple):
    partition: int
    report: Report
    frames: Any
    """The frames, or on a cluster a future for them."""
    attempts: int = 1


class Launch(NamedTuple):
    spec: Spec
    blocks: Sequence[Any]
    """What `Backend.block` gave, or a partition of the user's bag as a `Delayed`."""


class Backend(ABC):
    identity: object = "this machine"
    """Stored records can be read by any backend with the same identity."""
    folder: str | None = None
    workers: int = 1

    @abstractmethod
    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        """Run the tasks, calling `done` for each. It may end early once a report has an error."""

    def block(self, frames: Any, indices: Sequence[int]) -> Any:
        return [frames[index] for index in indices]

    def fetch(self, blocks: Sequence[Any]) -> Sequence[Sequence[Frame]]:
        return blocks


def died(partition: int, label: str) -> WorkerError:
    return WorkerError(
        f"Partition {partition} of {label} killed its worker each time it was tried. Look in it "
        "for a record that crashes a library, ends the process or exhausts memory."
    )


def _constant(value: Any) -> Any:
    return value


def graph_of(
    launches: Sequence[Launch], refer: Callable[[Any, dict[Any, Any]], Any]
) -> tuple[dict[Any, Any], list[Any]]:
    """A Dask graph of the tasks, and their keys. `refer` gives a block's node, or `None` for data."""
    from dask.task_spec import DataNode, List, Task

    name = f"workbench-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {}
    keys = []
    for launch in launches:
        nodes = [refer(block, graph) for block in launch.blocks]
        blocks: Any = DataNode(None, launch.blocks)
        if any(node is not None for node in nodes):
            pairs = zip(nodes, launch.blocks, strict=True)
            blocks = List(
                *(DataNode(None, block) if node is None else node for node, block in pairs)
            )
        # Dask starts independent tasks from the largest key down; we want the first partition first.
        keys.append((name, 999_999 - launch.spec.partition))
        graph[keys[-1]] = Task(keys[-1], run_task, DataNode(None, launch.spec), blocks)
    return graph, keys


def refer_to_bag(block: Any, graph: dict[Any, Any]) -> Any:
    from dask.task_spec import TaskRef

    if isinstance(block, list):
        return None
    if block.key not in graph:
        graph.update(block.dask)
    return TaskRef(block.key)


class Inline(Backend):
    def __init__(self, options: Options) -> None:
        self.options = options

    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        for spec, blocks in launches:
            if self.options.cancel.is_set():
                raise Cancelled("The run was cancelled.")
            inputs = [b if isinstance(b, list) else b.compute(scheduler="sync") for b in blocks]
            pickled, frames = run_task(spec, inputs)
            done(Finished(spec.partition, report := pickle.loads(pickled), frames))
            if report.error:
                return


class _Failed(Exception):
    pass


class Local(Backend):
    """Dask's multiprocessing scheduler on the warm pool, with tasks redone if a worker dies."""

    def __init__(self, options: Options, settings: Settings, folder: str) -> None:
        from workbench.engine.pool import POOL
        from workbench.engine.worker import Environment

        POOL.resize(settings.workers)
        self.options, self.settings, self.folder = options, settings, folder
        self.workers = self._max_workers = settings.workers
        self.environment = Environment(folder, folder, os.getcwd(), sys.path[:], dict(os.environ))

    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        import dask.multiprocessing

        from workbench.engine.pool import Stopped

        graph, keys = graph_of(launches, refer_to_bag)
        self._partitions = {
            key: one.spec.partition for key, one in zip(keys, launches, strict=True)
        }
        self._label, self._stop_at, self._attempts = label, math.inf, {}
        self._submitting: deque[Any] = deque()
        pending, failed = set(self._partitions.values()), []

        def finished(key: Any, result: Any, *_: Any) -> None:
            if (partition := self._partitions.get(key)) is None:
                return
            report = pickle.loads(result[0])
            done(Finished(partition, report, result[1], self._attempts.get(key, 1)))
            pending.discard(partition)
            if report.error:
                failed.append(partition)
                self._stop_at = min(self._stop_at, time.monotonic() + GRACE)
            # Earlier partitions get a moment to fail too, so that the same error is shown each time.
            if failed and min(pending, default=math.inf) > min(failed):
                raise _Failed

        starting = lambda key, *_: self._submitting.append(key)  # noqa: E731
        with ThreadPoolExecutor(self.workers) as self._threads:
            try:
                dask.multiprocessing.get(
                    graph,
                    keys,
                    pool=self,
                    chunksize=1,
                    optimize_graph=False,
                    callbacks=[(None, None, starting, finished, None)],
                )
            except (_Failed, Stopped):
                if not failed:
                    raise Cancelled("The run was cancelled.") from None
            finally:
                self._stop_at = min(self._stop_at, time.monotonic() + GRACE)

    def _deadline(self) -> float:
        if self.options.cancel.is_set():
            self._stop_at = min(self._stop_at, time.monotonic() + GRACE)
        return self._stop_at

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """The executor interface that Dask's scheduler calls."""
        return self._threads.submit(self._attempt, self._submitting.popleft(), function, *args)

    def _attempt(self, key: Any, *call: Any) -> Any:
        from dask.utils import format_bytes

        from workbench.engine.pool import POOL, OverMemory, Stopped, WorkerDied

        partition, limit = self._partitions.get(key, 0), self.settings.memory_limit
        for attempt in range(1, ATTEMPTS + 1):
            if self._deadline() < math.inf:
                raise Stopped
            self._attempts[key] = attempt
            try:
                return POOL.run((self.environment, *call), limit, self._deadline)
            except WorkerDied:
                continue
            except OverMemory:
                raise ResourceError(
                    f"Partition {partition} of {self._label} needs more memory than the "
                    f"memory_limit of {format_bytes(limit)}. If one key is too large to hold, use "
                    "an aggregator that combines, such as agg.approx_quantile or agg.top_k. "
                    "Otherwise use more partitions, or raise wb.configure(memory_limit=...)."
                ) from None
        raise died(partition, self._label)

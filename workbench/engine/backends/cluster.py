"""Running stages on the active `dask.distributed.Client`. Shuffle data stays on its workers."""

from __future__ import annotations

import importlib.util
import math
import pickle
import queue
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from dask.task_spec import DataNode, List, Task, TaskRef
from distributed import Client, Future, KilledWorker

from workbench.core.errors import UsageError, WorkerError
from workbench.engine.backends import remote
from workbench.engine.backends.bags import BagPartition
from workbench.engine.backends.local import (
    ATTEMPTS,
    GRACE,
    PATIENCE,
    Backend,
    Finished,
    Launch,
    cancelled,
    died,
    task_keys,
)
from workbench.engine.driver.stage_runner import Restart
from workbench.engine.options import Options
from workbench.engine.tasks.frames import Frame

_POLL = 0.05
_SMALL_OUTPUT = 256 << 10
"""Copying this many bytes to every worker costs less than a task for each reducer's block."""
WAIT_FOR_WORKERS = 20.0
"""How long a run waits for a new worker once it has lost them all."""

_restarts: weakref.WeakKeyDictionary[threading.Event, int] = weakref.WeakKeyDictionary()
"""For each run, known by its cancel event."""


@dataclass
class _Output:
    future: Future[Any]
    digest: bytes
    size: int
    spoilt: bool = False


class _Block(NamedTuple):
    output: _Output
    indices: Sequence[int]


def _node(block: Any, graph: dict[Any, Any]) -> Any:
    """A block as a task's argument. What it depends on is added to `graph`."""
    if isinstance(block, BagPartition):
        if block.key not in graph:
            graph.update(block.graph)
        return TaskRef(block.key)
    if not isinstance(block, _Block):
        return DataNode(None, block)
    output, indices = block
    pick, source = remote.Pick(output.digest, list(indices)), TaskRef(output.future.key)
    if output.size <= _SMALL_OUTPUT:
        return Task(None, pick, source)
    # A task of its own runs beside the mapper's output, so only this block crosses the network.
    key = f"workbench-block-{uuid.uuid4().hex}"
    graph[key] = Task(key, pick, source)
    return TaskRef(key)


def _lacking(where: str) -> WorkerError:
    return WorkerError(
        f"The workbench package is missing on {where}. Install the same version of "
        "mapreduce-workbench on the scheduler and every worker, and restart them."
    )


class Cluster(Backend):
    def __init__(self, client: Client, options: Options) -> None:
        if options.lose_worker is not None:
            raise UsageError("lose_worker works on the local pool only. Close the Client first.")
        if client.asynchronous:
            raise UsageError("Runs need a Client made with asynchronous=False.")
        self.client, self.options, self.identity = client, options, client.id
        self._threads = client.nthreads()
        self.workers = max(1, sum(self._threads.values()))
        found = client.run(importlib.util.find_spec, "workbench", on_error="ignore")
        found["the scheduler"] = client.run_on_scheduler(importlib.util.find_spec, "workbench")
        if lacking := [where for where, spec in found.items() if spec is None]:
            raise _lacking(", ".join(lacking))

    def block(self, frames: _Output, indices: Sequence[int]) -> Any:
        return _Block(frames, indices) if len(indices) else []

    def holds(self, frames: _Output) -> bool:
        return not frames.spoilt and frames.future.status in ("finished", "pending", "lost")

    def fetch(self, blocks: Sequence[Any]) -> Sequence[Sequence[Frame]]:
        graph: dict[Any, Any] = {}
        name = f"workbench-fetch-{uuid.uuid4().hex}"
        keys = [(name, index) for index in range(len(blocks))]
        for key, block in zip(keys, blocks, strict=True):
            graph[key] = Task(key, list, _node(block, graph))
        with self._explaining(blocks):
            return self.client.get(graph, keys) if keys else []

    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        graph: dict[Any, Any] = {}
        keys = task_keys(launches)
        report_keys = [(f"report-{name}", index) for name, index in keys]
        for key, report_key, (spec, blocks) in zip(keys, report_keys, launches, strict=True):
            nodes = List(*(_node(block, graph) for block in blocks))
            graph[key] = Task(key, remote.run, key, DataNode(None, spec), nodes)
            graph[report_key] = Task(report_key, remote.summary, TaskRef(key))
        futures = self.client.get(graph, keys + report_keys, sync=False)
        partitions = [launch.spec.partition for launch in launches]
        outputs = dict(zip(partitions, futures, strict=False))
        pending = dict(zip(futures[len(keys) :], partitions, strict=True))
        try:
            with self._explaining([block for launch in launches for block in launch.blocks]):
                self._gather(pending, outputs, label, done)
        finally:
            if pending and self.client.status == "running":
                self.client.cancel(futures)
                self.client.run(remote.stop, keys, on_error="ignore")

    def _gather(
        self,
        pending: dict[Future[Any], int],
        outputs: dict[int, Future[Any]],
        label: str,
        done: Callable[[Finished], None],
    ) -> None:
        first_failed = stop_at = math.inf
        killers = []
        for future in self._finishing(pending, label):
            if future is not None:
                try:
                    pickled, digest, size = future.result()
                except KilledWorker:
                    # Dask blames every task that the worker was given, so there may be several.
                    killers.append(pending.pop(future))
                    stop_at = min(stop_at, time.monotonic() + GRACE)
                    continue
                partition, report = pending.pop(future), pickle.loads(pickled)
                done(Finished(partition, report, _Output(outputs[partition], digest, size)))
                if report.error:
                    first_failed = min(first_failed, partition)
                    stop_at = min(stop_at, time.monotonic() + PATIENCE)
            if time.monotonic() > stop_at or min(pending.values(), default=0) > first_failed:
                break
        if killers:
            raise died(sorted(killers), label)

    def _finishing(
        self, pending: dict[Future[Any], int], label: str
    ) -> Iterator[Future[Any] | None]:
        """Each future as it finishes, with a `None` now and then while none does."""
        ready: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        for future in list(pending):
            future.add_done_callback(ready.put)
        checked = staffed = time.monotonic()
        while pending:
            if self.options.cancel.is_set():
                raise cancelled()
            try:
                yield ready.get(timeout=_POLL)
            except queue.Empty:
                yield None
            if self.client.status not in ("running", "connecting"):
                raise CancelledError
            # A cluster that had no workers to begin with may be scaling up from none.
            if self._threads and (now := time.monotonic()) > checked + 1:
                checked, staffed = now, now if self.client.nthreads() else staffed
                if now > staffed + WAIT_FOR_WORKERS:
                    unfinished = ", ".join(map(str, sorted(pending.values())[:20]))
                    raise WorkerError(
                        f"Every worker of the cluster died during {label}, with partitions "
                        f"{unfinished} unfinished. Look at their logs, and start new ones."
                    )

    @contextmanager
    def _explaining(self, blocks: Sequence[Any]) -> Iterator[None]:
        try:
            yield
        except remote.Changed as change:
            for block in blocks:
                if isinstance(block, _Block) and block.output.digest == change.args[0]:
                    block.output.spoilt = True
            run = self.options.cancel
            _restarts[run] = _restarts.get(run, 0) + 1
            if _restarts[run] < ATTEMPTS:
                raise Restart from None
            raise WorkerError(
                "Workers keep dying, and their work comes out differently when it is redone. "
                "Look at their logs, and for a function that is random or loops over a set."
            ) from None
        except (CancelledError, OSError) as error:
            raise WorkerError(
                "The cluster was closed or restarted during the run. Connect a new Client, or "
                "close this one to run on this machine."
            ) from error
        except ModuleNotFoundError as error:
            raise _lacking(f"a worker that joined during the run ({error})") from error

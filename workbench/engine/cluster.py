"""Running stages on the active `dask.distributed.Client`. Shuffle data stays on its workers."""

from __future__ import annotations

import importlib.util
import math
import pickle
import queue
import time
import uuid
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, KilledWorker

from workbench.engine.backends import GRACE, Backend, Finished, Launch, died, graph_of, refer_to_bag
from workbench.engine.frames import Frame
from workbench.engine.options import Options
from workbench.errors import Cancelled, UsageError, WorkerError


class _Remote(NamedTuple):
    output: Any
    indices: Sequence[int]


def _pick(output: tuple[bytes, list[Frame]], indices: Sequence[int]) -> list[Frame]:
    return [output[1][index] for index in indices]


def _refer(block: Any, graph: dict[Any, Any]) -> Any:
    if not isinstance(block, _Remote):
        return refer_to_bag(block, graph)
    # A task of its own runs beside the mapper's output, so only this block crosses the network.
    key = f"workbench-block-{uuid.uuid4().hex}"
    graph[key] = Task(key, _pick, TaskRef(block.output.key), DataNode(None, list(block.indices)))
    return TaskRef(key)


class Cluster(Backend):
    def __init__(self, client: Client, options: Options) -> None:
        if options.lose_worker is not None:
            raise UsageError("lose_worker works on the local pool only. Close the Client first.")
        self.client, self.options, self.identity = client, options, client.id
        found = client.run(importlib.util.find_spec, "workbench", on_error="ignore")
        self.workers = max(1, sum(client.nthreads().values()))
        found["the scheduler"] = client.run_on_scheduler(importlib.util.find_spec, "workbench")
        if lacking := [where for where, spec in found.items() if spec is None]:
            raise WorkerError(
                f"The workbench package is missing on {', '.join(lacking)}. Install the same "
                "version of mapreduce-workbench on the scheduler and every worker, and restart them."
            )

    def block(self, frames: Any, indices: Sequence[int]) -> Any:
        return _Remote(frames, indices) if len(indices) else []

    def fetch(self, blocks: Sequence[Any]) -> Sequence[Sequence[Frame]]:
        graph: dict[Any, Any] = {}
        keys = {i: _refer(block, graph).key for i, block in enumerate(blocks) if block}
        fetched = (
            dict(zip(keys, self.client.get(graph, list(keys.values())), strict=True))
            if keys
            else {}
        )
        return [fetched.get(index, []) for index in range(len(blocks))]

    def run(self, launches: Sequence[Launch], label: str, done: Callable[[Finished], None]) -> None:
        graph, keys = graph_of(launches, _refer)
        report_keys = [(f"{name}-report", index) for name, index in keys]
        for key, report_key in zip(keys, report_keys, strict=True):
            graph[report_key] = Task(report_key, itemgetter(0), TaskRef(key))
        futures = self.client.get(graph, keys + report_keys, sync=False)
        outputs, reports = futures[: len(keys)], futures[len(keys) :]
        ready: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending = {future.key: index for index, future in enumerate(reports)}
        for future in reports:
            future.add_done_callback(ready.put)
        stop_at = math.inf
        try:
            while pending and time.monotonic() < stop_at:
                if self.options.cancel.is_set():
                    raise Cancelled("The run was cancelled.")
                try:
                    future = ready.get(timeout=0.05)
                except queue.Empty:
                    continue
                index = pending[future.key]
                partition = launches[index].spec.partition
                try:
                    report = pickle.loads(future.result())
                except KilledWorker as error:
                    raise died(partition, label) from error
                del pending[future.key]
                done(Finished(partition, report, outputs[index]))
                if report.error:
                    stop_at = min(stop_at, time.monotonic() + GRACE)
        finally:
            if pending:
                self.client.cancel(futures)

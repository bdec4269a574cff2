"""Handing one stage's tasks to a cluster's scheduler, with the bundles that they read."""

from __future__ import annotations

import uuid
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, zip_longest
from typing import Any

from dask.task_spec import DataNode, List, Task, TaskRef
from distributed import Client, Future

from workbench.engine.backends import remote
from workbench.engine.backends.backend import Launch, task_key
from workbench.engine.backends.bags import BagPartition
from workbench.engine.backends.bundling import BundlePlan, Bundler, HeldBlock, neighbours

_LARGE_WORK = 64 << 10


def run_beside_files(
    client: Client, function: Any, parts: Sequence[tuple[str, Sequence[Any]]]
) -> list[Future[Any]]:
    """For each worker and frames that it holds, a task there. It goes before any other."""
    by_worker = defaultdict(list)
    for index, (worker, _) in enumerate(parts):
        by_worker[worker].append(index)
    futures: dict[int, Future[Any]] = {}
    for worker, indices in by_worker.items():
        name = f"workbench-{function.__name__}-{uuid.uuid4().hex}"
        graph = {
            (name, i): Task((name, i), function, remote.Slices(list(parts[i][1]))) for i in indices
        }
        submitted = client.get(graph, list(graph), workers=[worker], priority=1, sync=False)
        futures.update(zip(indices, submitted, strict=True))
    return [futures[index] for index in range(len(parts))]


class Submission:
    """Submits tasks in order, holding back those whose bundles would crowd the workers' memory."""

    def __init__(
        self, client: Client, launches: Sequence[Launch], threads: Mapping[str, int], room: int
    ) -> None:
        self._client, self._name, self._room = client, uuid.uuid4().hex, room
        self._threads = max(1, sum(threads.values()))
        self._waiting = deque(neighbours(launches, self._threads))
        # Dask would spread the tasks that share bundles, and copy the bundles to each of them.
        slots = zip_longest(*([worker] * count for worker, count in threads.items()))
        homes = [worker for slot in slots for worker in slot if worker]
        is_spread = homes and len(self._waiting) >= max(2, len(homes) // 2)
        self._homes = cycle(homes if is_spread else [None])
        self._broadcast = Bundler()
        self._broadcast_blocks: dict[int, tuple[list[Any], dict[int, Any]]] = {}
        self._work: dict[int, Future[Any]] = {}
        self.pending: dict[Future[Any], Launch] = {}
        self._bundles: dict[Future[Any], Bundler] = {}

    def __bool__(self) -> bool:
        return bool(self.pending or self._waiting)

    def unfinished(self) -> list[int]:
        waiting = (launch for group in self._waiting for launch in group)
        return sorted(launch.spec.partition for launch in (*self.pending.values(), *waiting))

    def finish(self, future: Future[Any]) -> Launch:
        del self._bundles[future]
        return self.pending.pop(future)

    def cancel(self) -> None:
        self._waiting.clear()
        if self.pending and self._client.status == "running":
            self._client.cancel(list(self.pending))
            keys = [future.key for future in self.pending]
            self._client.run(remote.stop, keys, on_error="ignore")
        self.pending, self._bundles, self._work, self._broadcast_blocks = {}, {}, {}, {}
        self._broadcast = Bundler()

    def submit_more(self) -> list[Future[Any]]:
        """The futures of as many more tasks as there is room for."""
        if not self._waiting:
            return []
        size = sum(b.size for bundler in set(self._bundles.values()) for b in bundler.bundles)
        running, by_home = len(self.pending), defaultdict[str | None, list[Any]](list)
        bundles: list[BundlePlan] = []
        while self._waiting and (size < self._room or running < 2 * self._threads):
            group, bundler = self._waiting.popleft(), Bundler()
            home = next(self._homes) if len(group) > 1 else None
            by_home[home] += [(one, bundler, *self._inputs(one, bundler)) for one in group]
            size += sum(bundle.size for bundle in bundler.bundles)
            running += len(group)
            bundles += bundler.bundles
        bundles += [bundle for bundle in self._broadcast.bundles if bundle.future is None]
        parts = [(bundle.worker, bundle.frames) for bundle in bundles]
        gathering = run_beside_files(self._client, remote.gather, parts)
        for bundle, future in zip(bundles, gathering, strict=True):
            bundle.future = future
        self._broadcast.close()
        return [future for home, tasks in by_home.items() for future in self._submit(tasks, home)]

    def _inputs(self, launch: Launch, bundler: Bundler) -> tuple[Any, dict[int, Any]]:
        """A task's blocks as the worker will find them, and what those depend on, by number."""
        blocks, needs = {}, dict[int, Any]()
        for step, own in launch.blocks.items():
            if step not in launch.broadcast:
                blocks[step], more = _placed(own, bundler)
            else:
                if id(own) not in self._broadcast_blocks:
                    self._broadcast_blocks[id(own)] = _placed(own, self._broadcast)
                blocks[step], more = self._broadcast_blocks[id(own)]
            needs |= more
        return blocks, needs

    def _submit(self, tasks: Sequence[Any], home: str | None) -> list[Future[Any]]:
        graph: dict[Any, Any] = {}
        keys = [task_key(self._name, launch) for launch, *_ in tasks]
        for key, (launch, _, blocks, needs) in zip(keys, tasks, strict=True):
            order = remote.Order(key, launch.spec._replace(work=b""), blocks, list(needs))
            inputs = List(*_references(needs.values(), graph))
            graph[key] = Task(key, remote.run, order, self._work_node(launch.spec.work), inputs)
        where: dict[str, Any] = {"workers": [home], "allow_other_workers": True} if home else {}
        futures: list[Future[Any]] = self._client.get(graph, keys, sync=False, **where)
        for future, (launch, bundler, *_) in zip(futures, tasks, strict=True):
            self.pending[future], self._bundles[future] = launch, bundler
        return futures

    def _work_node(self, work: Any) -> Any:
        """Functions that hold a lot of data cross to each worker once, as a broadcast does."""
        if len(work) < _LARGE_WORK:
            return DataNode(None, work)
        if id(work) not in self._work:
            key = f"workbench-functions-{uuid.uuid4().hex}"
            graph = {key: Task(key, bytes, DataNode(None, work))}
            (self._work[id(work)],) = self._client.get(graph, [key], sync=False)
        return TaskRef(self._work[id(work)].key)


def _placed(blocks: Sequence[Any], bundler: Bundler) -> tuple[list[Any], dict[int, Any]]:
    placed: list[Any] = []
    needs: dict[int, Any] = {}
    for block in blocks:
        if isinstance(block, BagPartition):
            needs[-id(block)] = block
            placed.append(-id(block))
        else:
            places = bundler.places(block) if type(block) is HeldBlock else []
            needs.update((bundle.number, bundle) for bundle, _ in places)
            placed.append([(bundle.number, index) for bundle, index in places])
    return placed, needs


def _references(needs: Iterable[Any], graph: dict[Any, Any]) -> list[TaskRef]:
    """A bag's tasks are added to `graph`."""
    references = []
    for need in needs:
        if isinstance(need, BagPartition) and need.key not in graph:
            graph.update(need.graph)
        references.append(TaskRef(need.key if isinstance(need, BagPartition) else need.future.key))
    return references

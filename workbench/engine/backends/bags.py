"""Running the tasks of a Dask bag that is a source, within the stage that reads it."""

from __future__ import annotations

import pickle
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.core.errors import ReadError, UsageError
from workbench.engine.backends.pickling import dumps, ship, unship
from workbench.io.bags import BagSource


def bag_partitions(source: BagSource) -> list[BagPartition]:
    from dask.base import optimize

    (bag,) = optimize(source.bag.map_partitions(list))
    graph = dict(bag.__dask_graph__())
    return [BagPartition(key, graph) for key in bag.__dask_keys__()]


@dataclass
class BagPartition:
    key: Any
    graph: Mapping[Any, Any]

    @property
    def needs(self) -> list[Any]:
        return list(self.graph[self.key].dependencies)

    def _shipped(self, key: Any) -> bytes:
        try:
            return ship(self.graph[key])
        except Exception as error:
            raise UsageError(f"The bag cannot be sent to a worker ({error}).") from error

    def earlier_tasks(self, known: Container[Any]) -> dict[Any, tuple[bytes, list[Any]]]:
        """The tasks before the last that are not `known`: each pickled, with the keys it needs."""
        found: dict[Any, tuple[bytes, list[Any]]] = {}
        wanted = self.needs
        while wanted:
            if (key := wanted.pop()) not in found and key not in known:
                found[key] = self._shipped(key), list(self.graph[key].dependencies)
                wanted += found[key][1]
        return found

    def given(self, inputs: Mapping[Any, bytes]) -> _LastTask:
        return _LastTask(self._shipped(self.key), {key: inputs[key] for key in self.needs})

    def computed(self) -> Any:
        from dask.local import get_sync

        return pickle.loads(dumps(get_sync(self.graph, self.key)))


@dataclass
class _LastTask:
    """A partition's records, computed by the worker that reads them so that they stay there."""

    task: bytes
    inputs: Mapping[Any, bytes]

    def __iter__(self) -> Iterator[Any]:
        yield from _result(self.task, self.inputs)


def _result(task: bytes, inputs: Mapping[Any, bytes]) -> Any:
    try:
        return unship(task)({key: pickle.loads(value) for key, value in inputs.items()})
    except Exception as error:
        raise ReadError(f"The bag failed: {type(error).__name__}: {error}") from error


def run_bag_task(task: bytes, inputs: Mapping[Any, bytes]) -> bytes:
    return dumps(_result(task, inputs))

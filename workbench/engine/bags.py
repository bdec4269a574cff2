"""Dask bags in and out."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from workbench.batch import Values
from workbench.errors import UsageError, brief
from workbench.plan.source import Chunk, Reject, Source, Split

if TYPE_CHECKING:
    pass


class BagSource(Source):
    def __init__(self, bag: Any) -> None:
        import dask.bag

        if not isinstance(bag, dask.bag.Bag):
            raise UsageError(f"Expected a dask.bag.Bag, not {brief(bag)}.")
        self.bag = bag

    def partitions(self) -> list[Any]:
        delayed: list[Any] = self.bag.map_partitions(list).to_delayed()
        return delayed

    def fields(self) -> None:
        return None

    def size(self) -> int:
        return self.default_partitions() << 20

    def default_partitions(self) -> int:
        return int(self.bag.npartitions)

    def stamp(self) -> Hashable:
        return str(self.bag.name)

    def splits(self, count: int, fields: frozenset[str] | None) -> Sequence[Split]:
        raise NotImplementedError("the engine puts the bag's own tasks in its graph")

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        yield Chunk(Values(copy.deepcopy(list(self.bag.compute(scheduler="sync")))))

"""Dask collections as sources. Their tasks join the graph of the stage that reads them."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from workbench.batch import Batch, Values
from workbench.core.errors import UsageError, brief
from workbench.io.snapshots import frame_batch, series_batch
from workbench.plan.source import Chunk, Reject, Source, Split


class BagSource(Source):
    def __init__(self, bag: Any) -> None:
        import dask.bag

        if not isinstance(bag, dask.bag.Bag):
            raise UsageError(f"Expected a dask.bag.Bag, not {brief(bag)}.")
        self.bag = bag

    def fields(self) -> tuple[str, ...] | None:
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
        for batch in batches_in(list(self.bag.compute(scheduler="sync"))):
            yield Chunk(Values(copy.deepcopy(batch.rows())))


class DaskFrameSource(BagSource):
    """A Dask DataFrame or Series, as a bag whose partitions each hold one batch."""

    def __init__(self, frame: Any) -> None:
        import dask.bag
        from dask.delayed import delayed

        (empty,) = _as_batch(frame._meta)
        self._fields = tuple(empty.columns) if frame.ndim == 2 else None
        batches = [delayed(_as_batch, pure=True)(part) for part in frame.to_delayed()]
        super().__init__(dask.bag.from_delayed(batches))

    def fields(self) -> tuple[str, ...] | None:
        return self._fields


def _as_batch(partition: Any) -> list[Any]:
    return [frame_batch(partition) if partition.ndim == 2 else series_batch(partition)]


def batches_in(items: list[Any]) -> list[Batch]:
    """The items of a `BagSource`'s bag as batches."""
    return items if items and isinstance(items[0], Batch) else [Values(items)]

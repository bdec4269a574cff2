"""The tasks of a `sample`, which keeps the same records whatever the partitions.

Where the records' order is promised, a record's position decides. Elsewhere its fingerprint does,
with the number of earlier records that have the same one, so the fingerprints are shuffled.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.batch import Groups
from workbench.engine.tasks.chunks import kept
from workbench.engine.tasks.endpoints import Loader, Store
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.task import Head, Sink, Step, Task
from workbench.plan.sampling import fingerprint, picked
from workbench.plan.source import Chunk


@dataclass
class Fingerprinter(Sink):
    """Stores the records, and then a frame for each bucket of their fingerprints and positions."""

    step: Step
    buckets: int

    def drain(self, chunks: Iterator[Chunk], task: Task) -> None:
        found = [np.empty(0, np.uint64)]

        def noted(chunk: Chunk) -> Chunk:
            found.append(np.fromiter(map(fingerprint, chunk.batch.rows()), np.uint64))
            return chunk

        Store(self.step).drain(map(noted, chunks), task)
        prints = np.concatenate(found)
        groups = Groups((prints % np.uint64(self.buckets)).astype(np.intp), self.buckets)
        for start, stop in pairwise(groups.bounds.tolist()):
            positions = groups.order[start:stop]
            task.writer.add((prints[positions], positions), stop - start, 0)


@dataclass
class Drawer(Head):
    """Draws from some buckets, and writes a frame of the positions kept for each partition."""

    step: Step
    fraction: float
    seed: int

    def read(self, task: Task) -> Iterator[Chunk]:
        shares = [
            [np.concatenate(arrays) for arrays in zip(*map(load, block), strict=True)]
            for block in task.blocks[self.step.id]
        ]
        prints = np.concatenate([own for own, _ in shares])
        groups = Groups(np.unique(prints, return_inverse=True)[1], len(prints))
        earlier = np.empty(len(prints), np.uint64)
        earlier[groups.order] = np.arange(len(prints)) - groups.bounds[groups.codes[groups.order]]
        mask, start = picked(prints, earlier, self.fraction, self.seed), 0
        for _, positions in shares:
            task.writer.add(positions[mask[start : start + len(positions)]], 0, 0)
            start += len(positions)
        return iter(())


@dataclass
class SampleReader(Head):
    """Reads a stored partition, and keeps the records that are drawn."""

    step: Step
    loader: Loader
    fraction: float
    seed: int
    start: int | None
    """The position of its first record among all; `None` if its own blocks list those kept."""

    def read(self, task: Task) -> Iterator[Chunk]:
        mask, start = self._mask(task), 0
        for chunk in self.loader.read(task):
            yield kept(chunk, mask[start : start + len(chunk.batch)])
            start += len(chunk.batch)

    def _mask(self, task: Task) -> Any:
        count = self.loader.count
        if self.start is not None:
            positions = np.arange(self.start, self.start + count, dtype=np.uint64)
            return picked(np.zeros(count, np.uint64), positions, self.fraction, self.seed)
        mask = np.zeros(count, np.bool_)
        for (frame,) in task.blocks[self.step.id]:
            mask[load(frame)] = True
        return mask

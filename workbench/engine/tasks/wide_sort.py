"""The two halves of a sort whose reducers are too many to each read from every mapper.

A few tasks first merge the mappers' runs, each over a wide range. Reducers then read even shares.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.batch import Numbers, Tuples, concat
from workbench.batch.compaction import compact
from workbench.batch.sizes import slices, weight
from workbench.engine.tasks.chunks import coalesced
from workbench.engine.tasks.endpoints import Loader
from workbench.engine.tasks.segments import KeyTally
from workbench.engine.tasks.sorting import RangeReader, sorted_order, tally_sorted_keys
from workbench.engine.tasks.task import Head, Step, Task
from workbench.plan.source import Chunk


@dataclass
class RunMerger(Head):
    """Writes the range of `reader` in order, as tuples of the keys, the record and its mapper."""

    step: Step
    reader: RangeReader
    frame_records: int

    def read(self, task: Task) -> Iterator[Chunk]:
        descending = self.reader.descending
        for piece in self.reader.pieces:
            mappers, shares = zip(
                *self.reader.shares(piece, task.blocks[self.step.id]), strict=True
            )
            senders = Numbers(np.repeat(mappers, list(map(len, shares))))
            parts = Tuples.parts_of(compact(concat(shares)), len(descending) + 1)
            del shares
            order = sorted_order(parts[:-1], descending)
            items = Tuples(*parts, senders).take(order)
            del parts
            each = weight(items) // max(1, len(items))
            for batch in slices(items, self.frame_records):
                task.writer.add(Chunk(batch), len(batch), each * len(batch))
        return iter(())


@dataclass
class MergedReader(Head):
    """Reads a reducer's share of what `RunMerger`s wrote, and measures it as `RangeReader` does."""

    step: Step
    loader: Loader
    keys: int
    reducers: int
    mappers: int

    def read(self, task: Task) -> Iterator[Chunk]:
        tally, sent = KeyTally(self.reducers), np.zeros(self.mappers, np.int64)
        task.report.notes[self.step.id] = tally.load, sent
        for chunk in coalesced(self.loader.read(task), self.loader.count, task.spec.budget):
            *keys, records, senders = Tuples.parts_of(chunk.batch, self.keys + 2)
            sent += np.bincount(np.asarray(senders.numbers()), minlength=self.mappers)
            tally.load.records_out += len(records)
            if task.spec.measure:
                tally_sorted_keys(tally, keys[0] if len(keys) == 1 else Tuples(*keys))
            yield from map(Chunk, slices(records))

"""The heads and sinks that involve no shuffle."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from workbench.batch import Batch, Columns, Values
from workbench.batch.compaction import compact
from workbench.batch.sizes import footprint, slices, weight
from workbench.core.errors import Location, RecordError
from workbench.core.records import field_names
from workbench.engine.measurements import LEFT_OUT, MAX_TRAPPED, LeftOutRow, Trapped
from workbench.engine.tasks.chunks import sliced
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.task import Head, Sink, Step, Task, WrongGuess
from workbench.io.bags import batches_in
from workbench.plan.source import Chunk, LeftOut, Misfit, Split


@dataclass
class Reader(Head):
    step: Step
    split: Split
    fields: frozenset[str] | None
    trap: bool

    def read(self, task: Task) -> Iterator[Chunk]:
        def reject(text: Any, cause: Exception, location: Location) -> None:
            if isinstance(cause, LeftOut):
                task.report.tallies[self.step.id, LEFT_OUT] += 1
                if len(task.report.left_out) < MAX_TRAPPED:
                    row = LeftOutRow(text, str(cause), location)
                    task.report.left_out.append((self.step.id, row))
                return
            if not self.trap:
                raise RecordError(self.step.label, text, cause, location)
            task.trap(self.step, 1, [Trapped(self.step.label, text, cause, location)])

        try:
            yield from self.split.read(self.fields, reject)
        except Misfit as misfit:
            raise WrongGuess(self.step.id, misfit.correction) from None


@dataclass
class BagReader(Head):
    step: Step

    def read(self, task: Task) -> Iterator[Chunk]:
        (records,) = task.blocks[self.step.id]
        return (Chunk(part) for batch in batches_in(list(records)) for part in slices(batch))


@dataclass
class Loader(Head):
    """Reads stored records: from `skip`, and `count` of them."""

    step: Step
    skip: int
    count: int

    def read(self, task: Task) -> Iterator[Chunk]:
        return self.window(load(frame) for block in task.blocks[self.step.id] for frame in block)

    def window(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        start, stop = self.skip, self.skip + self.count
        for chunk in chunks:
            if start < len(chunk.batch) and stop > 0:
                yield sliced(chunk, max(0, start), stop)
            start, stop = start - len(chunk.batch), stop - len(chunk.batch)


def names_in(batch: Batch) -> dict[Any, None]:
    """The fields that any record has, in the order met."""
    if isinstance(batch, Columns):
        return dict.fromkeys(batch.columns)
    rows = batch.rows()
    shapes = map(tuple, rows if Values(rows).all_of_type(dict) else map(field_names, rows))
    return {name: None for shape in dict.fromkeys(shapes) for name in shape}


@dataclass
class Store(Sink):
    step: Step
    origins: bool = True
    limit: int | None = None

    def drain(self, chunks: Iterator[Chunk], task: Task) -> None:
        stored = 0
        for chunk in chunks:
            if self.limit is not None:
                chunk = sliced(chunk, 0, self.limit - stored)
            batch, stored = compact(chunk.batch), stored + len(chunk.batch)
            origin = chunk.origin if self.origins else None
            task.writer.add(Chunk(batch, origin), len(batch), weight(batch), footprint(batch))
            if stored == self.limit:
                break


@dataclass
class Count(Sink):
    step: Step

    def drain(self, chunks: Iterator[Chunk], task: Task) -> int:
        return sum(len(chunk.batch) for chunk in chunks)


@dataclass
class Consume(Sink):
    step: Step
    consumer: Callable[[Iterator[Chunk], int], Any]

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Any:
        return self.consumer(chunks, task.spec.partition)

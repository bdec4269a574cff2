"""A broadcast join on a worker: the stored small side becomes a table, once for all its tasks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from workbench.batch import Batch, concat
from workbench.batch.compaction import compact
from workbench.batch.keying import hashes, is_packed
from workbench.batch.sizes import SLICE
from workbench.core.errors import UsageError
from workbench.core.keys import key_hash
from workbench.engine.measurements import MAX_CULPRITS
from workbench.engine.tasks.chunks import coalesced
from workbench.engine.tasks.endpoints import Loader, names_in
from workbench.engine.tasks.evaluator import Evaluator
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.join_index import Places
from workbench.engine.tasks.join_table import Matches, Probe, Shape, Table
from workbench.engine.tasks.segments import check_keys
from workbench.engine.tasks.task import Head, Operator, Step, Task, WrongGuess
from workbench.expr.functions import Function
from workbench.plan.source import Chunk


@dataclass
class SmallSide:
    """Reads the side that is broadcast, from the blocks that a task has under this step's id."""

    step: Step
    key: Function
    partitions: Sequence[tuple[Loader, int]]
    """Each one's window on its blocks, and how many those are."""
    memory: int
    """The most that its table may take."""

    def chunks(self, task: Task) -> Iterator[Chunk]:
        blocks = iter(task.blocks[self.step.id])
        for loader, count in self.partitions:
            frames = [frame for block in islice(blocks, count) for frame in block]
            yield from (chunk for chunk in loader.window(map(load, frames)) if len(chunk.batch))

    def records(self, chunks: Sequence[Chunk], shape: Shape, task: Task) -> tuple[Shape, Batch]:
        """The shape, now with this side's fields, and the records."""
        evaluate, batches = Evaluator(self.step, task), []
        for chunk in chunks:
            records = evaluate(shape.record, chunk)
            if shape.merges:
                shape = shape.with_names(names_in(records), shape.build_left)
            batches.append(shape.narrowed(records, shape.build_left))
        return shape, compact(concat(batches))

    def table(self, shape: Shape, task: Task) -> Table:
        table = task.shared(self.step.id, lambda: self._built(shape, task))
        if table.can_be_changed:  # so that no task sees what another's functions did
            return table.with_records(self.records(list(self.chunks(task)), shape, task)[1])
        return table

    def _built(self, shape: Shape, task: Task) -> Table:
        chunks, evaluate = list(self.chunks(task)), Evaluator(self.step, task)
        shape, records = self.records(chunks, shape, task)
        pieces = [evaluate(self.key, chunk) for chunk in chunks]
        try:
            table = Table(shape, compact(concat(pieces)), records)
            if not is_packed(table.keys):
                hashes(table.keys)  # what no shuffle could route is refused here too
        except (TypeError, UsageError):
            for keys, chunk in zip(pieces, chunks, strict=True):
                check_keys(self.step, keys, chunk)
            raise
        if task.spec.careful and not table.pads:
            table.origin = next(coalesced(iter(chunks), 1 << 62, 1 << 62), Chunk(records)).origin
        shape.note_kinds(table.keys, shape.build_left, self.step, task)
        return table


@dataclass
class BroadcastJoin(Operator):
    step: Step
    shape: Shape
    key: Function
    small: SmallSide
    guesses = True

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        table = self.small.table(self.shape, task)
        shape, evaluate = table.shape, Evaluator(self.step, task)
        task.report.notes[self.step.id] = matches = Matches()
        probe = Probe(table, matches, task.spec.measure)
        multiplies = task.spec.measure and not shape.filters and table.repeats
        hits = np.zeros(len(table.keys) + 1 if multiplies else 0, np.int64)  # the last: no key
        if table.index.rehashes and not task.limited:
            chunks = coalesced(chunks, 4 * len(table.keys), task.spec.budget // 2)
        try:
            for chunk in chunks:
                places = self._places(table, keys := evaluate(self.key, chunk), chunk)
                shape.note_kinds(keys, not shape.build_left, self.step, task)
                records = evaluate(shape.record, chunk)
                if shape.merges:
                    self._note_names(names_in(records), shape, matches)
                if multiplies:
                    np.add.at(hits, places, 1)
                records = shape.narrowed(records, not shape.build_left)
                yield from probe(Chunk(records, chunk.origin), places)
                if shape.optional and _drops_few(matches):
                    yield from chunks
        finally:  # a limit may end the task early
            if probe.marks:
                matches.matched = np.packbits(probe.matched_records())
        if multiplies:
            matches.hits, sizes = hits[:-1], table.groups.sizes
            top = np.argsort(-matches.hits * sizes, kind="stable")[:MAX_CULPRITS].tolist()
            matches.culprits = {code: (table.keys.row(code), int(sizes[code])) for code in top}

    def _places(self, table: Table, keys: Batch, chunk: Chunk) -> Places:
        try:
            if not is_packed(keys):
                key_hash(keys.row(0))  # what no shuffle could route is refused here too
            return table.index.find(keys)
        except (TypeError, UsageError):
            check_keys(self.step, keys, chunk)
            raise

    def _note_names(self, names: dict[Any, None], shape: Shape, matches: Matches) -> None:
        """A left field that was not foreseen may change the name of a right one."""
        assert shape.merge
        matches.names |= names
        clashes = (names.keys() - shape.left_names.keys()) & shape.right_names.keys()
        if not shape.build_left and clashes - set(shape.merge.shared):
            raise WrongGuess(self.step.id, names)

    def learn(self, correction: dict[Any, None]) -> None:
        self.shape.left_names |= correction


def _drops_few(matches: Matches) -> bool:
    return matches.streamed >= SLICE and 4 * matches.streamed_unmatched < matches.streamed


@dataclass
class Leftovers(Head):
    """The part of a broadcast join that must wait until every partition has been matched."""

    step: Step
    shape: Shape
    small: SmallSide
    matched: Any
    """As in `Matches`."""

    def read(self, task: Task) -> Iterator[Chunk]:
        shape, records = self.small.records(list(self.small.chunks(task)), self.shape, task)
        return shape.leftovers(records, np.unpackbits(self.matched, count=len(records)).view(bool))

"""The range shuffle.

Each mapper writes sorted runs in small frames, and reports evenly spaced keys: its boundaries.
The kernel sorts the boundaries and cuts them evenly. A reducer reads the frames in its range.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from workbench.batch import Batch, Indices, Tuples, concat
from workbench.batch.compaction import compact
from workbench.batch.order import among_first, argsort
from workbench.batch.runs import changes
from workbench.batch.sizes import even_bounds, slices, weight
from workbench.core.errors import UsageError
from workbench.core.ordering import sort_key
from workbench.engine.tasks.chunks import parsed_fields
from workbench.engine.tasks.evaluator import Evaluator
from workbench.engine.tasks.exposure import NOTHING, changeable
from workbench.engine.tasks.frames import load
from workbench.engine.tasks.segments import KeyTally
from workbench.engine.tasks.task import Head, Sink, Step, Task
from workbench.expr.functions import Function
from workbench.plan.source import Chunk

_FRAME_BYTES = 4 << 20
_SMALL_FRAME_BYTES = 512 << 10
"""A smaller frame would cost more to write and load than its readers would save."""


def sorted_order(keys: Sequence[Batch], descending: Sequence[bool]) -> Indices:
    try:
        return argsort(keys, descending)
    except TypeError:
        pass  # a later key needs an order only where the earlier ones tie
    ranks = [sort_key(row, descending) for row in Tuples(*keys).rows()]
    try:
        return np.array(sorted(range(len(ranks)), key=ranks.__getitem__), np.intp)
    except TypeError as error:
        raise UsageError(f"the keys have no order: {error}. Sort by one kind of value.") from error


def _sorted(items: Batch, descending: Sequence[bool]) -> Tuples:
    """Sort `(*keys, record)` tuples."""
    parts = Tuples.parts_of(items, len(descending) + 1)
    order = sorted_order(parts[:-1], descending)
    return _taken(parts, order)


def _taken(parts: Sequence[Batch], order: Indices) -> Tuples:
    return Tuples(*(part.take(order) for part in parts))


class Boundary(NamedTuple):
    """The start of a stretch of a run."""

    keys: tuple[Any, ...]
    place: tuple[int, int]
    """The mapper and the frame. Among equal keys it gives the input's order."""
    offset: int
    records: int


class Runs(NamedTuple):
    records_in: int
    boundaries: list[list[Boundary]]


@dataclass
class RunSorter(Sink):
    step: Step
    keys: tuple[Function, ...]
    descending: tuple[bool, ...]
    reducers: int
    top: int | None
    """Where a limit follows, how many records can matter."""
    least_frames: int

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Runs:
        evaluate, boundaries = Evaluator(self.step, task), []
        held: list[Batch] = []
        records = heaviness = 0
        packs_first = self.top is None and changeable(self.keys) == NOTHING
        for chunk in chunks:
            records += len(chunk.batch)
            if packs_first:  # packed once, as both the keys and the records
                chunk = Chunk(compact(chunk.batch), chunk.origin)
            items = Tuples(
                *(compact(evaluate(key, parsed_fields(chunk))) for key in self.keys), chunk.batch
            )
            held.append(compact(self._contenders(items)))
            heaviness += weight(held[-1])
            if self.top is not None and sum(map(len, held)) > 2 * self.top + 4096:
                held = [self._run(held)]
                heaviness = weight(held[0])
            if heaviness > task.spec.budget:
                boundaries.append(self._write(self._run(held), task))
                held, heaviness = [], 0
        if held:
            boundaries.append(self._write(self._run(held), task))
        return Runs(records, boundaries)

    def _contenders(self, items: Tuples) -> Batch:
        """Without those that the first key alone puts outside the top."""
        first = items.parts[0]
        if self.top is None or not 0 < 4 * self.top < len(items):
            return items
        while isinstance(first, Tuples) and first.parts[0].missing() is None:
            first = first.parts[0]
        ahead = among_first(first, self.top, self.descending[0])
        return items if ahead is None else items.take(np.flatnonzero(ahead))

    def _run(self, held: list[Batch]) -> Batch:
        items = concat(held)
        held.clear()
        parts = Tuples.parts_of(items, len(self.keys) + 1)
        return _taken(parts, sorted_order(parts[:-1], self.descending)[: self.top])

    def _write(self, run: Batch, task: Task) -> list[Boundary]:
        if not len(run):
            return []
        for_even_cuts = min(16 * self.reducers, 256) if self.reducers > 1 else 1
        total = weight(run)
        count = min(len(run), max(for_even_cuts, len(run) // 4096, total // _FRAME_BYTES))
        bounds, each = even_bounds(len(run), count), total // len(run)
        keys = Tuples(*Tuples.parts_of(run, len(self.keys) + 1)[:-1])
        firsts, boundaries = keys.take(np.array(bounds[:-1])).rows(), []
        frames = min(count, max(self.least_frames, total // _SMALL_FRAME_BYTES))
        for first, last in pairwise(even_bounds(count, frames)):
            start, stop = bounds[first], bounds[last]
            frame = task.writer.add(run.slice(start, stop), stop - start, each * (stop - start))
            place = task.spec.partition, frame
            boundaries += [
                Boundary(firsts[i], place, bounds[i] - start, bounds[i + 1] - bounds[i])
                for i in range(first, last)
            ]
        return boundaries


class Piece(NamedTuple):
    """A range that fits in memory: from `low` up to `high`, in these frames of the blocks."""

    low: Boundary
    high: Boundary | None
    frames: list[tuple[tuple[int, int], int, int, bool, bool]]
    """Each frame's place, its block, its index there, and whether `low` and `high` may cut it."""


@dataclass
class RangeReader(Head):
    step: Step
    descending: tuple[bool, ...]
    pieces: list[Piece]
    reducers: int
    mappers: int

    def read(self, task: Task) -> Iterator[Chunk]:
        tally, sent = KeyTally(self.reducers), [0] * self.mappers
        task.report.notes[self.step.id] = tally.load, sent
        blocks = task.blocks[self.step.id]
        for piece in self.pieces:
            shares = []
            for mapper, share in self.shares(piece, blocks):
                shares.append(share)
                sent[mapper] += len(share)
            items = concat(shares)
            del shares
            if len(items):
                *keys, records = _sorted(items, self.descending).parts
                del items
                tally.load.records_out += len(records)
                if task.spec.measure:
                    tally_sorted_keys(tally, keys[0] if len(keys) == 1 else Tuples(*keys))
                yield from map(Chunk, slices(records))

    def shares(self, piece: Piece, blocks: Sequence[Any]) -> Iterator[tuple[int, Batch]]:
        """The piece's records in each frame, and the mapper that sent them."""
        for place, block, index, cut_low, cut_high in piece.frames:
            items = load(blocks[block][index])
            start = self._cut(items, place, piece.low) if cut_low else 0
            stop = self._cut(items, place, piece.high) if cut_high and piece.high else len(items)
            yield place[0], items.slice(start, stop)

    def _cut(self, items: Batch, place: tuple[int, int], boundary: Boundary) -> int:
        if place == boundary.place:
            return boundary.offset
        keys = Tuples(*Tuples.parts_of(items, len(self.descending) + 1)[:-1])
        bisect = bisect_left if place > boundary.place else bisect_right
        return bisect(
            range(len(keys)),
            sort_key(boundary.keys, self.descending),
            key=lambda index: sort_key(keys.row(index), self.descending),
        )


def tally_sorted_keys(tally: KeyTally, keys: Batch) -> None:
    starts = np.concatenate(([0], np.flatnonzero(changes(keys)) + 1))
    sizes = np.diff(starts, append=len(keys))
    tally.load.keys += len(starts)
    tally.load.records_if_combined += len(keys)
    tally.keep_top(keys.take(starts), sizes, sizes, sizes, sizes * 0)

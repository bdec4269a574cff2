"""Scanning sorted records. A key may span chunks and partitions, so each hands on an `Edge`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.batch import Batch, Columns, Tuples, Values, concat
from workbench.batch.compaction import compact
from workbench.batch.runs import changes
from workbench.batch.sizes import weight
from workbench.core.errors import RecordError
from workbench.engine.tasks.chunks import coalesced
from workbench.engine.tasks.evaluator import Evaluator
from workbench.engine.tasks.task import Operator, Sink, Step, Task
from workbench.expr.columns import merged
from workbench.expr.functions import RECORD, DictOf, Function, TupleOf
from workbench.plan.scan import Scan, ScanFailure, Stretch
from workbench.plan.source import Chunk

_CHUNK = 65_536


class Edge(NamedTuple):
    """What later records need to know of some records: a summary of those of the last key."""

    key: Any
    summaries: list[Any]
    has_one_key: bool


def continues(edge: Edge | None, key: Any) -> bool:
    return edge is not None and not changes(Values([edge.key, key]))[0]


def joined(step: Step, scans: Sequence[Scan], earlier: Edge | None, later: Edge) -> Edge:
    """The edge of two neighbouring runs of records."""
    if earlier is None:
        return later
    if not later.has_one_key or not continues(earlier, later.key):
        return later._replace(has_one_key=False)
    try:
        each = zip(scans, earlier.summaries, later.summaries, strict=True)
        return earlier._replace(summaries=[scan.merge(a, b) for scan, a, b in each])
    except Exception as error:
        raise step.blame(RecordError(step.label, later.key, error)) from error


class _Items:
    """A batch of `(record, key, *values)`, with a value for each scan."""

    def __init__(self, step: Step, scans: Sequence[Scan], batch: Batch) -> None:
        self.step, self.scans = step, scans
        self.records, self.keys, *self.values = Tuples.parts_of(batch, len(scans) + 2)
        self.starts = np.concatenate(([True], changes(self.keys)))

    def results(self, edge: Edge | None) -> list[Batch]:
        goes_on = edge and continues(edge, self.keys.row(0))
        befores = edge.summaries if edge and goes_on else [None] * len(self.scans)
        try:
            return [
                scan.scan(Stretch(values, self.starts), before)
                for scan, values, before in zip(self.scans, self.values, befores, strict=True)
            ]
        except ScanFailure as failure:
            cause = failure.__cause__ or failure
            error = RecordError(self.step.label, self.records.row(failure.index), cause)
            raise self.step.blame(error) from cause

    def edge(self) -> Edge:
        count = len(self.starts)
        start = count - 1 - int(self.starts[::-1].argmax())
        try:
            each = zip(self.scans, self.values, strict=True)
            summaries = [scan.summary(values.slice(start, count)) for scan, values in each]
        except Exception:
            self.results(None)  # names the record at fault
            raise
        return Edge(self.keys.row(start), summaries, start == 0)


@dataclass
class ItemMaker(Operator):
    """Evaluates the user's functions, once, ahead of both passes."""

    step: Step
    key: Function
    values: tuple[Function, ...]

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task)
        item = TupleOf((DictOf({}, base=RECORD), self.key, *self.values))
        for chunk in coalesced(chunks, _CHUNK, task.spec.budget // 16):
            yield Chunk(compact(evaluate(item, chunk)))


class Ends(NamedTuple):
    head: Batch
    """The first items, as many as a scan looks ahead."""
    edge: Edge | None


def lookahead(scans: Sequence[Scan]) -> int:
    return max(scan.ahead for scan in scans)


@dataclass
class EndFinder(Sink):
    """The first pass: stores the items, and reports what the neighbouring partitions need."""

    step: Step
    scans: Sequence[Scan]

    def drain(self, chunks: Iterator[Chunk], task: Task) -> Ends:
        head: Batch = Values([])
        edge = None
        for chunk in chunks:
            task.writer.add(chunk, len(chunk.batch), weight(chunk.batch))
            head = leading([head, chunk.batch], lookahead(self.scans))
            own = _Items(self.step, self.scans, chunk.batch).edge()
            edge = joined(self.step, self.scans, edge, own)
        return Ends(head, edge)


def leading(batches: Sequence[Batch], count: int) -> Batch:
    """The first `count` records of the batches."""
    taken = []
    for batch in batches:
        if count and len(batch):
            taken.append(batch.take(np.arange(min(count, len(batch)))))
            count -= len(taken[-1])
    return concat(taken)


@dataclass
class Scanner(Operator):
    """The second pass: gives each record with its new fields."""

    step: Step
    scans: Mapping[str, Scan]
    before: Edge | None = None
    after: Batch | None = None
    """The first items of the later partitions."""

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        scans, edge = list(self.scans.values()), self.before
        for batch, later in self._with_later(chunks, lookahead(scans)):
            items = _Items(self.step, scans, batch)
            seen = _Items(self.step, scans, concat([batch, later])) if len(later) else items
            results = (result.slice(0, len(batch)) for result in seen.results(edge))
            added = Columns(dict(zip(self.scans, results, strict=True)), len(batch))
            yield Chunk(merged(items.records, added))
            edge = joined(self.step, scans, edge, items.edge())

    def _with_later(self, chunks: Iterator[Chunk], count: int) -> Iterator[tuple[Batch, Batch]]:
        """Each batch, with the `count` items that follow it."""
        waiting: deque[Batch] = deque()
        for chunk in chunks:
            waiting.append(chunk.batch)
            while waiting and sum(map(len, waiting)) - len(waiting[0]) >= count:
                yield waiting.popleft(), leading(waiting, count)
        while waiting:
            yield waiting.popleft(), leading([*waiting, self.after or Values([])], count)

"""The per-record steps, fused one after another within a task."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Values
from workbench.batch.layouts import Mask
from workbench.batch.sizes import SLICE
from workbench.engine.tasks.chunks import Expanded, Picked, kept, parsed_fields, sliced
from workbench.engine.tasks.evaluator import Evaluator, merged, record_error
from workbench.engine.tasks.task import Operator, Relearn, Step, Task
from workbench.expr.columns import Flattened, flattened
from workbench.expr.functions import Field, Function, Python, Then, TupleOf
from workbench.expr.reshaping import Kind, converted, items_of, kind_of
from workbench.plan.source import Chunk


@dataclass
class PerRecord(Operator):
    step: Step
    function: Function
    trap: bool

    def _survivors(self, evaluate: Evaluator, chunk: Chunk, task: Task) -> Mask:
        """Trap the records that failed, and mark the others."""
        mask = np.ones(len(chunk.batch), np.bool_)
        for index, cause in sorted(evaluate.failures.items()):
            task.trap(self.step, record_error(self.step, chunk, index, cause))
            mask[index] = False
        return mask


class Mapper(PerRecord):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task, self.trap)
        for chunk in chunks:
            result = Chunk(evaluate(self.function, chunk), chunk.origin)
            yield (
                kept(result, self._survivors(evaluate, chunk, task))
                if evaluate.failures
                else result
            )


class Filterer(PerRecord):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task, self.trap)
        for chunk in chunks:
            mask = self._truth(evaluate(self.function, parsed_fields(chunk)), evaluate, chunk)
            if evaluate.failures:
                mask = mask & self._survivors(evaluate, chunk, task)
            yield kept(chunk, mask)

    def _truth(self, results: Batch, evaluate: Evaluator, chunk: Chunk) -> Mask:
        if isinstance(results, Numbers):
            return results.array.astype(np.bool_, copy=False)
        rows = results.rows()
        if Values(rows).all_of_type(bool):
            return np.frombuffer(bytes(rows), np.bool_)
        mask = np.zeros(len(rows), np.bool_)
        try:
            return np.frombuffer(bytes([1 if row else 0 for row in rows]), np.bool_)
        except Exception:  # a result, such as an array, that is neither true nor false
            for index, row in enumerate(rows):
                try:
                    mask[index] = bool(row)
                except Exception as error:
                    if not self.trap:
                        raise record_error(self.step, chunk, index, error) from error
                    evaluate.failures.setdefault(index, error)
            return mask


class FlatMapper(PerRecord):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate, size = Evaluator(self.step, task, self.trap), 8
        for whole in chunks:
            start = 0
            while start < len(whole.batch):
                chunk = sliced(whole, start, start + size)
                start, given = start + size, 0
                for result in self._flatten(evaluate, chunk, task):
                    given += len(result.batch)
                    yield result
                # Aim at a slice of output, however many records each input gives.
                size = max(1, min(8 * size, SLICE, 2 * SLICE * len(chunk.batch) // max(1, given)))

    def _flatten(self, evaluate: Evaluator, chunk: Chunk, task: Task) -> Iterator[Chunk]:
        flat = evaluate.unrolled(self.function, chunk)
        if flat is None:
            # A trapped record must give nothing, so its generator is run to the end first.
            function = Then(self.function, Python(_listed)) if self.trap else self.function
            lists = evaluate(function, chunk)
            if evaluate.failures:
                alive = zip(lists.rows(), self._survivors(evaluate, chunk, task), strict=True)
                lists = Values([result if ok else () for result, ok in alive])
            if (records := flattened(lists)) is None:
                yield from self._stream(lists.rows(), chunk)
                return
            flat = Flattened(records, lists)
        yield Chunk(flat.records, chunk.origin and Expanded(chunk.origin, flat.lists))

    def _stream(self, results: list[Any], chunk: Chunk) -> Iterator[Chunk]:
        records: list[Any] = []
        owners: list[int] = []
        for index, result in enumerate(results):
            items = None
            while True:
                before = len(records)
                try:
                    items = iter(items_of(result)) if items is None else items
                    records += islice(items, SLICE - before)
                except MemoryError:
                    raise
                except (Exception, SystemExit) as error:
                    raise record_error(self.step, chunk, index, error, self.function) from error
                owners += [index] * (len(records) - before)
                if len(records) < SLICE:
                    break
                yield Chunk(
                    Values(records), chunk.origin and Picked(chunk.origin, np.array(owners))
                )
                records, owners = [], []
        yield Chunk(Values(records), chunk.origin and Picked(chunk.origin, np.array(owners)))


def _listed(result: Any) -> list[Any]:
    return list(items_of(result))


class PartitionMapper(FlatMapper):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        records = [record for chunk in chunks for record in chunk.batch.rows()]
        yield from super().apply(iter([Chunk(Values([records]))]), task)


@dataclass
class Typer(Operator):
    step: Step
    kinds: dict[str, Kind]
    guesses = True

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task)
        for chunk in chunks:
            texts = {name: evaluate(Field(name, known=True), chunk).rows() for name in self.kinds}
            found = {name: kind_of(texts[name], kind) for name, kind in self.kinds.items()}
            if found != self.kinds:
                raise Relearn(self.step.id, found)
            typed: dict[str, Batch] = {
                name: Values(converted(texts[name], kind))
                for name, kind in found.items()
                if kind in (Kind.INT, Kind.FLOAT)
            }
            batch = merged(chunk.batch, Columns(typed, len(chunk.batch))) if typed else chunk.batch
            yield Chunk(batch, chunk.origin)

    def learn(self, correction: dict[str, Kind]) -> None:
        self.kinds = {name: max(kind, correction[name]) for name, kind in self.kinds.items()}


@dataclass
class Masker(Operator):
    """Keeps the records of one partition that a mask, packed in bits, marks."""

    step: Step
    bits: Any

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        mask, start = np.unpackbits(self.bits).view(np.bool_), 0
        for chunk in chunks:
            yield kept(chunk, mask[start : start + len(chunk.batch)])
            start += len(chunk.batch)


@dataclass
class Throttle(Operator):
    """Feeds records in growing slices, so that a `limit` does little needless work."""

    step: Step
    first: int
    singly_from: int | None = None

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        task.limited = True
        return self._slices(chunks, task)

    def _slices(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        size, fed = max(1, self.first), 0
        for chunk in chunks:
            start = 0
            while start < len(chunk.batch):
                if self.singly_from is not None and fed >= self.singly_from:
                    size = 1
                task.report.notes[self.step.id] = fed
                piece = sliced(chunk, start, start + size)
                yield piece
                start, fed = start + size, fed + len(piece.batch)
                size = min(max(size, fed // 2), 1 << 20)


@dataclass
class Prober(Operator):
    """Evaluates functions only to learn whether any record has the field `name`."""

    step: Step
    functions: tuple[Function, ...]
    name: str

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task, trap=True)
        for chunk in chunks:
            evaluate(TupleOf(self.functions), chunk)
            if task.report.names.get((self.step.id, self.name)):
                return
            yield chunk

"""The per-record steps, fused one after another within a task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Indices, Values
from workbench.batch.compaction import transposed
from workbench.batch.gaps import Sparse
from workbench.batch.layouts import Mask
from workbench.batch.sizes import SLICE, footprint
from workbench.core.errors import Location
from workbench.engine.measurements import MISSING, Trapped
from workbench.engine.tasks.chunks import Picked, kept, parsed_fields, sliced
from workbench.engine.tasks.evaluator import Evaluator, record_error, users_record
from workbench.engine.tasks.task import Operator, Step, Task, WrongGuess
from workbench.expr import tree
from workbench.expr.columns import LEAST_RECORDS, merged
from workbench.expr.expression import Expression, can_repeat, tree_of, users_parts
from workbench.expr.functions import RECORD, Field, Function, Present, TupleOf
from workbench.expr.kernels import truth
from workbench.expr.kernels.lists import flattened
from workbench.expr.kernels.operands import as_columns
from workbench.expr.kernels.reshaping import plain_ints
from workbench.expr.reshaping import Complete, Kind, converted, items_of, kind_of
from workbench.plan.source import Chunk, Origin

_FIRST_SLICE = 8
_MOST_BYTES = 64 << 20


@dataclass
class PerRecord(Operator):
    step: Step
    function: Function
    trap: bool
    wanted: frozenset[str] | None = None
    """The fields that later steps need, if not all."""

    def _narrowed(self, chunk: Chunk) -> Chunk:
        if self.wanted is None or (columns := Sparse.columns_of(chunk.batch)) is None:
            return chunk
        columns = {name: column for name, column in columns.items() if name in self.wanted}
        return Chunk(Sparse.of(columns, len(chunk.batch)), chunk.origin)

    def _survivors(self, evaluate: Evaluator, chunk: Chunk, task: Task) -> Mask:
        """Trap the records that failed, and mark the others."""
        failed = evaluate.failed(len(chunk.batch))

        def listed() -> Iterator[Trapped]:
            records = kept(chunk, failed).batch.rows()
            for record, (index, cause) in zip(
                records, sorted(evaluate.failures.items()), strict=True
            ):
                location = chunk.origin.locate(index) if chunk.origin else None
                yield Trapped(self.step.label, users_record(record), cause, location)

        task.trap(self.step, len(evaluate.failures), listed())
        return ~failed


def _as_many_as_fit(given: int, result: Batch, task: Task) -> int:
    """How many inputs give a batch of bounded size, if `given` of them gave `result`."""
    return max(1, given * min(task.spec.budget // 8, _MOST_BYTES) // max(1, footprint(result)))


class Mapper(PerRecord):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate, size = Evaluator(self.step, task, self.trap), _FIRST_SLICE
        own = list(users_parts(self.function))
        for number, whole in enumerate(chunks):
            if not own:
                size = len(whole.batch)
            elif (
                not number
                and len(whole.batch) > size
                and can_repeat(self.function, (trial := sliced(whole, 0, size)).batch)
            ):
                # A trial that is thrown away, so that the batch need not be cut.
                size = _as_many_as_fit(size, evaluate(self.function, trial), task)
            start = 0
            while start < len(whole.batch):
                chunk = sliced(whole, start, start + size)
                made = as_columns(evaluate(self.function, chunk))
                if (
                    self.wanted is not None
                    and type(made) is Values
                    and 0 < len(made) < LEAST_RECORDS
                ):
                    made = transposed(made)  # so that it is narrowed as the larger batches are
                result = self._narrowed(Chunk(made, chunk.origin))
                start += len(chunk.batch)
                if own and (start < len(whole.batch) or len(chunk.batch) > _FIRST_SLICE):
                    size = min(16 * size, _as_many_as_fit(len(chunk.batch), result.batch, task))
                failed = evaluate.failures
                yield kept(result, self._survivors(evaluate, chunk, task)) if failed else result


class Filterer(PerRecord):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task, self.trap)
        for chunk in chunks:
            fields = parsed_fields(chunk)
            mask = self._truth(evaluate(self.function, fields, as_test=True), evaluate, chunk)
            dropped = ~mask
            if evaluate.failures:
                survivors = self._survivors(evaluate, chunk, task)
                mask, dropped = mask & survivors, dropped & survivors
            if task.spec.measure and (count := self._for_missing(fields, dropped, evaluate)):
                task.report.tallies[self.step.id, MISSING] += count
            yield kept(self._narrowed(chunk), mask)

    def _truth(self, results: Batch, evaluate: Evaluator, chunk: Chunk) -> Mask:
        try:
            return truth(results)
        except Exception:  # a result, such as an array, that is neither true nor false
            mask = np.zeros(len(results), np.bool_)
            for index, row in enumerate(results.rows()):
                try:
                    mask[index] = bool(row)
                except Exception as error:
                    if not self.trap:
                        raise record_error(self.step, chunk, index, error) from error
                    evaluate.failures.setdefault(index, error)
            return mask

    @cached_property
    def _conditions(self) -> list[tuple[Function, Function]]:
        """Each part of the condition, with the test that nothing that it reads is missing."""
        whole = tree_of(self.function)
        parts = tree.conjuncts(whole) if tree.is_callable(whole) else [whole]
        if isinstance(whole, Complete):
            return [(whole, whole)]
        reads_record = isinstance(self.function, Expression) and RECORD in self.function.arguments
        whole_record = (RECORD,) * reads_record
        return [(part, Present((*tree.fields_in(part), *whole_record))) for part in parts]

    def _for_missing(self, chunk: Chunk, dropped: Mask, evaluate: Evaluator) -> int:
        """How many of the dropped records had a missing value, and failed no other test."""
        filled = [truth(evaluate(present, chunk)) for _, present in self._conditions]
        dropped = dropped & ~np.logical_and.reduce(filled)
        for (part, _), present in zip(self._conditions, filled, strict=True):
            if (judged := dropped & present).any():
                dropped[judged] = truth(evaluate(tree.Tentative((part,)), kept(chunk, judged)))
        return int(np.count_nonzero(dropped))


@dataclass
class _Expanded:
    """The origin of the records that each record of a batch gave."""

    origin: Origin
    sizes: Callable[[], Indices]

    @cached_property
    def _picked(self) -> Picked:
        sizes = self.sizes()
        return Picked(self.origin, np.arange(len(sizes), dtype=np.int32).repeat(sizes))

    def __reduce__(self) -> tuple[Any, ...]:
        return Picked, (self.origin, self._picked.picks)

    def locate(self, index: int) -> Location | None:
        return self._picked.locate(index)


class FlatMapper(PerRecord):
    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate, size = Evaluator(self.step, task, self.trap), _FIRST_SLICE
        for whole in chunks:
            start = 0
            while start < len(whole.batch):
                chunk = sliced(whole, start, start + size)
                start, given, fitting = start + size, 0, 4 * SLICE
                for result in self._flatten(evaluate, chunk, task):
                    given += len(result.batch)
                    fitting = min(4 * SLICE, _as_many_as_fit(len(result.batch), result.batch, task))
                    yield result
                # Aim at one batch of output, however many records each input gives.
                size = max(1, min(16 * size, fitting * len(chunk.batch) // max(1, given)))

    def _flatten(self, evaluate: Evaluator, chunk: Chunk, task: Task) -> Iterator[Chunk]:
        if (flat := evaluate.unrolled(self.function, chunk)) is None:
            flat = flattened(lists := evaluate(self.function, chunk))
            if flat is None and self.trap:
                # A trapped record must give nothing, so its generator is run to the end first.
                flat = flattened(evaluate.listed(lists))
            if flat is None:
                yield from self._stream(lists.rows(), chunk, task)
                return
        origin = chunk.origin and _Expanded(chunk.origin, flat.sizes)
        made = self._narrowed(Chunk(as_columns(flat.records), origin))
        if evaluate.failures:
            made = kept(made, self._survivors(evaluate, chunk, task).repeat(flat.sizes()))
        yield made

    def _stream(self, results: list[Any], chunk: Chunk, task: Task) -> Iterator[Chunk]:
        size = _FIRST_SLICE
        records: list[Any] = []
        ends: list[int] = []

        def made() -> Chunk:
            """`ends` has an entry for each of the latest inputs."""
            owners = np.arange(index + 1 - len(ends), index + 1).repeat(np.diff([0, *ends]))
            return Chunk(Values(records), chunk.origin and Picked(chunk.origin, owners))

        for index, result in enumerate(results):
            items = None
            while True:
                try:
                    items = iter(items_of(result)) if items is None else items
                    records += islice(items, size - len(records))
                except MemoryError:
                    raise
                except (Exception, SystemExit) as error:
                    raise record_error(self.step, chunk, index, error, self.function) from error
                ends.append(end := len(records))
                if end < size:
                    break
                yield made()
                size = min(16 * size, SLICE, _as_many_as_fit(size, Values(records), task))
                records, ends = [], []
        if records:
            yield made()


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
            unsure = [name for name, kind in self.kinds.items() if kind is not Kind.TEXT]
            texts = {name: evaluate(Field(name, known=True), chunk).rows() for name in unsure}
            typed: dict[str, Batch] = {
                name: ints
                for name, own in texts.items()
                if self.kinds[name] is Kind.INT and (ints := plain_ints(own))
            }
            texts = {name: own for name, own in texts.items() if name not in typed}
            found = {name: kind_of(texts.get(name, ()), kind) for name, kind in self.kinds.items()}
            if found != self.kinds:
                raise WrongGuess(self.step.id, found)
            typed |= {
                name: Values(converted(own, found[name]))
                for name, own in texts.items()
                if found[name] in (Kind.INT, Kind.FLOAT)
            }
            batch = merged(chunk.batch, Columns(typed, len(chunk.batch))) if typed else chunk.batch
            yield Chunk(batch, chunk.origin)

    def learn(self, correction: dict[str, Kind]) -> None:
        self.kinds = {name: max(kind, correction[name]) for name, kind in self.kinds.items()}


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
    glances: bool
    """Whether none is known to have it, so that the first other names will do."""

    def apply(self, chunks: Iterator[Chunk], task: Task) -> Iterator[Chunk]:
        evaluate = Evaluator(self.step, task, trap=True)
        for chunk in chunks:
            evaluate(TupleOf(self.functions), chunk)
            key = self.step.id, self.name
            if task.report.names.get(key) or (self.glances and key in task.report.other_names):
                return
            yield chunk

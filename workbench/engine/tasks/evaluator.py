"""Evaluating the plan's functions a batch at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import compress
from typing import Any, TypeAlias, TypeVar

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.batch.gaps import Gapped
from workbench.batch.layouts import Mask
from workbench.batch.lists import Lists
from workbench.core.errors import RecordError, UsageError
from workbench.core.missing import is_missing
from workbench.core.records import ABSENT, as_dict, field_names, member_of
from workbench.engine.tasks.exposure import changeable, exposed
from workbench.engine.tasks.record_parts import FieldNames, column_of, frozen_keys, half_of
from workbench.engine.tasks.repetition import distinct_inputs
from workbench.engine.tasks.task import Step, Task
from workbench.expr import columns, tree
from workbench.expr import functions as f
from workbench.expr.columnar import Columnar
from workbench.expr.columns import holds_dicts, merged
from workbench.expr.doubts import Doubts
from workbench.expr.expression import Expression, is_users, tree_of
from workbench.expr.helpers import Called
from workbench.expr.kernels import interleaved, members, truth
from workbench.expr.kernels.lists import Flattened, flattened
from workbench.expr.kernels.reshaping import exploded, parsed
from workbench.expr.kernels.spreading import expanded, has_mutable, uniform
from workbench.expr.kinds import Watch
from workbench.expr.reshaping import Explode, Frozen, Parse, items_of
from workbench.plan.source import Chunk

T = TypeVar("T")
Inputs: TypeAlias = dict[int, Batch]
"""The values of a tree's leaves, by their `id`."""


class _Failure(Exception):
    def __init__(self, index: int, cause: BaseException) -> None:
        self.index, self.cause = index, cause


def _call_each(function: Callable[[Any], Any]) -> Callable[[list[Any], Iterator[Any]], None]:
    call = function.function if type(function) is f.Python else function

    def loop(out: list[Any], items: Iterator[Any]) -> None:
        for item in items:  # map() would take the function's StopIteration for the end
            out.append(call(item))

    return loop


def _listed(result: Any) -> list[Any]:
    return list(items_of(result))


def users_record(record: Any) -> Any:
    """The plan's own pair may hold it."""
    return getattr(record, "original", record) if isinstance(record, tuple) else record


def record_error(
    step: Step, chunk: Chunk, index: int, cause: BaseException, function: f.Function = f.RECORD
) -> RecordError:
    record = chunk.batch.row(index)
    read = tree.fields_in(tree_of(function))
    missing = tuple(sorted({str(field) for field in read if is_missing(field(record))}))
    hint = ""
    if missing and isinstance(cause, TypeError | AttributeError):
        names = ", ".join(map(repr, missing))
        hint = f". It is missing {names}; drop_missing({names}) leaves such records out."
    elif isinstance(function, Parse) and isinstance(cause, UsageError):
        hint = '. With on_error="trap", such records are set aside.'
    location = chunk.origin.locate(index) if chunk.origin else None
    record = users_record(record)
    error = RecordError(
        step.label, record, cause, location, hint, {str(one): one(record) for one in read}
    )
    error.position, error.missing_fields = step.position, missing
    return error


class Evaluator:
    """Applies functions for one step of one task, noting which fields its records had."""

    def __init__(self, step: Step, task: Task, trap: bool = False) -> None:
        self.step, self.report, self.trap = step, task.report, trap
        self.failures: dict[int, BaseException] = {}
        """When trapping, why each record of the last chunk failed. Its result is a stand-in."""
        self._test: f.Function | None = None
        self._changeable = cache(lambda function: changeable([function]))
        self._watches: dict[f.Function, Watch] = {}

    def __call__(self, function: f.Function, chunk: Chunk, as_test: bool = False) -> Batch:
        """With `as_test`, only the truth of each result is wanted."""
        self._test = function if as_test else None
        return self._blaming(self._evaluate, function, chunk)

    def unrolled(self, function: f.Function, chunk: Chunk) -> Flattened | None:
        """What a `flat_map` function gives, if that can be found a batch at a time."""
        self._test = None
        return self._blaming(self._unrolled, function, chunk)

    def listed(self, results: Batch) -> Batch:
        """The last chunk's `flat_map` results as lists. One that raises joins the `failures`."""
        return self._loop(_call_each(_listed), results.rows())

    def _blaming(
        self, compute: Callable[[f.Function, Batch], T], function: f.Function, chunk: Chunk
    ) -> T:
        self.failures = {}
        try:
            return compute(function, chunk.batch)
        except _Failure as failure:
            error = record_error(self.step, chunk, failure.index, failure.cause, function)
        raise error

    def _unrolled(self, function: f.Function, batch: Batch) -> Flattened | None:
        if len(batch) < columns.LEAST_RECORDS:
            return None
        if isinstance(function, Explode):
            return exploded(function, batch, self._evaluate(function.field, batch))
        if not tree.is_transparent(lowered := tree_of(function)):
            return None
        leaves = (leaf for leaf in tree.leaves(lowered) if leaf is not lowered)
        inputs = {id(leaf): self._evaluate(leaf, batch) for leaf in leaves}
        doubts = self._doubts(lowered, batch)
        flat = columns.unrolled(lowered, inputs, len(batch), doubts)
        if not flat or not doubts or not doubts.marks.any():
            return flat
        lists = Lists.of_sizes(flat.records, flat.sizes())
        return flattened(self._settled(f.Then(function, f.Python(_listed)), batch, lists, doubts))

    def _evaluate(self, function: f.Function, batch: Batch) -> Batch:
        match function:
            case f.Record():
                return batch
            case Called() if isinstance(batch, Columns):
                return batch
            case f.Constant(value=value):
                return Repeated(value, len(batch))
            case f.Python() | Expression():
                return self._users(function, batch)
            case tree.Branch():
                return self._branch(function, batch)
            case Parse() if groups := parsed(
                function, batch, self._evaluate, doubts := Doubts.among(len(batch))
            ):
                return self._settled(function, batch, groups, doubts)
            case Columnar() if (made := function.on_columns(batch, self._evaluate)) is not None:
                return made
            case f.Field():
                return self._field(function, batch)
            case f.Half(index=index) if (half := half_of(batch, index)) is not None:
                return half
            case f.Part(index=index, width=width):
                return Tuples.parts_of(batch, width)[index]
            case f.Then(first=first, second=second):
                given = exposed(self._evaluate(first, batch), self._changeable(second))
                return self._evaluate(second, given)
            case f.TupleOf(parts=parts) if parts:
                return Tuples(*(self._evaluate(member, batch) for member in parts))
            case f.DictOf():
                return self._dict(function, batch)
            case f.Present(parts=parts):
                present = np.ones(len(batch), np.bool_)
                for member in parts:
                    if (missing := self._evaluate(member, batch).missing()) is not None:
                        present &= ~missing
                return Numbers(present)
            case Frozen() if (keys := frozen_keys(batch)) is not None:
                return keys
        for field in function.children():
            self._evaluate(field, batch)  # only to note whether the records have it
        if isinstance(function, f.Renamed) and isinstance(batch, Columns):
            with contextlib.suppress(UsageError):  # a clash, which is each record's own error
                names = function.names(batch.columns)
                return Columns({new: batch.columns[old] for new, old in names.items()}, len(batch))
        return self._loop(_call_each(function), batch.rows())

    def _users(self, function: f.Python | Expression, batch: Batch) -> Batch:
        # Lowered again for each batch, since another step's function may have set a variable.
        lowered = tree_of(function) if len(batch) >= columns.LEAST_RECORDS else None
        if lowered and (found := self._by_distinct(function, lowered, batch)):
            return found
        if isinstance(function, Expression):
            return self._expression(function, batch)
        whole = self._on_columns(function, lowered, batch, {id(f.RECORD): batch})
        return whole or self._loop(_call_each(function), batch.rows())

    def _by_distinct(self, function: f.Function, lowered: f.Function, batch: Batch) -> Batch | None:
        """A costly function without effects, once for each combination of the fields it reads."""
        if not (found := distinct_inputs(function, lowered, batch)):
            return None
        (distinct, codes), failures, self.failures = found, self.failures, {}
        try:
            results, failed = self._evaluate(function, distinct), self.failed(len(distinct))
        except _Failure:  # to be found again, on the record that has it first
            return None
        finally:
            self.failures = failures
        if has_mutable(results):
            return None
        if not failed.any():
            return expanded(results, codes)
        return self._settled(function, batch, expanded(results, codes), Doubts(failed.take(codes)))

    def failed(self, count: int) -> Mask:
        mask = np.zeros(count, np.bool_)
        mask[list(self.failures)] = True
        return mask

    def _doubts(self, lowered: f.Function, batch: Batch) -> Doubts | None:
        return Doubts.among(len(batch)) if self.trap or tree.expects_odd_records(lowered) else None

    def _settled(
        self, function: f.Function, batch: Batch, made: Batch, doubts: Doubts | None
    ) -> Batch:
        """`made`, with what the definition gives for the doubted records."""
        if not doubts or not doubts.marks.any():
            return made
        with self._only(doubts.marks):
            own = batch.keep(doubts.marks)
            if isinstance(function, Expression):
                results = self._compiled_loop(function, self._arguments(function, own), len(own))
            else:
                results = self._loop(_call_each(function), own.rows())
        mended = doubts.marks & ~self.failed(len(batch))
        if not mended.any():
            return made
        return interleaved(mended, uniform(results.keep(mended[doubts.marks])), made.keep(~mended))

    @contextlib.contextmanager
    def _only(self, marks: Mask) -> Iterator[None]:
        """Gives the failures among the marked records their places in the whole batch."""
        places, earlier = np.flatnonzero(marks), self.failures
        own = [index for index in earlier if marks[index]]
        self.failures = dict(
            zip(places.searchsorted(own).tolist(), map(earlier.__getitem__, own), strict=True)
        )
        try:
            yield
        except _Failure as failure:
            raise _Failure(int(places[failure.index]), failure.cause) from None
        self.failures = {int(places[index]): why for index, why in self.failures.items()} | earlier

    def _loop(
        self, loop: Callable[[list[Any], Iterator[Any]], None], items: Iterable[Any]
    ) -> Batch:
        if self.failures:  # no more of the user's code may see those records, or their stand-ins
            alive = ~self.failed(len(items := list(items)))
            with self._only(alive):
                results = self._loop(loop, compress(items, alive))
            return Values(Gapped(results, alive).rows())
        out: list[Any] = []
        remaining = iter(items)
        while True:
            try:
                loop(out, remaining)
                return Values(out)
            except MemoryError:
                raise
            except (Exception, SystemExit) as error:
                if not self.trap:
                    raise _Failure(len(out), error) from None
                self.failures.setdefault(len(out), error)
                out.append(None)

    def _expression(self, expression: Expression, batch: Batch) -> Batch:
        if expression.may_be_name and (field := expression.as_field(FieldNames(batch))):
            for argument in expression.arguments:
                self.report.names[self.step.id, str(argument)] = True
            return self._field(field, batch)
        inputs = self._arguments(expression, batch)
        whole = self._on_columns(expression, tree_of(expression), batch, inputs)
        return whole or self._compiled_loop(expression, inputs, len(batch))

    def _arguments(self, expression: Expression, batch: Batch) -> Inputs:
        arguments = expression.compiled.arguments.values()
        return {id(one): self._evaluate(one, batch) for one in arguments}

    def _compiled_loop(self, expression: Expression, inputs: Inputs, count: int) -> Batch:
        values = [inputs[id(one)].rows() for one in expression.compiled.arguments.values()]
        if len(values) > 1:
            return self._loop(expression.compiled.loop, zip(*values, strict=True))
        return self._loop(expression.compiled.loop, values[0] if values else range(count))

    def _branch(self, branch: tree.Branch, batch: Batch) -> Batch:
        """A node that the plan made, or took from a tree."""
        if isinstance(branch, tree.If) and any(map(is_users, f.walk(branch))):
            return self._chosen(branch, batch)
        inputs = {id(leaf): self._evaluate(leaf, batch) for leaf in tree.leaves(branch)}
        whole = self._on_columns(branch, branch, batch, inputs)
        return whole or self._loop(_call_each(branch), batch.rows())

    def _chosen(self, choice: tree.If, batch: Batch) -> Batch:
        """Each way on its own records alone, since on the others the user's code may raise."""
        test, *ways = choice.operands
        mask = truth(self._evaluate(test, batch))
        results = []
        for way, marks in zip(ways, (mask, ~mask), strict=True):
            self._note_names(way, batch)
            with self._only(marks):
                results.append(self._evaluate(way, batch.keep(marks)))
        return interleaved(mask, *results)

    def _note_names(self, function: f.Function, batch: Batch) -> None:
        for part in f.walk(function):
            if isinstance(part, f.Field) and not part.known:
                self._field(part, batch)

    def _on_columns(
        self, function: f.Function, lowered: f.Function | None, batch: Batch, inputs: Inputs
    ) -> Batch | None:
        if function not in self._watches:
            self._watches[function] = Watch(function)
        watch = self._watches[function]
        for met in watch.see(batch, lambda side: columns.on_columns(side, inputs, len(batch))):
            self.report.tallies[self.step.id, met] += 1
        if len(batch) < columns.LEAST_RECORDS or not lowered or not tree.is_transparent(lowered):
            return None
        if function is self._test:
            lowered = tree.Call((lowered,), bool, lenient=False)
        made = columns.on_columns(
            lowered, inputs, len(batch), doubts := self._doubts(lowered, batch)
        )
        return made and self._settled(function, batch, made, doubts)

    def _dict(self, function: f.DictOf, batch: Batch) -> Batch:
        computed = {name: self._evaluate(part, batch) for name, part in function.computed.items()}
        added = Columns(computed, len(batch))
        if function.base is None:
            return added
        base = self._evaluate(function.base, batch)
        if not holds_dicts(base):
            base = self._loop(_call_each(as_dict), base.rows())
            base = Values([row or {} for row in base.rows()]) if self.failures else base
        return merged(base, added) if computed else base

    def _field(self, field: f.Field, batch: Batch) -> Batch:
        if field.path:
            return self._path(field, batch)
        if not field.known and field.default is None:
            self._note(field.name, batch, field.name)
        return column_of(batch, field.name, field.default)

    def _path(self, field: f.Field, batch: Batch) -> Batch:
        if not field.known and field.default is None:
            self._note(field.name, batch, field.name)
        owners = column_of(batch, field.name, None if field.default is None else ABSENT)
        is_whole = True
        for depth, name in enumerate(field.path, 1):
            shown = ".".join((str(field.name), *field.path[:depth]))
            if field.default is None and (found := members(owners, name)) is not None:
                self.report.names[self.step.id, shown], owners = True, found
                continue
            is_whole = False
            if field.default is None:
                self._note_member(shown, owners.rows(), name)
            owners = Values([member_of(owner, name) for owner in owners.rows()])
        if is_whole:
            return owners
        return Values([field.default if value is ABSENT else value for value in owners.rows()])

    def _note(self, shown: str, batch: Batch, name: str) -> None:
        key = self.step.id, shown
        if len(batch) and not self.report.names.get(key):
            self.report.names[key] = name in FieldNames(batch)
            if not self.report.names[key]:
                self.report.other_names.setdefault(key, list(field_names(batch.row(0))))

    def _note_member(self, shown: str, parents: list[Any], name: str) -> None:
        key = self.step.id, shown
        if self.report.names.get(key):
            return
        for parent in parents:
            if parent is not ABSENT and parent is not None:
                self.report.names[key] = member_of(parent, name) is not ABSENT
                if self.report.names[key]:
                    return
                if key not in self.report.other_names:
                    prefix = shown.removesuffix(name)
                    names = () if type(parent) in (list, tuple) else field_names(parent)
                    self.report.other_names[key] = [f"{prefix}{one}" for one in names]

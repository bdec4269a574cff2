"""Evaluating the plan's functions a batch at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import attrgetter, contains
from typing import Any

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.core.errors import RecordError
from workbench.core.keys import Container
from workbench.core.missing import is_missing
from workbench.core.records import ABSENT, ATOMS, HALVES, as_dict, field_names, field_of, member_of
from workbench.engine.tasks.repetition import distinct_inputs, has_mutable
from workbench.engine.tasks.task import Step, Task
from workbench.expr import columns, tree
from workbench.expr import functions as f
from workbench.expr.columnar import Columnar
from workbench.expr.columns import Flattened, merged
from workbench.expr.expression import Expression, tree_of
from workbench.expr.helpers import Called
from workbench.expr.kernels import interleaved, members, truth
from workbench.expr.kernels.reshaping import exploded, parsed
from workbench.expr.kernels.spreading import expanded
from workbench.expr.kinds import Watch
from workbench.expr.reshaping import Explode, Frozen, Parse
from workbench.plan.source import Chunk


class _Failure(Exception):
    def __init__(self, index: int, cause: BaseException) -> None:
        self.index, self.cause = index, cause


def _call_each(function: Callable[[Any], Any]) -> Callable[[list[Any], Iterator[Any]], None]:
    def loop(out: list[Any], items: Iterator[Any]) -> None:
        for item in items:  # map() would take the function's StopIteration for the end
            out.append(function(item))

    return loop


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
    location = chunk.origin.locate(index) if chunk.origin else None
    if isinstance(record, tuple):  # the plan's own pair may hold the user's record
        record = getattr(record, "original", record)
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
        self._opaque: set[f.Function] = set()
        self._watches: dict[f.Function, Watch] = {}

    def __call__(self, function: f.Function, chunk: Chunk, as_test: bool = False) -> Batch:
        """With `as_test`, only the truth of each result is wanted."""
        self.failures, self._test = {}, function if as_test else None
        try:
            return self._evaluate(function, chunk.batch)
        except _Failure as failure:
            error = record_error(self.step, chunk, failure.index, failure.cause, function)
        raise error

    def unrolled(self, function: f.Function, chunk: Chunk) -> Flattened | None:
        """What a `flat_map` function gives, if that can be found a batch at a time."""
        if len(chunk.batch) < columns.LEAST_RECORDS:
            return None
        if isinstance(function, Explode):
            return exploded(function, chunk.batch, self(function.field, chunk))
        if not tree.is_transparent(lowered := tree_of(function)):
            return None
        inputs = {
            id(leaf): self(leaf, chunk) for leaf in tree.leaves(lowered) if leaf is not lowered
        }
        return columns.unrolled(lowered, inputs, len(chunk.batch))

    def _evaluate(self, function: f.Function, batch: Batch) -> Batch:
        match function:
            case f.Record():
                return batch
            case Called() if isinstance(batch, Columns):
                return batch
            case f.Constant(value=value):
                return Repeated(value, len(batch))
            case f.Python() | Expression() if found := self._by_distinct(function, batch):
                return found
            case f.Python(function=own):
                whole = self._on_columns(function, batch, {id(f.RECORD): batch})
                return whole or self._loop(_call_each(own), batch.rows())
            case tree.Branch():
                return self._branch(function, batch)
            case Parse() if (groups := parsed(function, batch, self._evaluate)) is not None:
                return groups
            case Columnar() if (made := function.on_columns(batch, self._evaluate)) is not None:
                return made
            case f.Field():
                return self._field(function, batch)
            case Expression():
                return self._expression(function, batch)
            case f.Half(index=index) if (half := _half(batch, index)) is not None:
                return half
            case f.Part(index=index, width=width):
                return Tuples.parts_of(batch, width)[index]
            case f.Then(first=first, second=second):
                return self._evaluate(second, self._evaluate(first, batch))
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
            case Frozen() if (keys := _frozen(batch)) is not None:
                return keys
        for field in function.children():
            self._evaluate(field, batch)  # only to note whether the records have it
        if isinstance(function, f.Renamed) and isinstance(batch, Columns):
            names = function.names(batch.columns)
            return Columns({new: batch.columns[old] for new, old in names.items()}, len(batch))
        return self._loop(_call_each(function), batch.rows())

    def _by_distinct(self, function: f.Function, batch: Batch) -> Batch | None:
        """A costly function without effects, once for each combination of the fields it reads."""
        if self.trap or not (found := distinct_inputs(function, batch)):
            return None
        try:
            results = self._evaluate(function, found[0])
        except _Failure:  # to be found again, on the record that has it first
            return None
        return None if has_mutable(results) else expanded(results, found[1])

    def _loop(
        self, loop: Callable[[list[Any], Iterator[Any]], None], items: Iterable[Any]
    ) -> Batch:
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
        if expression.may_be_name and (field := expression.as_field(_Names(batch))):
            for argument in expression.arguments:
                self.report.names[self.step.id, str(argument)] = True
            return self._field(field, batch)
        arguments = expression.compiled.arguments.values()
        inputs = {id(one): self._evaluate(one, batch) for one in arguments}
        if whole := self._on_columns(expression, batch, inputs):
            return whole
        values = [inputs[id(argument)].rows() for argument in arguments]
        if len(values) > 1:
            return self._loop(expression.compiled.loop, zip(*values, strict=True))
        return self._loop(expression.compiled.loop, values[0] if values else range(len(batch)))

    def _branch(self, branch: tree.Branch, batch: Batch) -> Batch:
        """A node that the plan made, or took from a tree."""
        if isinstance(branch, tree.If) and not all(map(_is_ours, f.walk(branch))):
            return self._chosen(branch, batch)
        inputs = {id(leaf): self._evaluate(leaf, batch) for leaf in tree.leaves(branch)}
        whole = self._on_columns(branch, batch, inputs)
        return whole or self._loop(_call_each(branch), batch.rows())

    def _chosen(self, choice: tree.If, batch: Batch) -> Batch:
        """Each way on its own records alone, since on the others the user's code may raise."""
        test, *ways = choice.operands
        mask = truth(self._evaluate(test, batch))
        results, failures = [], self.failures
        for way, marks in zip(ways, (mask, ~mask), strict=True):
            self._note_names(way, batch)
            places, self.failures = np.flatnonzero(marks), {}
            try:
                results.append(self._evaluate(way, batch.keep(marks)))
            except _Failure as failure:
                raise _Failure(int(places[failure.index]), failure.cause) from None
            failures = {int(places[index]): why for index, why in self.failures.items()} | failures
        self.failures = failures
        return interleaved(mask, *results)

    def _note_names(self, function: f.Function, batch: Batch) -> None:
        for part in f.walk(function):
            if isinstance(part, f.Field) and not part.known:
                self._field(part, batch)

    def _on_columns(
        self, function: f.Function, batch: Batch, inputs: dict[int, Batch]
    ) -> Batch | None:
        if function not in self._watches:
            self._watches[function] = Watch(function)
        watch = self._watches[function]
        for met in watch.see(batch, lambda side: columns.on_columns(side, inputs, len(batch))):
            self.report.tallies[self.step.id, met] += 1
        if len(batch) < columns.LEAST_RECORDS or function in self._opaque:
            return None
        # Lowered again for each batch, since another step's function may have set a variable.
        if not tree.is_transparent(lowered := tree_of(function)):
            self._opaque.add(function)
            return None
        if function is self._test:
            lowered = tree.Call((lowered,), bool, lenient=False)
        return columns.on_columns(lowered, inputs, len(batch))

    def _dict(self, function: f.DictOf, batch: Batch) -> Batch:
        computed = {name: self._evaluate(part, batch) for name, part in function.computed.items()}
        added = Columns(computed, len(batch))
        if function.base is None:
            return added
        base = self._evaluate(function.base, batch)
        if not isinstance(base, Columns) and not Values.of(base).all_of_type(dict):
            base = self._loop(_call_each(as_dict), base.rows())
            base = Values([row or {} for row in base.rows()]) if self.failures else base
        return merged(base, added) if computed else base

    def _field(self, field: f.Field, batch: Batch) -> Batch:
        if field.path:
            return self._path(field, batch)
        if not field.known and field.default is None:
            self._note(field.name, batch, field.name)
        return _column(batch, field.name, field.default)

    def _path(self, field: f.Field, batch: Batch) -> Batch:
        if not field.known and field.default is None:
            self._note(field.name, batch, field.name)
        owners, is_whole = _column(batch, field.name, ABSENT), True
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
            self.report.names[key] = name in _Names(batch)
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
                    self.report.other_names[key] = [f"{prefix}{n}" for n in field_names(parent)]


def _is_ours(function: f.Function) -> bool:
    return not isinstance(function, Expression | f.Python)


class _Names:
    """The fields that any record of a batch has."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __contains__(self, name: Any) -> bool:
        if isinstance(self.batch, Columns):
            return name in self.batch.columns
        if isinstance(self.batch, Tuples):
            return name in HALVES and len(self.batch.parts) == 2
        rows = self.batch.rows()
        if rows and field_of(rows[0], name) is not ABSENT:
            return True
        kinds = set(map(type, rows))
        if kinds == {dict}:
            return any(map(contains, rows, repeat(name)))
        if kinds <= {int, float, str} or (kinds == {tuple} and name not in HALVES):
            return False
        return any(field_of(row, name) is not ABSENT for row in rows)


def _half(batch: Batch, index: int) -> Batch | None:
    """The keys or the values, if the records are all plain pairs."""
    if isinstance(batch, Tuples):
        return batch.parts[index] if len(batch.parts) == 2 else None
    if isinstance(batch, Values) and batch.all_of_type(tuple):
        with contextlib.suppress(ValueError):
            rows = batch.values
            return Values([b for _, b in rows] if index else [a for a, _ in rows])
    return None


def _column(batch: Batch, name: str, default: Any) -> Batch:
    if isinstance(batch, Columns):
        return batch.columns[name] if name in batch.columns else Repeated(default, len(batch))
    if name in HALVES and (half := _half(batch, HALVES[name])) is not None:
        return half
    rows = Values.of(batch)
    kind = type(rows.values[0]) if len(rows) else dict
    if kind is dict:
        try:
            return Values(list(map(dict.get, rows.values, repeat(name), repeat(default))))
        except TypeError:
            pass  # not all are dicts
    elif name in getattr(kind, "_fields", ()) and rows.all_of_type(kind):
        return Values(list(map(attrgetter(name), rows.values)))
    found = (field_of(row, name) for row in rows.values)
    return Values([default if value is ABSENT else value for value in found])


_ATOMS = ATOMS | {bytes}


def _frozen(batch: Batch) -> Batch | None:
    """`keys.frozen` of each record, where that needs no look at each one."""
    if isinstance(batch, Columns) and all(type(name) is str for name in batch.columns):
        names = tuple(sorted(batch.columns))
        marks = (Repeated(Container.DICT, len(batch)), Repeated(names, len(batch)))
        batch = Tuples(*marks, *(batch.columns[name] for name in names))
    batch = Tuples.transposed(batch)
    if isinstance(batch, Tuples):
        parts = [frozen for part in batch.parts if (frozen := _frozen(part)) is not None]
        return Tuples(*parts) if len(parts) == len(batch.parts) else None
    if isinstance(batch, Numbers | Repeated):
        return batch
    if isinstance(batch, Values):
        return batch if batch.kind in _ATOMS or set(map(type, batch.values)) <= _ATOMS else None
    return batch if batch.slice(0, 0).encoded() or batch.ordinals() is not None else None

"""Steps that look at one record at a time, and keep the order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from workbench.api.composing import (
    Grouping,
    assigned_function,
    field_name,
    functions,
    named_field,
    of_a_list,
    required,
    spread,
)
from workbench.api.grouped import Fn
from workbench.api.steps.base import FieldName, Row, Steps
from workbench.api.windowing import over_sorted_chain
from workbench.core.arguments import (
    OnError,
    traps,
    whole_number,
)
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr import reshaping
from workbench.expr.cleaning import constant
from workbench.expr.expression import as_function, on_value
from workbench.expr.functions import (
    KEY,
    RECORD,
    DictOf,
    Field,
    Function,
    Present,
    Then,
    TupleOf,
)
from workbench.expr.tree import If
from workbench.plan import nodes
from workbench.plan.aggregator import Fold
from workbench.plan.scan import Scan

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")

_MOST_NESTED = 16


class PerRecordSteps(Steps[T]):
    @overload
    def map(self, f: str, *, on_error: OnError = "raise") -> Pipe[Any]: ...
    @overload
    def map(self, f: Callable[[T], U], *, on_error: OnError = "raise") -> Pipe[U]: ...
    @step("Pipe")
    def map(self, f: Fn[T, U], *, on_error: OnError = "raise") -> Pipe[Any]:
        """Turn each record into one new record.

        >>> wb.from_records([1, 2]).map("_ * 10").collect()
        [10, 20]
        """
        return self._map(self._function(f), on_error)

    @overload
    def flat_map(self, f: str, *, on_error: OnError = "raise") -> Pipe[Any]: ...
    @overload
    def flat_map(
        self, f: Callable[[T], Iterable[U] | None], *, on_error: OnError = "raise"
    ) -> Pipe[U]: ...
    @step("Pipe")
    def flat_map(self, f: Fn[T, Iterable[U] | None], *, on_error: OnError = "raise") -> Pipe[Any]:
        """Turn each record into any number of records; `None` is none.

        >>> wb.from_records(["Call me", "Ishmael"]).flat_map("words(_)").collect()
        ['call', 'me', 'ishmael']
        """
        return self._pipe(nodes.FlatMap(self.node, self._function(f), traps(on_error)))

    @step("Pipe")
    def filter(self, f: Fn[T, object], *, on_error: OnError = "raise") -> Pipe[T]:
        """Keep the records for which a condition holds.

        >>> wb.from_records([{"delay": 5}, {"delay": 20}]).filter("delay > 15").collect()
        [{'delay': 20}]
        """
        return self._pipe(nodes.Filter(self.node, self._function(f), traps(on_error)))

    @overload
    def map_values(
        self: Steps[tuple[K, V]], f: str, *, on_error: OnError = "raise"
    ) -> Pipe[tuple[K, Any]]: ...
    @overload
    def map_values(
        self: Steps[tuple[K, V]], f: Callable[[V], U], *, on_error: OnError = "raise"
    ) -> Pipe[tuple[K, U]]: ...
    @step("Pipe")
    def map_values(self, f: Fn[Any, Any], *, on_error: OnError = "raise") -> Pipe[Any]:
        """Change the value of each (key, value) pair.

        >>> wb.from_records([("a", 2)]).map_values("value * 10").collect()
        [('a', 20)]
        """
        return self._map(TupleOf((KEY, on_value(as_function(required(f))))), on_error)

    @overload
    def map_partitions(self, f: str, *, on_error: OnError = "raise") -> Pipe[Any]: ...
    @overload
    def map_partitions(
        self, f: Callable[[list[T]], Iterable[U] | None], *, on_error: OnError = "raise"
    ) -> Pipe[U]: ...
    @step("Pipe")
    def map_partitions(self, f: Fn[list[T], Any], *, on_error: OnError = "raise") -> Pipe[Any]:
        """Turn each partition, held in memory as a list, into any number of records.

        >>> wb.from_chunks([[1, 2], [3]]).map_partitions("[sum(_)]").collect()
        [3, 3]
        """
        return self._pipe(nodes.MapPartitions(self.node, of_a_list(f), traps(on_error)))

    @step("Pipe")
    def select(
        self, /, *fields: FieldName, on_error: OnError = "raise", **computed: Fn[T, Any]
    ) -> Pipe[Row]:
        """Make dicts of just these fields.

        >>> wb.from_records([{"a": 1, "b": 2}]).select("a", twice="b * 2").collect()
        [{'a': 1, 'twice': 4}]
        """
        chosen: dict[str, Function] = {}
        for given in spread(fields):
            named = given in (self.node.fields or ()) or not isinstance(given, str)
            function = named_field(given, self.node) if named else self._function(given)
            chosen[given if named else field_name(function) or given] = function
        chosen |= {name: self._function(f) for name, f in computed.items()}
        if not chosen:
            raise UsageError("Name at least one field.")
        return self._map(DictOf(chosen), on_error)

    @step("Pipe")
    def assign(
        self, /, *, on_error: OnError = "raise", **computed: Fn[T, Any] | Fold | Scan | object
    ) -> Pipe[Row]:
        """Add or replace fields, left to right. An aggregator gives its total to every record.

        Text is an expression, and other values are constants. A window follows `sort_by`.

        >>> wb.from_records([{"x": 1}, {"x": 3}]).assign(all=agg.sum("x"), share="x / all").take(1)
        [{'x': 1, 'all': 4, 'share': 0.25}]
        """
        if not computed:
            raise UsageError("Name at least one field, as in assign(total='a + b').")
        node = self.node
        added: Function = RECORD
        for index, (name, f) in enumerate(computed.items()):
            # Functions nest, and Python's stack is only so deep.
            if added is not RECORD and (isinstance(f, Fold | Scan) or index % _MOST_NESTED == 0):
                node, added = nodes.Map(node, added, traps(on_error)), RECORD
            if isinstance(f, Fold):
                node = Grouping(node).assign({name: f})
            elif isinstance(f, Scan):
                node = over_sorted_chain(node, name, f)
            else:
                function = assigned_function(f, added.fields_out(node.fields))
                more = DictOf({name: function}, base=RECORD)
                added = more if added is RECORD else Then(added, more)
        return self._pipe(node if added is RECORD else nodes.Map(node, added, traps(on_error)))

    @step("Pipe")
    def drop_missing(self, *fields: FieldName, on_error: OnError = "raise") -> Pipe[T]:
        """Drop the records in which any of these fields, or any field at all, is None or NaN.

        >>> wb.from_records([{"x": 1}, {"x": None}]).drop_missing("x").collect()
        [{'x': 1}]
        """
        parts = functions(spread(fields), self.node)
        parts = parts or tuple(Field(name, known=True) for name in self.node.fields or ())
        complete = Present(parts) if parts else reshaping.Complete()
        return self._pipe(nodes.Filter(self.node, complete, traps(on_error)))

    @step("Pipe")
    def fill_missing(self, /, **values: object) -> Pipe[Row]:
        """Put a value where a field is None, NaN or absent. Text is a value here, no expression.

        >>> wb.from_records([{"x": 1}, {"x": None}]).fill_missing(x=0).collect()
        [{'x': 1}, {'x': 0}]
        """
        if not values:
            raise UsageError("Name at least one field, as in fill_missing(price=0).")
        filled: dict[str, Function] = {}
        for name, value in values.items():
            if callable(value) or isinstance(value, Fold | Scan):
                raise UsageError(
                    f"{name} takes a value. To compute one, use assign({name}='other if {name} is "
                    f"None else {name}')."
                )
            field = named_field(name, self.node)
            filled[field.name] = If((Present((field,)), field, constant(value)))
        return self._map(DictOf(filled, base=RECORD))

    @step("Pipe")
    def sample(self, fraction: float, *, seed: int = 0) -> Pipe[T]:
        """Keep each record with this probability: the same ones at any partition count.

        >>> 400 < wb.from_records(range(1000)).sample(0.5, seed=1).count() < 600
        True
        """
        if not isinstance(fraction, int | float | np.number) or not 0 <= fraction <= 1:
            raise UsageError(f"fraction must be from 0 to 1, not {brief(fraction)}.")
        # With one seed, a sample of a sample would draw the same lots, and keep every record.
        before = nodes.upstream(self.node)
        samples = sum(isinstance(node, nodes.Sample) for node in before)
        rounds = sum(node.round or 0 for node in before if isinstance(node, nodes.Read))
        salted = whole_number("seed", seed) + (samples << 64) + (rounds << 96)
        return self._pipe(nodes.Sample(self.node, float(fraction), salted))

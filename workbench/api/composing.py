"""Pieces of plan that several fluent methods share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import isfunction
from itertools import islice
from typing import Any

from workbench.agg.structural import Together
from workbench.core.arguments import partition_count, takes
from workbench.core.errors import UsageError, WorkbenchError, brief
from workbench.core.records import field_names, field_of
from workbench.expr.cleaning import constant
from workbench.expr.expression import Expression, as_function, on_value
from workbench.expr.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Field,
    Fields,
    Function,
    Half,
    Then,
    TupleOf,
    walk,
)
from workbench.expr.helpers import FieldOrCall
from workbench.partitioners import Custom, Partitioner, Range
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import Aggregate, Join, Map, Node, Read, Strategy, upstream
from workbench.plan.scan import Scan
from workbench.plan.source import Misfit, Source


def named_field(name: Any, node: Node) -> Field:
    """The field that `name` is exactly, backticks aside."""
    if not isinstance(name, str) and name not in (node.fields or ()):
        what = "a function" if callable(name) else brief(name)
        raise UsageError(f"Expected a field's name, not {what}.")
    if name not in (node.fields or ()) and len(name) > 2 and name[0] == name[-1] == "`":
        name = name[1:-1]
    field = Field(name).given(node.fields)
    assert isinstance(field, Field)
    return field


def required(given: Any) -> Any:
    """A function that a step cannot do without."""
    if given is None:
        raise UsageError("Expected a function or an expression string, not None.")
    return given


def of_a_list(given: Any) -> Function:
    """A function of a whole group or partition, which has no fields."""
    return as_function(required(given), ())


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def spread(arguments: Sequence[Any]) -> list[Any]:
    """Arguments given one by one, or as one list."""
    return listed(arguments[0]) if len(arguments) == 1 else list(arguments)


def one_key(parts: Sequence[Function]) -> Function:
    return RECORD if not parts else parts[0] if len(parts) == 1 else TupleOf(tuple(parts))


def field_name(function: Function, node: Node | None = None) -> str | None:
    """The name for a function's result, if it does nothing but read a field of `node`."""
    if node and isinstance(function, Expression) and function.may_be_name:
        sources = (one.source for one in upstream(node) if isinstance(one, Read))
        if any(_starts_with_field(source, function.text) for source in sources):
            return function.text
    simple = function.second if isinstance(function, FieldOrCall) else function
    simple = simple.compiled.tree if isinstance(simple, Expression) else simple
    return str(simple) if isinstance(simple, Field) else None


def _starts_with_field(source: Source, name: str) -> bool:
    """Only the data can tell the field `user-agent` from a subtraction."""
    if (fields := source.fields()) is not None or not source.paths() or " " in name:
        return name in (fields or ())
    with suppress(WorkbenchError, Misfit):  # the run will report or mend it
        for chunk in islice(source.read_whole(lambda *_: None), 1):
            return any(name in field_names(record) for record in chunk.batch.rows())
    return False


def routing(partitions: Any, partitioner: Any) -> tuple[int | None, Partitioner | None]:
    count = partition_count(partitions)
    if isinstance(partitioner, type) and issubclass(partitioner, Partitioner):
        partitioner = partitioner()
    if isinstance(partitioner, Range) and partitioner.bounds is not None:
        needed = len(partitioner.bounds) + 1
        if count is not None and count < needed:
            raise UsageError(f"{needed - 1} bounds make {needed} partitions, not {count}.")
        count = count or needed
    if partitioner is None or isinstance(partitioner, Partitioner):
        return count, partitioner
    if not callable(partitioner):
        raise UsageError(
            "partitioner must be one of wb.partitioners or a function (key, n) -> index, "
            f"not {brief(partitioner)}."
        )
    takes(partitioner, 2, "partitioner(key, n)")
    return count, Custom(partitioner)


def chosen_aggregator(single: Any, named: Mapping[str, Any]) -> Fold:
    if (single is None) == (not named):
        raise UsageError("Pass one aggregator, or several by name: aggregate(n=agg.count()).")
    for given in named.values() if named else [single]:
        if getattr(given, "__module__", "").startswith("workbench.agg") and isfunction(given):
            raise UsageError(f"Call the aggregator: write agg.{given.__name__}(...).")
        if isinstance(given, Scan):
            raise UsageError(f"{given!r} gives a value for each record, so it belongs in assign.")
        if not isinstance(given, Fold):
            raise UsageError(f"Expected an aggregator such as agg.sum('x'), not {brief(given)}.")
    return Together(named) if named else single


def functions(given: Iterable[Any], node: Node) -> tuple[Function, ...]:
    return tuple(as_function(required(one), node.fields) for one in given)


def assigned_function(given: Any, fields: Fields) -> Function:
    """What `assign` makes of an argument: text is an expression, and other values constants."""
    is_field = type(given) is int and str(given) in map(str, fields or ())
    if isinstance(given, str | Function) or callable(given) or is_field:
        return as_function(given, fields)
    if hasattr(given, "node") or getattr(given, "ndim", 0) > 0:
        raise UsageError(
            f"a {type(given).__name__} has no one value for a record. Match it with join."
        )
    return constant(given)


def dict_of(names: Iterable[str], source: Function) -> dict[str, Function]:
    """Each of `names`, read from the dict that `source` gives."""
    return {name: Then(source, Field(name, known=True)) for name in names}


@dataclass(frozen=True, eq=False)
class OfRecord(Function):
    """Marks a sort key that may read the record which a group's value came from."""

    function: Function

    def __call__(self, record: Any) -> Any:
        return self.function(record)


class _PairAndFields(tuple[Any, Any]):
    original: Any
    """The user's record, which an error shows in its place."""


class _WithFields(Function):
    """`(pair, fields)` for a `(pair, record)`. The value's fields hide the record's."""

    def __call__(self, record: Any) -> Any:
        (key, value), whole = record
        fields = {name: field_of(of, name) for of in (whole, value) for name in field_names(of)}
        both = _PairAndFields(((key, value), fields | {"key": key, "value": value}))
        both.original = whole
        return both


@dataclass(frozen=True)
class Grouping:
    """How records are grouped. With no `key`, they are all one group."""

    input: Node
    key: Function | None = None
    on_pairs: bool = False
    """Whether a group holds the values of pairs, and not whole records."""
    partitions: int | None = None
    partitioner: Partitioner | None = None
    combine: bool = True
    sort_keys: bool = False
    whole: Grouping | None = None
    """After `value=`, the same grouping of the records that the values came from."""
    value_name: str | None = None
    pair: Function | None = None
    """Where the input is `(pair, fields)`, as after `with_fields`, what gives the pair."""

    def of_values(self, value: Function) -> Grouping:
        assert self.key
        pairs, name = Map(self.input, TupleOf((self.key, value))), field_name(value)
        return replace(self, input=pairs, key=KEY, on_pairs=True, whole=self, value_name=name)

    def needs_fields(self, function: Function) -> bool:
        """Whether a function of a group's values names fields that only their records may have."""
        parts = list(walk(function.second if isinstance(function, FieldOrCall) else function))
        names = {part.name for part in parts if isinstance(part, Field) and part.default is None}
        others = names - {"key", "value", self.value_name}
        return self.whole is not None and RECORD not in parts and bool(others)

    def with_fields(self) -> Grouping:
        """The same groups, with each record's fields at hand for `OfRecord`."""
        if self.pair or not self.whole:
            return self
        assert isinstance(self.input, Map)
        both = replace(self.input, function=TupleOf((self.input.function, RECORD)))
        return replace(self, input=Map(both, _WithFields()), key=Then(KEY, KEY), pair=KEY)

    def fitted(self, function: Function) -> Function:
        """A function of a group's values, as a function of the input's records."""
        if self.pair and isinstance(function, TupleOf):
            return TupleOf(tuple(map(self.fitted, function.parts)))
        if isinstance(function, OfRecord):
            return Then(VALUE, function.function)
        if self.pair:
            return Then(self.pair, on_value(function, self.value_name))
        if self.on_pairs:
            return on_value(function, self.value_name)
        return function.given(self.input.fields)

    def aggregate(self, aggregator: Fold, value: Function | None = None) -> Node:
        return Aggregate(
            self.input,
            self.key,
            value or self.fitted(aggregator.input),
            aggregator,
            self.partitions,
            self.partitioner,
            self.combine,
            self.sort_keys,
        )

    def looked_up(self, totals: Node, name: str, keep_order: bool = True) -> Node:
        """Each record with its key's result in `totals` as one more field."""
        key = self.key or Constant(None)
        strategy: Strategy = "broadcast" if keep_order else "auto"
        joined = Join(self.input, totals, key, KEY, "inner", None, strategy, lookup=True)
        return Map(joined, DictOf({name: Then(VALUE, VALUE)}, base=Half(0, self.input.fields)))

    def assign(self, named: Mapping[str, Any], adapt: Callable[[Fold], Fold] | None = None) -> Node:
        """Each record with its group's aggregates as more fields."""
        if not named:
            raise UsageError("Name at least one aggregator, as in assign(total=agg.sum('x')).")
        aggregator = chosen_aggregator(None, named)
        totals = self.aggregate(adapt(aggregator) if adapt else aggregator)
        records = self.whole or self
        joined = Join(
            records.input,
            totals,
            records.key or Constant(None),
            KEY,
            "inner",
            None,
            "auto" if self.key else "broadcast",
            lookup=True,
        )
        added = dict_of(named, Then(VALUE, VALUE))
        if records.on_pairs:
            value = DictOf(added, base=Then(KEY, VALUE))
            return Map(joined, TupleOf((Then(KEY, KEY), value)))
        return Map(joined, DictOf(added, base=Half(0, records.input.fields)))

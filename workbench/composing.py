"""Pieces of plan that several fluent methods share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import isfunction
from typing import Any

from workbench.agg.structural import Together
from workbench.errors import UsageError, brief
from workbench.partitioners import Custom, Partitioner, Range
from workbench.plan.aggregator import Fold
from workbench.plan.arguments import partition_count
from workbench.plan.expression import as_function, on_value
from workbench.plan.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Field,
    Function,
    Half,
    Then,
    TupleOf,
)
from workbench.plan.nodes import Aggregate, Join, Map, Node


def named_field(name: Any, node: Node) -> Field:
    """The field that `name` is exactly, backticks aside."""
    if not isinstance(name, str) and name not in (node.fields or ()):
        raise UsageError(f"Expected a field's name, not {brief(name)}.")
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


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def spread(arguments: Sequence[Any]) -> list[Any]:
    """Arguments given one by one, or as one list."""
    return listed(arguments[0]) if len(arguments) == 1 else list(arguments)


def one_key(parts: Sequence[Function]) -> Function:
    return RECORD if not parts else parts[0] if len(parts) == 1 else TupleOf(tuple(parts))


def field_name(function: Function) -> str | None:
    """The name for a function's result, if it does nothing but read a field."""
    simple = getattr(function, "simplified", function)
    return str(simple) if isinstance(simple, Field) else None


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
    return count, Custom(partitioner)


def chosen_aggregator(single: Any, named: Mapping[str, Any]) -> Fold:
    if (single is None) == (not named):
        raise UsageError("Pass one aggregator, or several by name: aggregate(n=agg.count()).")
    for given in named.values() if named else [single]:
        if getattr(given, "__module__", "").startswith("workbench.agg") and isfunction(given):
            raise UsageError(f"Call the aggregator: write agg.{given.__name__}(...).")
        if not isinstance(given, Fold):
            raise UsageError(f"Expected an aggregator such as agg.sum('x'), not {brief(given)}.")
    return Together(named) if named else single


def functions(given: Iterable[Any], node: Node) -> tuple[Function, ...]:
    return tuple(as_function(one, node.fields) for one in given)


def dict_of(names: Iterable[str], source: Function) -> dict[str, Function]:
    """Each of `names`, read from the dict that `source` gives."""
    return {name: Then(source, Field(name, known=True)) for name in names}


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

    def of_values(self, value: Function) -> Grouping:
        assert self.key
        pairs = Map(self.input, TupleOf((self.key, value)))
        return replace(self, input=pairs, key=KEY, on_pairs=True, whole=self)

    def fitted(self, function: Function) -> Function:
        """A function of a group's values, as a function of the input's records."""
        return on_value(function) if self.on_pairs else function.given(self.input.fields)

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

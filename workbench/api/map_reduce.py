"""Hadoop's classic form of a job."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from workbench.agg.structural import MapGroups
from workbench.api.composing import Grouping, required, routing
from workbench.api.pipe import Pipe, Routing
from workbench.api.sources import from_records
from workbench.core import calls
from workbench.core.arguments import takes
from workbench.core.counters import Reading, tally
from workbench.core.errors import UsageError, brief
from workbench.core.records import is_pair
from workbench.expr.expression import as_function
from workbench.expr.functions import KEY, RECORD, Function
from workbench.expr.helpers import CALLED_ON
from workbench.expr.reshaping import items_of
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import FlatMap

T = TypeVar("T")

_AMBIGUOUS = "so some would be records and some values. Return (key, value), or yield records."


@dataclass(frozen=True)
class _OnGroup(Function):
    """The records for one `(key, values)`, from a reducer or a combiner."""

    function: Callable[[Any, list[Any]], Any] | Function
    name: str = "the reducer"

    def __call__(self, record: Any) -> Any:
        key, values = record
        if isinstance(self.function, Function):
            result = self.function({"key": key, "values": values})
        else:
            result = self.function(key, values)
        if result is None or hasattr(result, "__next__"):
            return result
        if type(result) is list:
            are_records = all(isinstance(one, tuple | dict) for one in result)
            if not (are_records and result):
                self._note("lists of values, and empty lists", are_records)
            return result if are_records else [(key, result)]
        if not isinstance(result, tuple) or len(result) < 2:
            return [(key, result)]
        is_record = result[0] is key or (type(result[0]) is type(key) and bool(result[0] == key))
        self._note("tuples that start with the key, and others", is_record)
        return [result if is_record else (key, result)]

    def _note(self, shapes: str, are_records: bool) -> None:
        """A value may look like a record by chance, as `(min, max)` can."""
        tally(Reading(f"{self.name} returns {shapes}, {_AMBIGUOUS}", are_records))


class _Combined(Fold):
    """A key's values after the user's combiner has run on each mapper's share of them."""

    input = RECORD

    def __init__(self, combiner: Function) -> None:
        self.combiner = combiner

    def zero(self) -> list[Any]:
        return []

    def add(self, state: list[Any], value: Any) -> list[Any]:
        state.append(value[1])
        return state

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        left += right
        return left

    def fold(self, values: list[Any]) -> list[Any]:
        key = values[0][0]
        pairs = list(items_of(self.combiner((key, [value for _, value in values]))))
        for pair in pairs:
            if not is_pair(pair) or (pair[0] != key and key == key):
                raise UsageError(f"a combiner must give (the same key, value), not {brief(pair)}.")
        return [value for _, value in pairs]


def _on_group(name: str, given: Any) -> Function:
    if given in (sum, len, min, max, sorted) or (isinstance(given, str) and given in CALLED_ON):
        given = f"(key, {getattr(given, '__name__', given)}(values))"
    whose = f"{calls.current_call().label}: the {name}"
    if callable(given):
        takes(given, 2, f"{name}(key, values)")
        return _OnGroup(given, whose)
    return _OnGroup(as_function(required(given), ("key", "values")), whose)


@calls.step("wb")
def map_reduce(
    source: Pipe[T] | Iterable[T],
    mapper: Callable[[T], Iterable[tuple[Any, Any]] | None] | str,
    reducer: Callable[[Any, list[Any]], Any] | str,
    *,
    combiner: Callable[[Any, list[Any]], Any] | str | None = None,
    partitioner: Routing = None,
    partitions: int | None = None,
) -> Pipe[Any]:
    """Hadoop's form: `mapper(record)` yields pairs, and `reducer(key, values)` yields records.

    A returned list of tuples or dicts is records too, `(key, ...)` is one, and `None` is none.
    Any other returned value `v` gives the record `(key, v)`.
    Each reducer sees its keys in order, and holds one key's values in memory.

    >>> wb.map_reduce(["b a b"], "[(w, 1) for w in _.split()]", "sum(values)").collect()
    [('a', 1), ('b', 2)]
    """
    pairs = (source if isinstance(source, Pipe) else from_records(source)).flat_map(mapper)
    grouping = Grouping(pairs.node, KEY, True, *routing(partitions, partitioner), sort_keys=True)
    if combiner is None:
        groups = grouping.aggregate(MapGroups(RECORD))
    else:
        groups = grouping.aggregate(_Combined(_on_group("combiner", combiner)), RECORD)
    return Pipe(FlatMap(groups, _on_group("reducer", reducer)))

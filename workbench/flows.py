"""Whole jobs made of steps: loops, and Hadoop's classic form."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from workbench.agg.structural import MapGroups
from workbench.composing import Grouping, routing
from workbench.errors import UsageError, brief
from workbench.pipe import Pipe, Routing, node_of
from workbench.plan import calls
from workbench.plan.aggregator import Fold
from workbench.plan.arguments import whole_number
from workbench.plan.expression import as_function
from workbench.plan.functions import KEY, RECORD, Function
from workbench.plan.nodes import FlatMap, Iterate, Node
from workbench.plan.records import is_pair
from workbench.plan.reshaping import items_of
from workbench.sources import from_records

T = TypeVar("T")

MAX_ROUNDS = 1000


@calls.step("wb")
def iterate(
    state: Pipe[T],
    step: Callable[[Pipe[T]], Pipe[T]],
    *,
    times: int | None = None,
    until: Callable[[Pipe[T], Pipe[T]], bool] | None = None,
) -> Pipe[T]:
    """Apply `step` to the state `times` times, or until `until(before, after)` is true.

    Each round is stored and the chain starts afresh, so the last costs no more than the first.

    >>> wb.iterate(wb.from_records([1]), lambda state: state.map("_ * 2"), times=10).collect()
    [1024]
    """
    if times is None and until is None:
        raise UsageError("Pass times=, until= or both.")
    if not callable(step) or not (until is None or callable(until)):
        raise UsageError("step and until must be functions of chains.")

    def stop(before: Node, after: Node) -> bool:
        assert until is not None
        answer: object = until(Pipe(before), Pipe(after))
        if isinstance(answer, Pipe):
            raise UsageError("until must give True or False, not a Pipe. End it with item().")
        return bool(answer)

    rounds = MAX_ROUNDS if times is None else whole_number("times", times)
    advance = lambda node: node_of(step(Pipe(node)))  # noqa: E731
    return Pipe(Iterate(node_of(state), advance, rounds, stop if until else None, times is None))


@dataclass(frozen=True)
class _OnGroup(Function):
    """Calls `function(key, values)`, which yields records or returns the key's one value."""

    function: Callable[[Any, list[Any]], Any]

    def __call__(self, record: Any) -> Any:
        key, values = record
        result = self.function(key, values)
        if is_pair(result) and isinstance(result, tuple) and result[0] == key:
            return [result]
        if result is None or isinstance(result, list) or hasattr(result, "__next__"):
            return result
        return [(key, result)]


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


def _on_group(given: Any) -> Function:
    if callable(given):
        return _OnGroup(given)
    expression = as_function(given)
    return _OnGroup(lambda key, values: expression({"key": key, "values": values}))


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

    A reducer or combiner may instead return the key's one value. Each reducer sees its keys in order.

    >>> wb.map_reduce(["b a b"], "[(w, 1) for w in _.split()]", "sum(values)").collect()
    [('a', 1), ('b', 2)]
    """
    pairs = (source if isinstance(source, Pipe) else from_records(source)).flat_map(mapper)
    grouping = Grouping(pairs.node, KEY, True, *routing(partitions, partitioner), sort_keys=True)
    if combiner is None:
        groups = grouping.aggregate(MapGroups(RECORD))
    else:
        groups = grouping.aggregate(_Combined(_on_group(combiner)), RECORD)
    return Pipe(FlatMap(groups, _on_group(reducer)))

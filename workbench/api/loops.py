"""Whole jobs made of steps: loops, and Hadoop's classic form."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar

from workbench.agg.structural import MapGroups
from workbench.api.composing import Grouping, listed, required, routing
from workbench.api.pipe import Pipe, Routing, node_of
from workbench.api.sources import from_records
from workbench.core import calls
from workbench.core.arguments import takes, whole_number
from workbench.core.errors import UsageError, brief
from workbench.core.records import is_pair
from workbench.expr.expression import as_function
from workbench.expr.functions import KEY, RECORD, Field, Function, outer_value, walk
from workbench.expr.helpers import CALLED_ON
from workbench.expr.reshaping import items_of
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import FlatMap, Iterate, Node

T = TypeVar("T")

MAX_ROUNDS = 1000


def _needs_one_argument(function: Any) -> bool:
    with suppress(TypeError, ValueError):  # not all callables have a signature
        parameters = inspect.signature(function).parameters.values()
        needed = [p.kind for p in parameters if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
        return len(needed) == 1 and needed[0] != inspect.Parameter.VAR_POSITIONAL
    return False


@calls.step("wb")
def iterate(
    state: Pipe[T],
    step: Callable[[Pipe[T]], Pipe[T]],
    *,
    times: int | None = None,
    until: Callable[[Pipe[T]], bool] | Callable[[Pipe[T], Pipe[T]], bool] | None = None,
) -> Pipe[T]:
    """Apply `step` to the state `times` times, or until `until(before, after)` is true.

    An `until` of one argument gets the new state alone.
    Each round is stored and the chain starts afresh, so the last costs no more than the first.

    >>> wb.iterate(wb.from_records([1]), lambda state: state.map("_ * 2"), times=10).collect()
    [1024]
    """
    if times is None and until is None:
        raise UsageError("Pass times=, until= or both.")
    if not callable(step) or not (until is None or callable(until)):
        raise UsageError("step and until must be functions of chains.")

    test: Any = until
    states = 1 if _needs_one_argument(until) else 2

    def stop(before: Node, after: Node) -> bool:
        answer: object = test(*(Pipe(before), Pipe(after))[-states:])
        if isinstance(answer, Pipe):
            raise UsageError("until must give True or False, not a Pipe. End it with item().")
        return bool(answer)

    takes(step, 1, "step(state)")
    takes(until, states, "until(state) or until(before, after)")

    def advance(node: Node) -> Node:
        following: object = step(Pipe(node))
        if not isinstance(following, Pipe):
            raise UsageError(f"step must return the next state as a Pipe, not {brief(following)}.")
        return following.node

    rounds = MAX_ROUNDS if times is None else whole_number("times", times)
    ending = stop if until else None
    return Pipe(Iterate(node_of(state), advance, rounds, ending, times is None, _chains_in(step)))


def _chains_in(function: object) -> tuple[Node, ...]:
    if not isinstance(function, FunctionType):
        return ()
    code = function.__code__
    values = (outer_value(function, name) for name in (*code.co_freevars, *code.co_names))
    return tuple(value.node for value in values if isinstance(value, Pipe))


@dataclass(frozen=True)
class _OnGroup(Function):
    """The records for one `(key, values)`, from a reducer or a combiner."""

    function: Callable[[Any, list[Any]], Any] | Function
    reads_key: bool
    """If not, nothing that it returns can be a record with the key in it, even by chance."""

    def __call__(self, record: Any) -> Any:
        key, values = record
        if isinstance(self.function, Function):
            result = self.function({"key": key, "values": values})
        else:
            result = self.function(key, values)
        if result is None or hasattr(result, "__next__"):
            return result
        if not self.reads_key:
            return [(key, result)]
        if type(result) is list and all(isinstance(one, tuple | dict) for one in result):
            return result
        return [result if _starts_with(result, key) else (key, result)]


def _starts_with(record: Any, key: Any) -> bool:
    if not isinstance(record, tuple) or len(record) < 2:
        return False
    return record[0] is key or (type(record[0]) is type(key) and record[0] == key)


def _reads_first_argument(function: Any) -> bool:
    code = function.__code__ if isinstance(function, FunctionType) else None
    if code is None or not code.co_argcount or code.co_varnames[0] in code.co_cellvars:
        return True
    loads = (step.argval for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname)
    return any(code.co_varnames[0] in listed(names) for names in loads)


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
    if given in (sum, len, min, max, sorted):
        given = f"{given.__name__}(values)"
    elif isinstance(given, str) and given in CALLED_ON:
        given = f"{given}(values)"
    if callable(given):
        takes(given, 2, f"{name}(key, values)")
        return _OnGroup(given, _reads_first_argument(given))
    expression = as_function(required(given), ("key", "values"))
    parts = list(walk(expression))
    return _OnGroup(expression, RECORD in parts or Field("key", known=True) in parts)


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

    What a reducer or combiner returns, in place of yielding, is the key's one value, even a list.
    But one that uses `key` may return records: a list of tuples or dicts, or `(key, ...)`.
    `None` is no records.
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

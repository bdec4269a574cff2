"""Aggregates that are brought up to date from new facts, without reading the old ones again."""

from __future__ import annotations

import copy
import dataclasses
import os
from functools import cached_property
from typing import Any, Generic, TypeVar

from workbench.agg.structural import NOTHING
from workbench.api.actions import result_of
from workbench.api.pipe import Pipe
from workbench.api.running import file, released
from workbench.api.running.field_types import text_fields
from workbench.api.running.packing import Parts, looped_chains, packed, reopened, unpacked
from workbench.api.sources import from_records
from workbench.api.today import is_stale, today
from workbench.batch import Batch, Groups
from workbench.core.errors import UsageError, brief
from workbench.diagnose.sampling import own_input
from workbench.expr.functions import KEY, VALUE, Field, Fields, Function
from workbench.io.memory import Records
from workbench.plan import nodes
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import Aggregate, Node, upstream
from workbench.plan.transform import transform

T = TypeVar("T")


class Running(Generic[T]):
    """A chain's result, which `update` extends with new facts. Making one runs the chain.

    >>> totals = wb.Running(wb.from_records([1, 2]).aggregate(agg.mean()))
    >>> totals.update(wb.from_records([6])).pipe.item()
    3.0

    The facts are the chain's first source. Holds each key's aggregator state in memory.
    """

    def __init__(self, chain: Pipe[T]) -> None:
        self._end = _node_of(chain)
        self._source = _source_of(self._end)
        kept = _kept_aggregates(self._source, self._end)
        self._states = {node: _records(_unfinished(node)) for node in kept}
        self._batches = 1
        self._is_text = text_fields(self._source, kept, {})

    def update(self, facts: Pipe[Any]) -> Running[T]:
        """A new `Running`, as if `facts` had followed the source's records. This one is kept."""
        new = {self._source: _node_of(facts)}
        updated = copy.copy(self)
        updated._batches += 1
        updated._states = {}
        for node, states in self._states.items():
            added = transform(_unfinished(node), _refitted_step, new)
            both = nodes.Union(_read(states, node), added, call=node.call)
            updated._states[node] = _records(_merging(node, both, _Merged))
        # After the run, which may have widened a type that the head of a file suggested.
        updated._is_text = text_fields(new[self._source], self._states, self._is_text)
        return updated

    @cached_property
    def pipe(self) -> Pipe[T]:
        """The result for all the facts so far, with the steps after the aggregate applied."""
        finished: dict[Node, Node] = {
            node: _merging(node, _read(states, node), _Finished)
            for node, states in self._states.items()
        }
        # Records rather than a plan, whose recorded calls would replay on the first facts alone.
        return from_records(_records(transform(self._end, swaps=finished)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the chain and its states to one file, whole or not at all.

        >>> wb.Running(wb.from_records([1, 2]).aggregate(agg.sum())).save("total.running")
        >>> wb.Running.load("total.running").update(wb.from_records([4])).pipe.item()
        7
        """
        file.write(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Running[Any]:
        """Open a file from `save`, or a `Running` that version 0.1 pickled.

        The file holds code, which runs with your rights. Load only files that you trust.
        """
        running: Running[Any] = file.read(path, Running)
        return running

    def __getstate__(self) -> dict[str, Any]:
        return packed(Parts(self._end, self._source, self._states, self._batches, self._is_text))

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_end" in state:
            state = packed(released.upgraded(state))
        self._end, self._source, self._states, self._batches, self._is_text = unpacked(state)

    def __copy__(self) -> Running[T]:
        twin = object.__new__(type(self))
        vars(twin).update({name: part for name, part in vars(self).items() if name != "pipe"})
        return twin

    def __repr__(self) -> str:
        keys = sum(map(len, self._states.values()))
        return f"Running({self._end.call.label}, batches={self._batches:,}, keys={keys:,})"


def _node_of(given: object) -> Node:
    if not isinstance(given, Pipe):
        raise UsageError(f"Expected a chain, such as wb.read_csv(...), not {brief(given)}.")
    return today(given).node


def _records(end: Node) -> list[Any]:
    """With the fixed tables as they are now. Replaying its calls would give the first facts."""

    def refreshed(old: Node, new: Node) -> Node:
        return dataclasses.replace(new) if is_stale(new) else _refitted_step(old, new)

    return result_of(transform(reopened(end), refreshed)).rows()


def _source_of(node: Node) -> Node:
    """The first source, or the union of sources that the chain starts with."""
    while not all(isinstance(part, nodes.Read | nodes.Union) for part in upstream(node)):
        node = own_input(node)
    return node


def _kept_aggregates(source: Node, end: Node) -> list[Aggregate]:
    """The aggregates that the facts reach first. Refuses a step that needs old facts again."""
    facts, totals, kept = {source}, set[Node](), []
    for node in upstream(end):
        if source in upstream(*(chain.node for chain in looped_chains(node))):
            raise _refusal(
                node,
                "uses a chain of the facts inside its step, which an update would not reach. "
                "Keep that chain in the Running, and loop over its .pipe.",
            )
        if facts.isdisjoint(node.inputs):
            totals.update([node] if totals.intersection(node.inputs) else [])
        elif isinstance(node, Aggregate):
            kept.append(node)
            totals.add(node)
        elif _is_per_record(node, changing=facts | totals):
            facts.add(node)
        elif isinstance(node, nodes.Typed):
            raise _refusal(
                node,
                f"would need the old facts again to decide the type of {', '.join(node.names)}. "
                f"Give it in types=, as in types={{{node.names[0]!r}: str}}.",
            )
        else:
            raise _refusal(
                node,
                "would need the old facts again. Before its aggregate, a Running chain can have "
                "only per-record steps, and inner, left, semi or anti joins with a fixed table on "
                "the right.",
            )
    if end in facts:
        raise UsageError("Running needs a chain with an aggregate, such as group_by(...).count().")
    return kept


def _refusal(node: Node, reason: str) -> UsageError:
    error = UsageError(f"{node.call.label} {reason}")
    error.step, error.position = node.call.label, node.call.position
    return error


def _is_per_record(node: Node, changing: set[Node]) -> bool:
    if isinstance(node, nodes.Join):
        return node.right not in changing and node.how not in ("right", "outer")
    if isinstance(node, nodes.Typed):
        return not node.names
    harmless = isinstance(node, nodes.PerRecord | nodes.Cache | nodes.Repartition)
    return harmless and not isinstance(node, nodes.MapPartitions)


def _refitted_step(old: Node, new: Node) -> Node:
    """A step that new records reach, with its functions fitted to their fields."""
    if new is old:
        return old
    changes: dict[str, Any] = {
        name: _refitted(value, new.inputs[name == "right_key"].fields)
        for name, value in vars(new).items()
        if isinstance(value, Function)
    }
    return dataclasses.replace(new, **changes)


def _refitted(function: Function, fields: Fields) -> Function:
    """`function` with its names checked anew, so that a column the new facts lack is an error."""

    def unchecked(part: Any) -> Any:
        if isinstance(part, Field):
            return dataclasses.replace(part, known=False)
        if type(part) is tuple:
            return tuple(map(unchecked, part))
        if type(part) is dict:
            return {unchecked(name): unchecked(value) for name, value in part.items()}
        if isinstance(part, Function) and part.children() and dataclasses.is_dataclass(part):
            names = [member.name for member in dataclasses.fields(part) if member.init]
            return dataclasses.replace(part, **{n: unchecked(getattr(part, n)) for n in names})
        return part

    fresh: Function = unchecked(function)
    return fresh.given(fields or None)


def _read(states: list[Any], node: Node) -> Node:
    return nodes.Read(Records([states]), call=node.call)


def _unfinished(node: Aggregate) -> Node:
    return dataclasses.replace(node, aggregator=_Unfinished(node.aggregator))


def _merging(node: Aggregate, states: Node, kind: type[_Merged]) -> Node:
    key = None if node.key is None else KEY
    return dataclasses.replace(
        node, input=states, key=key, value=VALUE, aggregator=kind(node.aggregator)
    )


class _Unfinished(Fold):
    """`inner`, with its state for a result."""

    def __init__(self, inner: Fold) -> None:
        self.inner, self.input, self.combines = inner, inner.input, inner.combines

    def zero(self) -> Any:
        return self.inner.zero()

    def add(self, state: Any, value: Any) -> Any:
        return self.inner.add(state, value)

    def merge(self, left: Any, right: Any) -> Any:
        return self.inner.merge(left, right)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return self.inner.fold_groups(values, groups)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        return self.inner.merge_groups(states, groups)


class _Merged(Fold):
    """Takes `inner`'s states for values, and gives one state."""

    combines = False

    def __init__(self, inner: Fold) -> None:
        self.inner = inner

    def zero(self) -> Any:
        return NOTHING

    def add(self, state: Any, value: Any) -> Any:
        if state is NOTHING or value is NOTHING:
            return value if state is NOTHING else state
        return self.inner.merge(state, value)

    def merge(self, left: Any, right: Any) -> Any:
        return self.add(left, right)


class _Finished(_Merged):
    def present(self, state: Any) -> Any:
        return self.inner.present(state)

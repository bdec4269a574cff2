"""Steps that match the records of two chains."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, overload

from workbench.agg.structural import MapGroups
from workbench.api.composing import (
    Grouping,
    field_name,
    functions,
    listed,
    one_key,
    routing,
)
from workbench.api.steps.base import FieldName, Routing, Row, Steps, node_of
from workbench.core.arguments import (
    one_of,
)
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr import reshaping
from workbench.expr.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    Function,
    Then,
    TupleOf,
)
from workbench.plan import nodes
from workbench.plan.cardinality import Cardinality
from workbench.plan.nodes import How, Node, Strategy

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")

_HOWS = ("inner", "left", "right", "outer", "semi", "anti")
_STRATEGIES = ("auto", "shuffle", "broadcast", "skew")


class JoinSteps(Steps[T]):
    @step("Pipe")
    def join(
        self,
        other: Pipe[Any],
        on: FieldName | Sequence[FieldName],
        *,
        right_on: FieldName | Sequence[FieldName] | None = None,
        how: How = "inner",
        suffix: str = "_right",
        validate: Cardinality | None = None,
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[Row]:
        """Merge each record with those of another chain that have the same key.

        `validate="m:1"` refuses a key that the right side repeats, "1:m" the left, "1:1" either.

        >>> names = wb.from_records([{"id": 1, "name": "Ahab"}])
        >>> wb.from_records([{"id": 1, "legs": 1}]).join(names, "id").collect()
        [{'id': 1, 'legs': 1, 'name': 'Ahab'}]
        """
        right = node_of(other)
        lefts = functions(listed(on), self.node)
        rights = functions(listed(on if right_on is None else right_on), right)
        if not lefts or len(lefts) != len(rights):
            raise UsageError("on and right_on must name the same number of fields, at least one.")
        if not isinstance(suffix, str) or not suffix:
            raise UsageError(f"suffix must be some text, not {brief(suffix)}.")
        pairs = (
            (field_name(a, self.node), field_name(b, right))
            for a, b in zip(lefts, rights, strict=True)
        )
        merge = nodes.Merge(tuple(a for a, b in pairs if a is not None and a == b), suffix)
        keys = one_key(lefts), one_key(rights)
        if validate is not None:
            one_of("validate", validate, get_args(Cardinality))
        return self._pipe(
            _join(self.node, right, keys, merge, how, strategy, partitions, partitioner, validate)
        )

    @overload
    def join_by_key(
        self: Steps[tuple[K, V]],
        other: Pipe[tuple[K, W]],
        *,
        how: Literal["inner"] = "inner",
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[tuple[K, tuple[V, W]]]: ...
    @overload
    def join_by_key(
        self: Steps[tuple[K, V]],
        other: Pipe[tuple[K, W]],
        *,
        how: Literal["left"],
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[tuple[K, tuple[V, W | None]]]: ...
    @overload
    def join_by_key(
        self: Steps[tuple[K, V]],
        other: Pipe[tuple[K, W]],
        *,
        how: How,
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[tuple[K, Any]]: ...
    @step("Pipe")
    def join_by_key(
        self: Steps[tuple[K, V]],
        other: Pipe[tuple[K, W]],
        *,
        how: How = "inner",
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[tuple[K, Any]]:
        """Match (key, value) pairs by key, giving (key, (left, right)).

        >>> wb.from_records([("a", 1)]).join_by_key(wb.from_records([("a", 2)])).collect()
        [('a', (1, 2))]
        """
        right = node_of(other)
        return self._pipe(
            _join(self.node, right, (KEY, KEY), None, how, strategy, partitions, partitioner)
        )

    @step("Pipe")
    def cogroup(
        self: Steps[tuple[K, V]],
        other: Pipe[tuple[K, W]],
        *,
        how: How = "outer",
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[tuple[K, tuple[list[V], list[W]]]]:
        """Gather both chains' values for each key. A key's values must fit in memory.

        They have to meet in one place, so every `strategy` is a shuffle here.

        >>> wb.from_records([("a", 1), ("a", 2)]).cogroup(wb.from_records([("a", 3)])).collect()
        [('a', ([1, 2], [3]))]
        """
        one_of("strategy", strategy, _STRATEGIES)
        left, right = (
            nodes.Map(node, TupleOf((KEY, TupleOf((Constant(side), VALUE)))))
            for side, node in enumerate([self.node, node_of(other)])
        )
        grouping = Grouping(nodes.Union(left, right), KEY, True, *routing(partitions, partitioner))
        parted = reshaping.Cogrouped(one_of("how", how, _HOWS))
        return self._pipe(nodes.FlatMap(grouping.aggregate(MapGroups(RECORD)), parted))


def _join(
    left: Node,
    right: Node,
    keys: tuple[Function, Function],
    merge: nodes.Merge | None,
    how: How,
    strategy: Strategy,
    partitions: int | None,
    partitioner: Routing,
    validate: Cardinality | None = None,
) -> Node:
    how, strategy = one_of("how", how, _HOWS), one_of("strategy", strategy, _STRATEGIES)
    routes = routing(partitions, partitioner)
    joined = nodes.Join(left, right, *keys, how, merge, strategy, *routes, validate=validate)
    if merge or how in ("semi", "anti"):
        return joined
    if how == "inner":
        values = TupleOf((Then(KEY, VALUE), Then(VALUE, VALUE)))
        return nodes.Map(joined, TupleOf((Then(KEY, KEY), values)))
    return nodes.Map(joined, reshaping.Rekeyed())

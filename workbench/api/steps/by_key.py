"""Steps that group records by key."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from workbench.api.composing import (
    Grouping,
    field_name,
    functions,
    one_key,
    routing,
    spread,
)
from workbench.api.grouped import Fn, Grouped, Reduction, reduction
from workbench.api.steps.base import Routing, Steps
from workbench.core.arguments import flag
from workbench.core.calls import step
from workbench.core.errors import UsageError, nearest
from workbench.expr.expression import tree_of
from workbench.expr.functions import (
    KEY,
)
from workbench.expr.printing import text_of

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")

_OPTIONS = ("partitions", "partitioner", "combine")


class KeySteps(Steps[T]):
    @overload
    def group_by(
        self, *, partitions: int | None = None, partitioner: Routing = None, combine: bool = True
    ) -> Grouped[T, T]: ...
    @overload
    def group_by(
        self,
        key: Callable[[T], K],
        /,
        *,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
    ) -> Grouped[K, T]: ...
    @overload
    def group_by(
        self,
        key: Callable[[T], K],
        /,
        *,
        value: Callable[[T], V],
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
    ) -> Grouped[K, V]: ...
    @overload
    def group_by(
        self,
        *keys: Fn[T, Any],
        value: None = None,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
        **named: Fn[T, Any],
    ) -> Grouped[Any, T]: ...
    @overload
    def group_by(
        self,
        *keys: Fn[T, Any],
        value: Callable[[T], V],
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
        **named: Fn[T, Any],
    ) -> Grouped[Any, V]: ...
    @overload
    def group_by(
        self,
        *keys: Fn[T, Any],
        value: str,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
        **named: Fn[T, Any],
    ) -> Grouped[Any, Any]: ...
    @step("Pipe")
    def group_by(
        self,
        *keys: Fn[T, Any],
        value: Fn[T, Any] | None = None,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
        **named: Fn[T, Any],
    ) -> Grouped[Any, Any]:
        """Group the records by key: the record itself, one key, or a tuple of several.

        A key that is given by name, as in `hour="time.hour"`, has that name in flat results.

        >>> sorted(wb.from_records(["ox", "hen", "ass"]).group_by("len(_)").count().collect())
        [(2, 1), (3, 2)]
        """
        parts = functions(spread(keys), self.node)
        names = [field_name(part, self.node) for part in parts]
        for name, given in named.items():
            if meant := nearest(name, _OPTIONS) if not isinstance(given, str) else None:
                raise UsageError(f"there is no option {name}. Did you mean {meant}?")
        if named:
            names = [
                name or text_of(tree_of(part)) for name, part in zip(names, parts, strict=True)
            ]
            if taken := named.keys() & names:
                raise UsageError(f"two keys are named {min(taken)!r}.")
            parts, names = parts + functions(named.values(), self.node), [*names, *named]
        distinct = tuple(dict.fromkeys(name for name in names if name is not None))
        route = routing(partitions, partitioner)
        grouping = Grouping(self.node, one_key(parts), False, *route, flag("combine", combine))
        if value is not None:
            grouping = grouping.of_values(self._function(value))
        key_names = distinct if distinct and len(distinct) == len(names) else ("key",)
        return Grouped(grouping, key_names, self._pipe)

    @step("Pipe")
    def group_by_key(
        self: Steps[tuple[K, V]],
        *,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
    ) -> Grouped[K, V]:
        """Group the values of (key, value) pairs.

        >>> wb.from_records([("a", 1), ("a", 2)]).group_by_key().to_list().collect()
        [('a', [1, 2])]
        """
        route = routing(partitions, partitioner)
        return Grouped(
            Grouping(self.node, KEY, True, *route, flag("combine", combine)), ("key",), self._pipe
        )

    @step("Pipe")
    def reduce_by_key(
        self: Steps[tuple[K, V]],
        f: Reduction[V],
        *,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
    ) -> Pipe[tuple[K, V]]:
        """Combine the values of each key, two at a time, with an associative function.

        >>> wb.from_records([("a", 1), ("a", 2)]).reduce_by_key("a + b").collect()
        [('a', 3)]
        """
        grouping = Grouping(
            self.node, KEY, True, *routing(partitions, partitioner), flag("combine", combine)
        )
        return self._pipe(grouping.aggregate(reduction(f, None)))

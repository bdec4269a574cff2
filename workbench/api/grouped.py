"""Records grouped by key, waiting to be told what to make of each group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeAlias, TypeVar, overload

from workbench import agg
from workbench.agg.pivoting import FewDistinct, Widen, headings
from workbench.agg.structural import Head, InOrder, MapGroups, Reduce
from workbench.api.composing import (
    Grouping,
    OfRecord,
    chosen_aggregator,
    dict_of,
    of_a_list,
    required,
    spread,
)
from workbench.api.windowing import over_groups
from workbench.core import spellings
from workbench.core.arguments import directions, whole_number
from workbench.core.calls import Call, current_call, step
from workbench.core.errors import UsageError
from workbench.expr.cleaning import constant
from workbench.expr.columnar import Conclusion
from workbench.expr.expression import Reducer, as_function, may_have_effects
from workbench.expr.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Function,
    Part,
    Then,
    TupleOf,
)
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import FlatMap, Join, Map, Node
from workbench.plan.scan import Scan

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

K = TypeVar("K")
V = TypeVar("V")
U = TypeVar("U")

Fn: TypeAlias = Callable[[V], U] | str
"""A function of one record, or an expression."""
Reduction: TypeAlias = Callable[[V, V], V] | str
"""A function of two values, or an expression over `a` and `b`."""


def reduction(f: Any, zero: Any) -> Fold:
    if zero is not None and not callable(zero):
        raise UsageError(f"zero makes a fresh start for each key: write zero=lambda: {zero!r}.")
    return Reduce(Reducer(f), zero)


@dataclass(frozen=True, eq=False, repr=False)
class Grouped(Generic[K, V]):
    """Lazy groups of values. Each group keeps the order of the input, unless `sorted_by`."""

    grouping: Grouping
    key_names: tuple[str, ...]
    """The key's fields in flat results: one name for each part, or one for the whole key."""
    wrap: Callable[[Node], Pipe[Any]]
    order: tuple[Function, ...] = ()
    descending: tuple[bool, ...] = ()
    call: Call = field(default_factory=current_call)

    @property
    def fields(self) -> tuple[str, ...] | None:
        """The fields of the grouped values, where they are known without running."""
        return None if self.grouping.on_pairs else self.grouping.input.fields

    def _current(self) -> Grouped[K, V]:
        return self

    def _in_order(self, aggregator: Fold) -> Fold:
        return InOrder(aggregator, self.order, self.descending) if self.order else aggregator

    def _pairs(self, aggregator: Fold) -> Node:
        return self.grouping.aggregate(self._in_order(aggregator))

    @step("Grouped")
    def count(self) -> Pipe[tuple[K, int]]:
        """Count each key's records.

        >>> sorted(wb.from_records("abab").group_by().count().collect())
        [('a', 2), ('b', 2)]
        """
        return self.wrap(self.grouping.aggregate(agg.count()))

    @step("Grouped")
    def reduce(self, f: Reduction[V], *, zero: Callable[[], V] | None = None) -> Pipe[tuple[K, V]]:
        """Combine each key's values, two at a time, with an associative function.

        >>> sorted(wb.from_records([1, 2, 3, 4]).group_by("_ % 2").reduce("a + b").collect())
        [(0, 6), (1, 4)]
        """
        return self.wrap(self._pairs(reduction(f, zero)))

    @step("Grouped")
    def to_list(self) -> Pipe[tuple[K, list[V]]]:
        """Gather each key's values in a list. A group must fit in one worker's memory.

        >>> sorted(wb.from_records([1, 2, 3]).group_by("_ % 2").to_list().collect())
        [(0, [2]), (1, [1, 3])]
        """
        return self.wrap(self._pairs(MapGroups(RECORD)))

    @step("Grouped")
    def map_groups(self, f: Fn[list[V], U]) -> Pipe[tuple[K, U]]:
        """Apply a function to the list of each key's values, which must fit in memory.

        >>> sorted(wb.from_records([1, 2, 5]).group_by("_ % 2").map_groups("max(_)").collect())
        [(0, 2), (1, 5)]
        """
        return self.wrap(self._pairs(MapGroups(of_a_list(f))))

    @overload
    def aggregate(self, aggregator: Fold, /) -> Pipe[tuple[K, Any]]: ...
    @overload
    def aggregate(self, /, **named: Fold) -> Pipe[dict[str, Any]]: ...
    @step("Grouped")
    def aggregate(self, aggregator: Fold | None = None, /, **named: Fold) -> Pipe[Any]:
        """Aggregate each group in one pass: named aggregators give dicts, a bare one pairs.

        >>> wb.from_records([{"k": "a", "x": 1}, {"k": "a", "x": 2}]).group_by("k").aggregate(
        ...     total=agg.sum("x")
        ... ).collect()
        [{'k': 'a', 'total': 3}]
        """
        pairs = self._pairs(chosen_aggregator(aggregator, named))
        if not named:
            return self.wrap(pairs)
        if taken := [name for name in self.key_names if name in named]:
            raise UsageError(f"{taken[0]!r} names the key already. Give the result another name.")
        return self.wrap(Map(pairs, DictOf(self._key_fields() | dict_of(named, VALUE))))

    def _key_fields(self) -> dict[str, Function]:
        width = len(self.key_names)
        return {
            name: Then(KEY, Part(index, width)) if width > 1 else KEY
            for index, name in enumerate(self.key_names)
        }

    @step("Grouped")
    def pivot(
        self, column: Fn[V, Any], aggregator: Fold, fill: object = None
    ) -> Pipe[dict[str, Any]]:
        """Make a dict a key, with a field for each value of `column`: long to wide.

        >>> sales = [{"shop": "a", "day": "mon"}, {"shop": "a", "day": "tue"}]
        >>> wb.from_records(sales).group_by("shop").pivot("day", agg.count()).collect()
        [{'shop': 'a', 'mon': 1, 'tue': 1}]
        """
        grouping, across = self.grouping, as_function(required(column), self.fields)
        if grouping.needs_fields(across):
            grouping, across = grouping.with_fields(), OfRecord(across)
        assert grouping.key
        by_both = replace(
            grouping, key=TupleOf((grouping.key, grouping.fitted(across))), partitioner=None
        )
        cells = by_both.aggregate(self._in_order(chosen_aggregator(aggregator, {})))
        key, heading = (Then(KEY, Part(index, 2)) for index in (0, 1))
        distinct = Grouping(cells).aggregate(FewDistinct(heading))
        named = Map(distinct, Conclusion(partial(headings, self.key_names)))
        by_key = Grouping(cells, key, False, grouping.partitions, grouping.partitioner)
        rows = by_key.aggregate(MapGroups(RECORD), TupleOf((heading, VALUE)))
        both = Join(rows, named, Constant(None), KEY, "inner", None, "broadcast", lookup=True)
        keys = Then(KEY, DictOf(self._key_fields()))
        return self.wrap(
            Map(both, Widen(keys, Then(KEY, VALUE), Then(VALUE, VALUE), constant(fill)))
        )

    @step("Grouped")
    def sorted_by(
        self, *keys: Fn[V, Any], descending: bool | Sequence[bool] = False
    ) -> Grouped[K, V]:
        """Order the values within each group: a secondary sort.

        After `value=`, an expression may also name the fields of the record.

        >>> wb.from_records([3, 1]).group_by("_ % 2").sorted_by("_").to_list().collect()
        [(1, [1, 3])]
        """
        order = tuple(as_function(key, self.fields) for key in spread(keys)) or (RECORD,)
        flags = directions(descending, len(order))
        grouping = self.grouping
        if any(map(grouping.needs_fields, order)):
            order = tuple(OfRecord(key) if grouping.needs_fields(key) else key for key in order)
            grouping = grouping.with_fields()
        order, flags = order + self.order, flags + self.descending
        return replace(self, grouping=grouping, order=order, descending=flags)

    @step("Grouped")
    def limit(self, n: int) -> Pipe[Any]:
        """Keep each group's first records. It holds about `n` of them for each key.

        After `value=` or `group_by_key`, the records are (key, value) pairs.

        >>> wb.from_records([1, 5, 3]).group_by("_ % 2").sorted_by("-_").limit(2).collect()
        [5, 3]
        """
        head = Head(whole_number("n", n), self.order, self.descending)
        keys = self.grouping.fitted(TupleOf(self.order))
        record = self.grouping.pair or RECORD
        value = TupleOf((record, keys)) if self.order else record
        firsts = self.grouping.aggregate(head, value)
        return self.wrap(FlatMap(firsts, VALUE, gives=self.grouping.input.fields))

    @step("Grouped")
    def assign(self, /, **named: Fold | Scan | Fn[V, Any]) -> Pipe[Any]:
        """Add its group's aggregates to each record, or after `sorted_by` its window functions.

        Beside those, an expression may use the fields before it, and later ones its field.

        >>> wb.from_records([{"k": "a"}, {"k": "a"}]).group_by("k").assign(n=agg.count()).collect()
        [{'k': 'a', 'n': 2}, {'k': 'a', 'n': 2}]
        """
        folds = [isinstance(given, Fold) for given in named.values()]
        has_scans = any(isinstance(given, Scan) for given in named.values())
        keyed_once = any(folds) and may_have_effects(self.grouping.key or RECORD)
        if has_scans or len(set(folds)) > 1 or keyed_once:
            order = self.order, self.descending
            return self.wrap(over_groups(self.grouping, *order, named, self._in_order))
        return self.wrap(self.grouping.assign(named, self._in_order))

    def __repr__(self) -> str:
        steps = ".".join(call.label for call in self.call.chain())
        return f"<Grouped {steps}: next count, aggregate, reduce, to_list or map_groups>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            advice = (
                "First say what to make of each group: count(), aggregate(...), reduce(f), "
                "to_list() or map_groups(f)."
            )
            spellings.refuse("Grouped", dir(Grouped), name, advice)

"""The fluent API: a lazy, immutable chain of steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar, overload

from workbench import spellings
from workbench.actions import Actions
from workbench.agg.structural import NOTHING, FirstRecord, MapGroups
from workbench.composing import (
    Grouping,
    chosen_aggregator,
    dict_of,
    field_name,
    functions,
    listed,
    named_field,
    one_key,
    routing,
    spread,
)
from workbench.errors import UsageError, brief
from workbench.grouped import Fn, Grouped, Reduction, reduction
from workbench.insight import Insight
from workbench.partitioners import Partitioner
from workbench.plan import nodes, reshaping
from workbench.plan.aggregator import Fold
from workbench.plan.arguments import (
    OnError,
    directions,
    one_of,
    partition_count,
    traps,
    whole_number,
)
from workbench.plan.calls import step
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
    Present,
    Python,
    Renamed,
    Then,
    TupleOf,
)
from workbench.plan.nodes import How, Node, Strategy
from workbench.writing import Writing

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
W = TypeVar("W")

FieldName: TypeAlias = str
Routing: TypeAlias = Partitioner | Callable[[Any, int], int] | None
Row: TypeAlias = dict[str, Any]

_HOWS = ("inner", "left", "right", "outer", "semi", "anti")
_STRATEGIES = ("auto", "shuffle", "broadcast", "skew")


class Pipe(Actions[T], Insight, Writing):
    """A chain of steps over partitioned records. Nothing runs until an action asks."""

    def __init__(self, node: Node) -> None:
        self.node, self.call = node, node.call

    @property
    def fields(self) -> tuple[str, ...] | None:
        """The records' fields, where they are known without running."""
        return self.node.fields

    def _function(self, f: Any) -> Function:
        if f is None:
            raise UsageError("Expected a function or an expression string, not None.")
        return as_function(f, self.fields)

    def _map(self, function: Function, on_error: OnError = "raise") -> Pipe[Any]:
        return Pipe(nodes.Map(self.node, function, traps(on_error)))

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
        return Pipe(nodes.FlatMap(self.node, self._function(f), traps(on_error)))

    @step("Pipe")
    def filter(self, f: Fn[T, object], *, on_error: OnError = "raise") -> Pipe[T]:
        """Keep the records for which a condition holds.

        >>> wb.from_records([{"delay": 5}, {"delay": 20}]).filter("delay > 15").collect()
        [{'delay': 20}]
        """
        return Pipe(nodes.Filter(self.node, self._function(f), traps(on_error)))

    @overload
    def map_values(
        self: Pipe[tuple[K, V]], f: str, *, on_error: OnError = "raise"
    ) -> Pipe[tuple[K, Any]]: ...
    @overload
    def map_values(
        self: Pipe[tuple[K, V]], f: Callable[[V], U], *, on_error: OnError = "raise"
    ) -> Pipe[tuple[K, U]]: ...
    @step("Pipe")
    def map_values(self, f: Fn[Any, Any], *, on_error: OnError = "raise") -> Pipe[Any]:
        """Change the value of each (key, value) pair.

        >>> wb.from_records([("a", 2)]).map_values("value * 10").collect()
        [('a', 20)]
        """
        return self._map(TupleOf((KEY, on_value(as_function(f)))), on_error)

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
        return Pipe(nodes.MapPartitions(self.node, as_function(f), traps(on_error)))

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
            named = given in (self.fields or ()) or not isinstance(given, str)
            function = named_field(given, self.node) if named else self._function(given)
            chosen[given if named else field_name(function) or given] = function
        chosen |= {name: self._function(f) for name, f in computed.items()}
        if not chosen:
            raise UsageError("Name at least one field.")
        return self._map(DictOf(chosen), on_error)

    @step("Pipe")
    def assign(self, /, *, on_error: OnError = "raise", **computed: Fn[T, Any] | Fold) -> Pipe[Row]:
        """Add or replace fields, left to right. An aggregator gives its total to every record.

        >>> wb.from_records([{"x": 1}, {"x": 3}]).assign(all=agg.sum("x"), share="x / all").take(1)
        [{'x': 1, 'all': 4, 'share': 0.25}]
        """
        if not computed:
            raise UsageError("Name at least one field, as in assign(total='a + b').")
        node = self.node
        added: Function = RECORD
        for name, f in computed.items():
            if isinstance(f, Fold):
                node = node if added is RECORD else nodes.Map(node, added, traps(on_error))
                node, added = Grouping(node).assign({name: f}), RECORD
            else:
                more = DictOf({name: as_function(f, added.fields_out(node.fields))}, base=RECORD)
                added = more if added is RECORD else Then(added, more)
        return Pipe(node if added is RECORD else nodes.Map(node, added, traps(on_error)))

    @step("Pipe")
    def drop_missing(self, *fields: FieldName, on_error: OnError = "raise") -> Pipe[T]:
        """Drop the records in which any of these fields, or any field at all, is None or NaN.

        >>> wb.from_records([{"x": 1}, {"x": None}]).drop_missing("x").collect()
        [{'x': 1}]
        """
        parts = functions(spread(fields), self.node)
        parts = parts or tuple(Field(name, known=True) for name in self.fields or ())
        complete = Present(parts) if parts else reshaping.Complete()
        return Pipe(nodes.Filter(self.node, complete, traps(on_error)))

    @step("Pipe")
    def sample(self, fraction: float, *, seed: int = 0) -> Pipe[T]:
        """Keep each record with this probability: the same ones at any partition count.

        >>> 400 < wb.from_records(range(1000)).sample(0.5, seed=1).count() < 600
        True
        """
        if not isinstance(fraction, int | float) or not 0 <= fraction <= 1:
            raise UsageError(f"fraction must be from 0 to 1, not {brief(fraction)}.")
        return Pipe(nodes.Sample(self.node, fraction, whole_number("seed", seed)))

    @step("Pipe")
    def parse(
        self,
        regex: str | re.Pattern[str],
        *,
        field: FieldName | None = None,
        types: Mapping[str, Callable[[str], Any]] | None = None,
        on_error: OnError = "raise",
    ) -> Pipe[Row]:
        r"""Turn text into fields, one for each named group. All-number groups become numbers.

        >>> wb.from_records(["GET 404"]).parse(r"(?P<verb>\w+) (?P<status>\d+)").collect()
        [{'verb': 'GET', 'status': 404}]
        """
        try:
            pattern = re.compile(regex)
        except (re.error, TypeError) as error:
            raise UsageError(f"That is not a regular expression: {error}.") from None
        if not pattern.groupindex:
            raise UsageError("Name the groups that are to be fields, as in (?P<status>\\d+).")
        types = dict(types or {})
        for name in types:
            Field(name).given(tuple(pattern.groupindex))
        source = None if field is None else named_field(field, self.node)
        texts = self._map(reshaping.Parse(pattern, source, types), on_error).node
        return Pipe(nodes.Typed(texts, tuple(g for g in pattern.groupindex if g not in types)))

    @step("Pipe")
    def explode(
        self, field: FieldName, *, keep_empty: bool = False, on_error: OnError = "raise"
    ) -> Pipe[Row]:
        """Make a record for each item of a list field. With `keep_empty`, no items give one None.

        >>> wb.from_records([{"id": 1, "tag": ["a", "b"]}]).explode("tag").collect()
        [{'id': 1, 'tag': 'a'}, {'id': 1, 'tag': 'b'}]
        """
        function = reshaping.Explode(named_field(field, self.node), bool(keep_empty))
        return Pipe(nodes.FlatMap(self.node, function, traps(on_error), self.fields))

    @step("Pipe")
    def unpivot(
        self,
        *,
        keep: FieldName | Sequence[FieldName] = (),
        name: str = "name",
        value: str = "value",
        on_error: OnError = "raise",
    ) -> Pipe[Row]:
        """Make a record for each field that is not kept: wide to long.

        >>> wb.from_records([{"id": 1, "jan": 5}]).unpivot(keep="id", name="month").collect()
        [{'id': 1, 'month': 'jan', 'value': 5}]
        """
        kept = tuple(named_field(given, self.node) for given in listed(keep))
        gives = (*(field.name for field in kept), name, value)
        if len(set(gives)) < len(gives):
            raise UsageError(f"The fields {gives} repeat a name. Pass another name= or value=.")
        function = reshaping.Unpivot(kept, name, value)
        return Pipe(nodes.FlatMap(self.node, function, traps(on_error), gives))

    @step("Pipe")
    def drop(self, *fields: FieldName, on_error: OnError = "raise") -> Pipe[Row]:
        """Remove these fields.

        >>> wb.from_records([{"a": 1, "b": 2}]).drop("b").collect()
        [{'a': 1}]
        """
        dropped = (named_field(name, self.node) for name in spread(fields))
        return self._map(Renamed(dict.fromkeys(dropped)), on_error)

    @step("Pipe")
    def rename(self, mapping: Mapping[FieldName, str], *, on_error: OnError = "raise") -> Pipe[Row]:
        """Give fields new names.

        >>> wb.from_records([{"a": 1}]).rename({"a": "b"}).collect()
        [{'b': 1}]
        """
        if not isinstance(mapping, Mapping) or None in mapping.values():
            raise UsageError(f"Expected a dict of old names to new ones, not {brief(mapping)}.")
        changes = {named_field(old, self.node): new for old, new in mapping.items()}
        return self._map(Renamed(changes), on_error)

    @step("Pipe")
    def reduce(self, f: Reduction[T], *, zero: Callable[[], T] | None = None) -> Pipe[T]:
        """Combine all the records into one, two at a time, with an associative function.

        >>> wb.from_records([1, 2, 3]).reduce("a + b").item()
        6
        """
        total = nodes.Map(Grouping(self.node).aggregate(reduction(f, zero)), VALUE)
        return Pipe(nodes.Filter(total, Python(_is_something)))

    @step("Pipe")
    def aggregate(self, aggregator: Fold | None = None, /, **named: Fold) -> Pipe[Any]:
        """Aggregate all the records into one, in one pass. Named aggregators give a dict.

        >>> wb.from_records([1, 2, 3]).aggregate(n=agg.count(), mean=agg.mean()).item()
        {'n': 3, 'mean': 2.0}
        """
        total = Grouping(self.node).aggregate(chosen_aggregator(aggregator, named))
        return Pipe(nodes.Map(total, DictOf(dict_of(named, VALUE)) if named else VALUE))

    @step("Pipe")
    def distinct(self, key: Fn[T, Any] | None = None, *, partitions: int | None = None) -> Pipe[T]:
        """Keep the first of each set of equal records, or of records with equal keys.

        >>> sorted(wb.from_records([2, 1, 2]).distinct().collect())
        [1, 2]
        """
        by = reshaping.Frozen() if key is None else one_key(functions(listed(key), self.node))
        grouping = Grouping(self.node, by, partitions=partition_count(partitions))
        return Pipe(nodes.Map(grouping.aggregate(FirstRecord()), Half(1, self.fields)))

    @step("Pipe")
    def sort_by(
        self,
        *keys: Fn[T, Any],
        descending: bool | Sequence[bool] = False,
        partitions: int | None = None,
    ) -> Pipe[T]:
        """Sort by each key in turn. Ties keep their order, and missing keys come last.

        >>> wb.from_records([2, None, 3]).sort_by("_", descending=True).collect()
        [3, 2, None]
        """
        order = functions(spread(keys), self.node) or (RECORD,)
        flags = directions(descending, len(order))
        return Pipe(nodes.Sort(self.node, order, flags, partition_count(partitions)))

    @step("Pipe")
    def limit(self, n: int) -> Pipe[T]:
        """Keep the first records, reading no more than they need.

        >>> wb.from_records(range(100)).limit(2).collect()
        [0, 1]
        """
        return Pipe(nodes.Limit(self.node, whole_number("n", n)))

    @step("Pipe")
    def union(self, other: Pipe[U]) -> Pipe[T | U]:
        """Append another chain's records, repeats included.

        >>> wb.from_records([1]).union(wb.from_records([1, 2])).collect()
        [1, 1, 2]
        """
        return Pipe(nodes.Union(self.node, node_of(other)))

    @step("Pipe")
    def repartition(self, n: int) -> Pipe[T]:
        """Cut the records, in order, into partitions of even size.

        >>> wb.from_records([1, 2, 3]).repartition(2).chunks()
        [[1, 2], [3]]
        """
        return Pipe(nodes.Repartition(self.node, partition_count(whole_number("n", n, 1)) or 1))

    @step("Pipe")
    def cache(self) -> Pipe[T]:
        """Keep the records on disk for later runs, until a file or function before it changes.

        >>> wb.from_records([1, 2]).map("_ * 2").cache().collect()
        [2, 4]
        """
        return Pipe(nodes.Cache(self.node))

    @step("Pipe")
    def group_by(
        self,
        *keys: Fn[T, Any],
        value: Fn[T, Any] | None = None,
        partitions: int | None = None,
        partitioner: Routing = None,
        combine: bool = True,
    ) -> Grouped[Any, Any]:
        """Group the records by key: the record itself, one key, or a tuple of several.

        >>> sorted(wb.from_records(["ox", "hen", "ass"]).group_by("len(_)").count().collect())
        [(2, 1), (3, 2)]
        """
        parts = functions(spread(keys), self.node)
        names = [field_name(part) for part in parts]
        named = tuple(dict.fromkeys(name for name in names if name is not None))
        node, key = self.node, one_key(parts)
        if value is not None:
            node, key = nodes.Map(node, TupleOf((key, self._function(value)))), KEY
        route = routing(partitions, partitioner)
        grouping = Grouping(node, key, value is not None, *route, bool(combine))
        return Grouped(grouping, named if named and len(named) == len(names) else ("key",), Pipe)

    @step("Pipe")
    def group_by_key(
        self: Pipe[tuple[K, V]],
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
        return Grouped(Grouping(self.node, KEY, True, *route, bool(combine)), ("key",), Pipe)

    @step("Pipe")
    def reduce_by_key(
        self: Pipe[tuple[K, V]],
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
        groups = self.group_by_key(partitions=partitions, partitioner=partitioner, combine=combine)
        return groups.reduce(f)

    @step("Pipe")
    def join(
        self,
        other: Pipe[Any],
        on: FieldName | Sequence[FieldName],
        *,
        right_on: FieldName | Sequence[FieldName] | None = None,
        how: How = "inner",
        suffix: str = "_right",
        strategy: Strategy = "auto",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[Row]:
        """Merge each record with those of another chain that have the same key.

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
        pairs = zip(map(field_name, lefts), map(field_name, rights), strict=True)
        merge = nodes.Merge(tuple(a for a, b in pairs if a is not None and a == b), suffix)
        keys = one_key(lefts), one_key(rights)
        return Pipe(_join(self.node, right, keys, merge, how, strategy, partitions, partitioner))

    @step("Pipe")
    def join_by_key(
        self: Pipe[tuple[K, V]],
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
        return Pipe(
            _join(self.node, right, (KEY, KEY), None, how, strategy, partitions, partitioner)
        )

    @step("Pipe")
    def cogroup(
        self: Pipe[tuple[K, V]],
        other: Pipe[tuple[K, W]],
        *,
        how: How = "outer",
        partitions: int | None = None,
        partitioner: Routing = None,
    ) -> Pipe[tuple[K, tuple[list[V], list[W]]]]:
        """Gather both chains' values for each key. A key's values must fit in memory.

        >>> wb.from_records([("a", 1), ("a", 2)]).cogroup(wb.from_records([("a", 3)])).collect()
        [('a', ([1, 2], [3]))]
        """
        left, right = (
            nodes.Map(node, TupleOf((KEY, TupleOf((Constant(side), VALUE)))))
            for side, node in enumerate([self.node, node_of(other)])
        )
        grouping = Grouping(nodes.Union(left, right), KEY, True, *routing(partitions, partitioner))
        parted = reshaping.Cogrouped(one_of("how", how, _HOWS))
        return Pipe(nodes.FlatMap(grouping.aggregate(MapGroups(RECORD)), parted))

    def __repr__(self) -> str:
        source, *steps = (call.label for call in self.call.chain())
        return "\n  .".join([f"Pipe: {source}", *steps])

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            spellings.refuse(Pipe, name)

        def __iter__(self) -> NoReturn:
            raise UsageError("A Pipe is lazy. Use collect() or take(n) for its records.")


def node_of(pipe: object) -> Node:
    if not isinstance(pipe, Pipe):
        raise UsageError(f"Expected a Pipe, not {brief(pipe)}. Make one with wb.from_records.")
    return pipe.node


def _is_something(total: object) -> bool:
    return total is not NOTHING


def _join(
    left: Node,
    right: Node,
    keys: tuple[Function, Function],
    merge: nodes.Merge | None,
    how: How,
    strategy: Strategy,
    partitions: int | None,
    partitioner: Routing,
) -> Node:
    how, strategy = one_of("how", how, _HOWS), one_of("strategy", strategy, _STRATEGIES)
    joined = nodes.Join(left, right, *keys, how, merge, strategy, *routing(partitions, partitioner))
    if merge or how in ("semi", "anti"):
        return joined
    if how == "inner":
        values = TupleOf((Then(KEY, VALUE), Then(VALUE, VALUE)))
        return nodes.Map(joined, TupleOf((Then(KEY, KEY), values)))
    return nodes.Map(joined, reshaping.Rekeyed())

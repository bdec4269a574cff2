"""Steps over a chain as a whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.agg import description
from workbench.agg.structural import NOTHING, FirstRecord
from workbench.api.composing import (
    Grouping,
    chosen_aggregator,
    dict_of,
    functions,
    listed,
    one_key,
    spread,
)
from workbench.api.grouped import Fn, Reduction, reduction
from workbench.api.steps.base import Steps, node_of
from workbench.core.arguments import (
    directions,
    partition_count,
    whole_number,
)
from workbench.core.calls import step
from workbench.core.errors import UsageError
from workbench.expr import reshaping
from workbench.expr.functions import (
    RECORD,
    VALUE,
    DictOf,
    Half,
    Python,
)
from workbench.plan import nodes
from workbench.plan.aggregator import Fold

if TYPE_CHECKING:
    from workbench.api.pipe import Pipe

T = TypeVar("T")
U = TypeVar("U")


class WholeSteps(Steps[T]):
    @step("Pipe")
    def reduce(self, f: Reduction[T], *, zero: Callable[[], T] | None = None) -> Pipe[T]:
        """Combine all the records into one, two at a time, with an associative function.

        >>> wb.from_records([1, 2, 3]).reduce("a + b").item()
        6
        """
        total = nodes.Map(Grouping(self.node).aggregate(reduction(f, zero)), VALUE)
        return self._pipe(nodes.Filter(total, Python(_is_something)))

    @step("Pipe")
    def aggregate(self, aggregator: Fold | None = None, /, **named: Fold) -> Pipe[Any]:
        """Aggregate all the records into one, in one pass. Named aggregators give a dict.

        >>> wb.from_records([1, 2, 3]).aggregate(n=agg.count(), mean=agg.mean()).item()
        {'n': 3, 'mean': 2.0}
        """
        total = Grouping(self.node).aggregate(chosen_aggregator(aggregator, named))
        return self._pipe(nodes.Map(total, DictOf(dict_of(named, VALUE)) if named else VALUE))

    @step("Pipe")
    def distinct(
        self, *keys: Fn[T, Any], key: Fn[T, Any] | None = None, partitions: int | None = None
    ) -> Pipe[T]:
        """Keep the first of each set of equal records, or of records with equal keys.

        >>> sorted(wb.from_records([2, 1, 2]).distinct().collect())
        [1, 2]
        """
        given = [one for one in (*spread(keys), *listed(key)) if one is not None]
        by = one_key(functions(given, self.node)) if given else reshaping.Frozen()
        grouping = Grouping(self.node, by, partitions=partition_count(partitions))
        return self._pipe(nodes.Map(grouping.aggregate(FirstRecord()), Half(1, self.node.fields)))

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
        return self._pipe(nodes.Sort(self.node, order, flags, partition_count(partitions)))

    @step("Pipe")
    def limit(self, n: int) -> Pipe[T]:
        """Keep the first records, reading no more than they need.

        >>> wb.from_records(range(100)).limit(2).collect()
        [0, 1]
        """
        return self._pipe(nodes.Limit(self.node, whole_number("n", n)))

    @step("Pipe")
    def union(self, *others: Pipe[U], other: Pipe[U] | None = None) -> Pipe[T | U]:
        """Append other chains' records, repeats included.

        >>> wb.from_records([1]).union(wb.from_records([1, 2])).collect()
        [1, 1, 2]
        """
        chains = [*spread(others), *([] if other is None else [other])]
        if not chains:
            raise UsageError("Pass at least one other chain.")
        parts = [self.node, *map(node_of, chains)]
        while len(parts) > 1:  # in pairs, so that a thousand chains are ten levels deep
            pairs = [nodes.Union(*pair) for pair in zip(parts[::2], parts[1::2], strict=False)]
            parts = [*pairs, *parts[2 * len(pairs) :]]
        return self._pipe(parts[0])

    @step("Pipe")
    def describe(self) -> Pipe[dict[str, Any]]:
        """Summarise each field in one pass. Past 50,000, `distinct` is an estimate, shown as ~n.

        >>> wb.from_records([{"x": 1}, {"x": 3}, {"x": None}]).describe().drop("mean").item()
        {'field': 'x', 'type': 'int', 'count': 2, 'missing': 1, 'distinct': 2, 'min': 1, 'max': 3}
        """
        summaries = nodes.Map(Grouping(self.node).aggregate(description.Describe()), VALUE)
        return self._pipe(nodes.FlatMap(summaries, RECORD, gives=description.FIELDS))

    @step("Pipe")
    def repartition(self, n: int) -> Pipe[T]:
        """Cut the records, in order, into partitions of even size.

        >>> wb.from_records([1, 2, 3]).repartition(2).chunks()
        [[1, 2], [3]]
        """
        return self._pipe(
            nodes.Repartition(self.node, partition_count(whole_number("n", n, 1)) or 1)
        )

    @step("Pipe")
    def cache(self) -> Pipe[T]:
        """Keep the records on disk for later runs, until a file or function before it changes.

        >>> wb.from_records([1, 2]).map("_ * 2").cache().collect()
        [2, 4]
        """
        return self._pipe(nodes.Cache(self.node))


def _is_something(total: object) -> bool:
    return total is not NOTHING

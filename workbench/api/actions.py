"""The methods of a `Pipe` that run it and hand over records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from workbench.api.today import today
from workbench.batch import concat
from workbench.core.arguments import one_of, whole_number
from workbench.core.errors import UsageError
from workbench.display.progress import watched
from workbench.plan.nodes import Limit, Node

if TYPE_CHECKING:
    import dask.bag
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

    from workbench.engine.driver.result import Result

T = TypeVar("T")


def result_of(node: Node) -> Result:
    from workbench.engine.driver.job import evaluate

    with watched() as options:
        return evaluate(node, options=options)[0][0]


class Actions(Generic[T]):
    node: Node

    def collect(self) -> list[T]:
        """All the records, as a list in the kernel's memory."""
        return result_of(today(self).node).rows()

    def take(self, n: int) -> list[T]:
        """The first records, with no more work than they need."""
        return result_of(Limit(today(self).node, whole_number("n", n), call=self.node.call)).rows()

    def count(self) -> int:
        """How many records there are. None of them comes to the kernel."""
        from workbench.engine.driver.job import count

        with watched() as options:
            return count(today(self).node, options)

    def item(self) -> T:
        """The only record, as after `reduce` or `aggregate`."""
        records = self.take(2)
        if not records:
            raise UsageError("item() found no record. For reduce on no input, pass zero=.")
        if len(records) > 1:
            raise UsageError("item() found more than one record. Use collect() or take(n).")
        return records[0]

    def chunks(self) -> list[list[T]]:
        """A list of the records in each partition."""
        return result_of(today(self).node).chunks()

    def to_pandas(self, *, key: Sequence[str] | None = None) -> pd.DataFrame:
        """A DataFrame with a column for each field: `key` and `value` for pairs.

        `key` names a column for each part of a tuple key.
        """
        return result_of(today(self).node).to_pandas(key)

    def to_arrow(self) -> pa.Table:
        """A `pyarrow.Table` with a column for each field, typed as `write_parquet` would."""
        from workbench.io.output.schema import arrow_table

        result = result_of(today(self).node)
        return arrow_table(result.batches, result.fields)

    def plot(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        kind: Literal["bar", "line", "histogram"] | None = None,
    ) -> Figure:
        """A chart of `y` by `x`: a line over numbers or times, else bars; of one, a histogram.

        By default `x` is the first column that is not numeric, and `y` the last that is.
        """
        from workbench.diagnose.compare.steps import since_sort
        from workbench.display.plots.choice import chart

        if kind is not None:
            one_of("kind", kind, ("bar", "line", "histogram"))
        node = today(self).node
        return chart(concat(result_of(node).partitions), x, y, kind, bool(since_sort(node)))

    def to_bag(self) -> dask.bag.Bag:
        """A Dask bag of the same partitions. Stages before the last one run now."""
        from workbench.engine.driver.to_bag import to_bag

        return to_bag(today(self).node)

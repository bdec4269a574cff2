"""Records that have come back to the kernel."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from workbench.batch import Batch, Columns, Numbers, Tuples, Values, concat
from workbench.engine.tasks.endpoints import names_in
from workbench.expr.functions import Field

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def collector_paused() -> Iterator[None]:
    """Making a million records would otherwise start many passes that find nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Result:
    def __init__(self, partitions: list[Batch], fields: tuple[str, ...] | None = None) -> None:
        self.partitions, self.fields = partitions, fields

    def __len__(self) -> int:
        return sum(map(len, self.partitions))

    def chunks(self) -> list[list[Any]]:
        with collector_paused():
            return [batch.slice(0, len(batch)).rows() for batch in self.partitions]

    def rows(self) -> list[Any]:
        records: list[Any] = []
        with collector_paused():
            for batch in self.partitions:
                records += batch.slice(0, len(batch)).rows()
        return records

    def head(self, count: int) -> list[Any]:
        records: list[Any] = []
        for batch in self.partitions:
            records += batch.slice(0, count - len(records)).rows()
        return records

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        with collector_paused():
            batch = concat(self.partitions)
            if not len(batch):
                return pd.DataFrame(columns=list(self.fields or ()))
            columns = {name: _series(column) for name, column in _columns(batch).items()}
            return pd.DataFrame(columns, index=pd.RangeIndex(len(batch)))


def _columns(batch: Batch) -> dict[Any, Batch]:
    if isinstance(batch, Columns):
        return batch.columns
    if isinstance(batch, Tuples):
        names: Any = ("key", "value") if len(batch.parts) == 2 else range(len(batch.parts))
        return dict(zip(names, batch.parts, strict=True))
    rows = batch.rows()
    kinds = set(map(type, rows))
    if kinds == {dict}:
        return {name: Values([row.get(name) for row in rows]) for name in names_in(batch)}
    if isinstance(tuples := Tuples.transposed(Values(rows)), Tuples):
        return _columns(tuples)
    if all(_has_fields(kind) for kind in kinds):
        return {name: Values(list(map(Field(name), rows))) for name in names_in(batch)}
    return {"value": batch}


def _has_fields(kind: type) -> bool:
    return (
        issubclass(kind, dict) or hasattr(kind, "_fields") or hasattr(kind, "__dataclass_fields__")
    )


def _series(column: Batch) -> Any:
    import pandas as pd

    if isinstance(column, Numbers):
        return column.array.copy()
    rows = column.rows()
    series = pd.Series(rows)
    # Beside a missing value, pandas turns ints into floats, which cannot hold long ones.
    rounded = series.dtype.kind == "f" and (series.abs() >= 2**53).any()
    return pd.Series(rows, dtype=object) if rounded and int in map(type, rows) else series

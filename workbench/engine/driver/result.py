"""Records that have come back to the kernel."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from workbench.batch import Batch, Numbers, concat
from workbench.batch.table import table_of, with_key_parts
from workbench.core.errors import UsageError, brief
from workbench.core.wording import counted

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
    def __init__(self, parts: list[list[Batch]], fields: tuple[str, ...] | None = None) -> None:
        self._parts, self.fields = parts, fields

    @property
    def batches(self) -> list[Batch]:
        """All the records, with no copying."""
        return [batch for part in self._parts for batch in part]

    @property
    def partitions(self) -> list[Batch]:
        """One batch for each. It takes the place of its pieces, so that nothing is held twice."""
        with collector_paused():
            self._parts = [part if len(part) == 1 else [concat(part)] for part in self._parts]
        return self.batches

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def chunks(self) -> list[list[Any]]:
        with collector_paused():
            return [batch.slice(0, len(batch)).rows() for batch in self.partitions]

    def rows(self) -> list[Any]:
        records: list[Any] = []
        with collector_paused():
            for batch in self.batches:
                records += batch.slice(0, len(batch)).rows()
        return records

    def head(self, count: int) -> list[Any]:
        records: list[Any] = []
        for batch in self.batches:
            records += batch.slice(0, count - len(records)).rows()
        return records

    def to_pandas(self, key: Sequence[str] | None = None) -> pd.DataFrame:
        """`key` names a column for each part of the key of pairs."""
        import pandas as pd

        names = [key] if isinstance(key, str) else list(key or ())
        if len({*names, "value"}) <= len(names):
            raise UsageError(f"key={names} must give different names, and none may be 'value'.")
        with collector_paused():
            batch = concat(self.batches)
            if not len(batch):
                return pd.DataFrame(columns=[*names, "value"] if names else list(self.fields or ()))
            table = with_key_parts(table_of(batch), names) if names else table_of(batch)
            if table is None:
                raise UsageError(
                    f"key={names} needs pairs whose keys all have {counted(len(names), 'part')}. "
                    f"The first record is {brief(batch.row(0))}."
                )
            columns = {name: _series(column) for name, column in table.items()}
            return pd.DataFrame(columns, index=pd.RangeIndex(len(batch)))


def _series(column: Batch) -> Any:
    import pandas as pd

    if isinstance(column, Numbers):
        return column.array.copy()
    rows = column.rows()
    series = pd.Series(rows)
    # Beside a missing value, pandas turns ints into floats, which cannot hold long ones.
    rounded = series.dtype.kind == "f" and (series.abs() >= 2**53).any()
    return pd.Series(rows, dtype=object) if rounded and int in map(type, rows) else series

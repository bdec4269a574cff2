"""A line of text for each record."""

from __future__ import annotations

from typing import Any

from workbench.batch import Batch, Values
from workbench.core.errors import UsageError, brief
from workbench.io.output.lines import Lines


class Text(Lines):
    endings = (".txt",)

    def __init__(self, compression: str, sep: str) -> None:
        if not isinstance(sep, str):
            raise UsageError(f"sep must be text, not {brief(sep)}.")
        super().__init__(compression)
        self.sep = sep

    def _line(self, record: Any) -> str:
        if isinstance(record, tuple):
            return self.sep.join(["" if part is None else str(part) for part in record])
        return "" if record is None else str(record)

    def partition_records(self, batch: Batch) -> Batch:
        return Values([tuple(record.values()) for record in batch.rows()])

    def encode(self, batch: Batch) -> bytes:
        records = batch.rows()
        lines = records if set(map(type, records)) == {str} else map(self._line, records)
        return ("\n".join(lines) + "\n").encode()

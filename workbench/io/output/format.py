"""What every file format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from workbench.batch import Batch
from workbench.core.errors import UsageError
from workbench.io.output.destination import Target

_OWN_ENDINGS = dict.fromkeys((".parquet", ".parq", ".pq"), "write_parquet")
_OWN_ENDINGS |= dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "write_excel")


@dataclass
class Draft:
    """A file of consecutive records, written before those of other partitions were known."""

    path: Path
    layout: Any = None
    """Its columns or schema."""
    records: int = 0
    header_bytes: int = 0
    largest_block: int = 0


class Format(ABC):
    endings: ClassVar[tuple[str, ...]]
    """Its usual file endings. Part files get the first."""
    is_text: ClassVar[bool] = False

    def check_ending(self, destination: Target) -> None:
        """Refuse a name under which no program would read the file."""
        if destination.is_folder:
            return
        if self.is_text:
            if method := _OWN_ENDINGS.get(destination.ending):
                raise UsageError(f"{destination} would not hold what its name says. Use {method}.")
        elif destination.compression or destination.ending not in self.endings:
            raise UsageError(f"{destination} should end in {self.endings[0]}.")

    @abstractmethod
    def draft(self, batches: Iterator[Batch], folder: Path) -> list[Draft]:
        """Write one partition's batches, none of them empty, to files in `folder`."""

    def partition_records(self, batch: Batch) -> Batch:
        """What to write for dicts of the fields that `partition_by` leaves."""
        return batch

    def layout(self, drafts: Sequence[Draft]) -> Any:
        """The columns or schema that fit all the drafts of an output."""
        return None

    @abstractmethod
    def assemble(self, drafts: Sequence[Draft], layout: Any, path: Path) -> None:
        """Make the file of the records in `drafts`, which are used up."""

"""A run's result as a file for people: the columns on show, in any format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.api.pipe import Pipe
from workbench.batch import Batch, Columns, Tuples, Values
from workbench.builder.model.columns import Sheet
from workbench.builder.model.runner import Outcome
from workbench.core.errors import UsageError
from workbench.io.memory import Records
from workbench.plan import nodes

FORMATS: Mapping[str, str] = {
    "Excel": ".xlsx",
    "JSON Lines": ".jsonl",
    "Parquet": ".parquet",
    "CSV": ".csv",
    "Text": ".txt",
    "Report": ".html",
}
_WRITERS = {".xlsx": "excel", ".jsonl": "json", ".txt": "text"}
_FORMULA = re.compile(r"(?![-+][\d.,]*\Z)(?:[\t\r]|\s*[=+\-@])")
"""What a spreadsheet would compute. A sign, alone or before a number, is harmless."""


def save(outcome: Outcome, path: Path, ending: str) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder named {path.parent}.")
    if ending == ".html":
        return outcome.run.save_report(path)
    held = Records([_records(outcome.sheet, ending)], chunked=False)
    shown: Pipe[object] = Pipe(nodes.Read(held, call=outcome.run.pipe.call))
    getattr(shown, f"write_{_WRITERS.get(ending, ending[1:])}")(path)


def _records(sheet: Sheet, ending: str) -> Batch:
    batch, kinds = sheet.in_order(), {column.kind for column in sheet.columns}
    if not kinds or (kinds <= {"field"} and ending not in (".csv", ".txt")):
        return batch
    table: dict[Any, Batch] = {
        column.key if column.kind == "field" else column.name: Values(column.values(batch))
        for column in sheet.columns
    }
    if ending == ".txt":
        return batch if kinds == {"record"} else Tuples(*table.values())
    if ending == ".csv":
        table = {_inert(name): Values([*map(_inert, one.rows())]) for name, one in table.items()}
    return Columns(table, len(batch))


def _inert(value: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text.

    >>> _inert("=1+1"), _inert("-5"), _inert(-5)
    ("'=1+1", '-5', -5)
    """
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

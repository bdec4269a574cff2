"""A JupyterLab workbench for MapReduce-style analysis.

>>> lines = wb.from_records(["to be or", "not to be"])
>>> lines.flat_map("words(_)").group_by().count().sort_by("-value", "key").take(2)
[('be', 2), ('to', 2)]
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench import agg, partitioners, patterns
from workbench.api.grouped import Grouped
from workbench.api.loops import iterate
from workbench.api.map_reduce import map_reduce
from workbench.api.pipe import Pipe, node_of
from workbench.api.sources import from_bag, from_chunks, from_records
from workbench.api.today import today as _today
from workbench.api.writing import run_all
from workbench.core import spellings
from workbench.core.counters import increment
from workbench.core.errors import TrappedWarning, WorkbenchError
from workbench.core.settings import configure
from workbench.expr.text import number, words
from workbench.expr.times import bucket, to_time, to_zone

if TYPE_CHECKING:
    from workbench import datasets, testing
    from workbench.api.readers import read, read_json, read_parquet, read_text
    from workbench.api.running import Running
    from workbench.api.table_readers import read_csv, read_excel
    from workbench.builder import Workbench
    from workbench.display.comparison import Comparison, check_laws
    from workbench.display.run import Run
    from workbench.display.trace import Trace

__all__ = [
    "Comparison",
    "Grouped",
    "Pipe",
    "Run",
    "Running",
    "Trace",
    "TrappedWarning",
    "Workbench",
    "WorkbenchError",
    "agg",
    "bucket",
    "check_laws",
    "configure",
    "datasets",
    "from_bag",
    "from_chunks",
    "from_records",
    "increment",
    "iterate",
    "map_reduce",
    "number",
    "partitioners",
    "patterns",
    "read",
    "read_csv",
    "read_excel",
    "read_json",
    "read_parquet",
    "read_text",
    "run_all",
    "single_machine",
    "testing",
    "to_time",
    "to_zone",
    "words",
]

# Loaded on first use, so that importing the package is quick in the kernel and in every worker.
_LAZY = {
    **{name: "api.readers" for name in __all__ if name.startswith("read")},
    "Comparison": "display.comparison",
    "check_laws": "display.comparison",
    "Run": "display.run",
    "Running": "api.running",
    "Trace": "display.trace",
    "Workbench": "builder",
}


def single_machine(pipe: Pipe[Any]) -> list[Any]:
    """A chain's records from plain lists and dicts in this process: no partitions, no shuffle."""
    from workbench import single

    return single.evaluate(node_of(_today(pipe)))


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "testing"):
            return importlib.import_module(f"workbench.{name}")
        if name in _LAZY:
            return getattr(importlib.import_module(f"workbench.{_LAZY[name]}"), name)
        spellings.refuse("workbench", __all__, name)

    def __dir__() -> list[str]:
        return __all__

"""A JupyterLab workbench for MapReduce-style analysis.

>>> lines = wb.from_records(["to be or", "not to be"])
>>> lines.flat_map("words(_)").group_by().count().sort_by("-value", "key").take(2)
[('be', 2), ('to', 2)]
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench import agg, partitioners, spellings
from workbench.errors import TrappedWarning, WorkbenchError
from workbench.flows import iterate, map_reduce
from workbench.grouped import Grouped
from workbench.pipe import Pipe, node_of
from workbench.settings import configure
from workbench.sources import from_bag, from_chunks, from_records
from workbench.text import number, words
from workbench.writing import run_all

if TYPE_CHECKING:
    from workbench import datasets, testing
    from workbench.readers import read, read_csv, read_excel, read_json, read_parquet, read_text
    from workbench.running import Running
    from workbench.ui import Workbench
    from workbench.views.comparison import Comparison, check_laws
    from workbench.views.run import Run
    from workbench.views.trace import Trace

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
    "check_laws",
    "configure",
    "datasets",
    "from_bag",
    "from_chunks",
    "from_records",
    "iterate",
    "map_reduce",
    "number",
    "partitioners",
    "read",
    "read_csv",
    "read_excel",
    "read_json",
    "read_parquet",
    "read_text",
    "run_all",
    "single_machine",
    "testing",
    "words",
]

# Loaded on first use, so that importing the package is quick in the kernel and in every worker.
_LAZY = {
    **{name: "readers" for name in __all__ if name.startswith("read")},
    "Comparison": "views.comparison",
    "check_laws": "views.comparison",
    "Run": "views.run",
    "Running": "running",
    "Trace": "views.trace",
    "Workbench": "ui",
}


def single_machine(pipe: Pipe[Any]) -> list[Any]:
    """A chain's records from plain lists and dicts in this process: no partitions, no shuffle."""
    from workbench import single

    return single.evaluate(node_of(pipe))


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "testing"):
            return importlib.import_module(f"workbench.{name}")
        if name in _LAZY:
            return getattr(importlib.import_module(f"workbench.{_LAZY[name]}"), name)
        spellings.refuse("workbench", __all__, name)

    def __dir__() -> list[str]:
        return __all__

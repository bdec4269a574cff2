"""A JupyterLab workbench for MapReduce-style analysis.

>>> lines = wb.from_records(["to be or", "not to be"])
>>> lines.flat_map("words(_)").group_by().count().sort_by("-value", "key").take(2)
[('be', 2), ('to', 2)]
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.core.exports import on_first_use

if TYPE_CHECKING:
    from workbench import agg, datasets, partitioners, patterns, testing
    from workbench.api.grouped import Grouped
    from workbench.api.loops import iterate
    from workbench.api.map_reduce import map_reduce
    from workbench.api.pipe import Pipe, single_machine
    from workbench.api.readers import read, read_json, read_parquet, read_text
    from workbench.api.running import Running
    from workbench.api.sources import from_bag, from_chunks, from_records
    from workbench.api.table_readers import read_csv, read_excel
    from workbench.api.writing import run_all
    from workbench.builder import Workbench
    from workbench.core.counters import increment
    from workbench.core.errors import TrappedWarning, WorkbenchError
    from workbench.core.settings import configure
    from workbench.display.comparison import Comparison, check_laws
    from workbench.display.run import Run
    from workbench.display.trace import Trace
    from workbench.expr.text import number, words
    from workbench.expr.times import bucket, to_time, to_zone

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

_HOMES = {
    "api.grouped": "Grouped",
    "api.loops": "iterate",
    "api.map_reduce": "map_reduce",
    "api.pipe": "Pipe single_machine",
    "api.readers": "read read_json read_parquet read_text",
    "api.running": "Running",
    "api.sources": "from_bag from_chunks from_records",
    "api.table_readers": "read_csv read_excel",
    "api.writing": "run_all",
    "builder": "Workbench",
    "core.counters": "increment",
    "core.errors": "TrappedWarning WorkbenchError",
    "core.settings": "configure",
    "display.comparison": "Comparison check_laws",
    "display.run": "Run",
    "display.trace": "Trace",
    "expr.text": "number words",
    "expr.times": "bucket to_time to_zone",
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, _HOMES)

    def __dir__() -> list[str]:
        return __all__

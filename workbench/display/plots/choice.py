"""Which chart `plot()` draws, and of which columns."""

from __future__ import annotations

from datetime import date
from typing import Any

from matplotlib.figure import Figure

from workbench.batch import Batch
from workbench.batch.table import table_of
from workbench.core.errors import UnknownFieldError, UsageError
from workbench.core.missing import is_missing
from workbench.display.axis_values import is_number
from workbench.display.plots import charts
from workbench.display.plots.charts import Series


def chart(records: Batch, x: Any, y: Any, kind: str | None, is_sorted: bool) -> Figure:
    if not len(records):
        raise UsageError("There are no records to plot.")
    table = {str(name): Series(str(name), own.rows()) for name, own in table_of(records).items()}
    for name in (x, y):
        if name is not None and str(name) not in table:
            raise UnknownFieldError(str(name), list(table))
    numeric = [name for name, column in table.items() if _holds(column, is_number)]
    alone = len(table) == 1 or (y is None and str(x) in numeric)
    if kind == "histogram" or (kind is None and alone):
        named = [str(name) for name in (x, y) if name is not None]
        return charts.histogram(table[[*named, *numeric[::-1], *table][0]])
    ups = [str(y)] if y is not None else [name for name in numeric if name != str(x)]
    if not ups:
        raise UsageError("No column holds numbers to plot. Count by a column first.")
    others = sorted((name for name in table if name != ups[-1]), key=numeric.__contains__)
    if x is None and not others:
        raise UsageError(f"A {kind} chart needs two columns. Pass kind='histogram' for one.")
    across = table[others[0] if x is None else str(x)]
    has_scale = across.name in numeric or _holds(across, lambda value: isinstance(value, date))
    draw = charts.line if kind == "line" or (kind is None and has_scale) else charts.bar
    return draw(across, table[ups[-1]], is_sorted)


def _holds(column: Series, test: Any) -> bool:
    present = [value for value in column.values if not is_missing(value)]
    return bool(present) and all(map(test, present))

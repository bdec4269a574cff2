"""Columns kept in Arrow's memory until Python objects are needed.

Nothing here imports pandas, which would cost each worker a third of a second. `pa.array`,
`pa.scalar`, `to_numpy`, `Table.group_by` and a Python value given to a kernel all do.
"""

from workbench.batch.arrow.buffers import masked, nulls, strings, to_arrow, unpack, view, wrap
from workbench.batch.arrow.column import (
    ArrowValues,
    as_arrow,
    fields_in,
    from_arrow,
    from_scalars,
    lists_in,
    looked_up,
    truth_of,
    with_gaps,
)
from workbench.batch.arrow.objects import scalar
from workbench.batch.arrow.texts import split_at_spaces, split_text
from workbench.batch.arrow.types import decoded, normalised

__all__ = [
    "ArrowValues",
    "as_arrow",
    "decoded",
    "fields_in",
    "from_arrow",
    "from_scalars",
    "lists_in",
    "looked_up",
    "masked",
    "normalised",
    "nulls",
    "scalar",
    "split_at_spaces",
    "split_text",
    "strings",
    "to_arrow",
    "truth_of",
    "unpack",
    "view",
    "with_gaps",
    "wrap",
]

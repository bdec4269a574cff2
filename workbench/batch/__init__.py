"""Batches: runs of records held in whichever layout is cheapest to work on.

A batch means exactly the list that `rows()` gives. The layout never changes a value or its type.
"""

from workbench.batch.compaction import concat
from workbench.batch.groups import Groups
from workbench.batch.layouts import (
    Batch,
    Columns,
    Indices,
    Numbers,
    Repeated,
    Tuples,
    Values,
)

__all__ = [
    "Batch",
    "Columns",
    "Groups",
    "Indices",
    "Numbers",
    "Repeated",
    "Tuples",
    "Values",
    "concat",
]

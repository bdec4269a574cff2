"""When one result may stand for many records."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain, islice
from typing import Any

from workbench.batch import Batch, Columns, Indices, Repeated, Tuples
from workbench.batch.compaction import is_worthwhile
from workbench.batch.keying import first_of_each
from workbench.expr import tree
from workbench.expr.expression import tree_of
from workbench.expr.functions import Constant, Function, walk
from workbench.expr.kernels.spreading import is_exact, repeats
from workbench.expr.operations import PLAIN, SCALARS, is_immutable, is_pure
from workbench.plan.pruning import reads


def distinct_inputs(function: Function, records: Batch) -> tuple[Batch, Indices] | None:
    """The distinct records as `function` sees them, and each one's index among those.

    `None` unless it has no effects, and finding them is likely to cost less than it saves.
    """
    if not isinstance(records, Columns) or not is_worthwhile(len(records)):
        return None
    lowered = tree_of(function)
    parts = list(walk(lowered))
    chooses = not tree.is_condition(lowered) and any(
        isinstance(p, tree.If | tree.Or) for p in parts
    )
    is_cheap = tree.is_cheap(lowered) and tree.is_transparent(lowered)
    if (is_cheap and not chooses) or not tree.is_pure(lowered) or not (names := reads(function)):
        return None
    columns = {name: column for name, column in records.columns.items() if name in names}
    if not columns or not all(map(is_exact, columns.values())):
        return None
    if is_cheap and not all(column.slots() for column in columns.values()):
        return None
    if not repeats(keys := Tuples(*columns.values())):
        return None
    constants = [part.value for part in parts if isinstance(part, Constant)]
    if not _holds_only_data(constants, len(records) // 16):
        return None
    firsts, groups = first_of_each(keys)
    if 2 * len(firsts) > len(records):
        return None
    return Columns(columns, len(records)).take(firsts), groups.codes


def _holds_only_data(values: list[Any], most: int) -> bool:
    """Whether no code of the user's is in these constants, as far as `most` items can show."""
    while values:
        if (most := most - len(values)) < 0:
            return False
        if not all(type(one) in PLAIN or is_pure(one) for one in values):
            return False
        holders = (
            one for one in values if isinstance(one, Collection) and type(one) not in SCALARS
        )
        values = [item for one in holders for item in islice(_items(one), most + 1)]
    return True


def _items(holder: Collection[Any]) -> Iterable[Any]:
    return chain(holder, holder.values()) if isinstance(holder, dict) else holder


def has_mutable(batch: Batch) -> bool:
    if isinstance(batch, Columns | Tuples):
        parts = batch.parts if isinstance(batch, Tuples) else batch.columns.values()
        return any(map(has_mutable, parts))
    if hasattr(batch, "array"):
        return False
    rows = batch.slice(0, 1).rows() if isinstance(batch, Repeated) else batch.rows()
    return not set(map(type, rows)) <= SCALARS and not all(map(is_immutable, rows))

"""When one result may stand for many records."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from workbench.batch import Batch, Columns, Indices, Values
from workbench.batch.compaction import is_worthwhile
from workbench.expr import tree
from workbench.expr.functions import Constant, Function, walk
from workbench.expr.kernels.spreading import distinct, is_exact
from workbench.expr.operations import PLAIN, SCALARS, is_pure
from workbench.plan.pruning import reads

_TEXT = {str, type(None)}


def distinct_inputs(
    function: Function, lowered: Function, records: Batch
) -> tuple[Batch, Indices] | None:
    """The distinct records as `function` sees them, and each one's index among those.

    `None` unless it has no effects, and finding them is likely to cost less than it saves.
    """
    if not isinstance(records, Columns) or not is_worthwhile(len(records)):
        return None
    parts = list(walk(lowered))
    chooses = not tree.is_condition(lowered) and any(
        isinstance(p, tree.If | tree.Or) for p in parts
    )
    is_cheap = tree.is_cheap(lowered) and tree.is_transparent(lowered)
    if (is_cheap and not chooses) or not tree.is_pure(lowered) or not (names := reads(function)):
        return None
    columns = {name: column for name, column in records.columns.items() if name in names}
    flat = list(_flat(Columns(columns, len(records))))
    if not all(is_exact(one) or _is_texts(one) for one in flat):
        return None
    if is_cheap and not all(column.slots() for column in flat):
        return None
    constants = [part.value for part in parts if isinstance(part, Constant)]
    if not _holds_only_data(constants, len(records) // 16):
        return None
    found = distinct(flat)
    return found and (Columns(columns, len(records)).take(found.firsts), found.codes)


def _flat(batch: Batch) -> Iterator[Batch]:
    if isinstance(batch, Columns):
        for column in batch.columns.values():
            yield from _flat(column)
    else:
        yield batch


def _is_texts(column: Batch) -> bool:
    if not isinstance(column, Values) or type(column.row(0)) not in _TEXT:
        return False
    return column.kind is str or set(map(type, column.values)) <= _TEXT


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

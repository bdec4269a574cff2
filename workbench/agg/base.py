"""What the built-in aggregators share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch, Groups, Indices, Numbers, Tuples, Values
from workbench.batch.compaction import is_worthwhile
from workbench.batch.lists import Lists
from workbench.batch.order import argsort, scores
from workbench.core.errors import UsageError, brief
from workbench.core.missing import can_be_missing, is_missing
from workbench.expr.functions import RECORD, Function
from workbench.plan.aggregator import Fold

Given: TypeAlias = Callable[[Any], Any] | str | None
"""The function or expression to aggregate. `None` is the record itself."""

EXACT_IN_FLOAT = 1 << 53


class Builtin(Fold):
    """An aggregator of ours, whose laws are known."""

    commutative: bool = True
    """Whether the order of the values is irrelevant, ties between equal ones aside."""

    instead: str | None = None
    """The aggregator that would keep a hot key's values from having to meet in one place."""

    def __init__(self, input: Function = RECORD) -> None:
        self.input = input

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        """A state that `fold_groups` gives as `Lists` is some of its values, to be folded again."""
        if isinstance(states, Lists):
            return self.fold_groups(states.items, states.regrouped(groups))
        return super().merge_groups(states, groups)

    def __repr__(self) -> str:
        return self.call.label if self.call else type(self).__name__


def not_a_number(value: Any) -> UsageError:
    hint = " Read text as a number with number(...)." if isinstance(value, str) else ""
    if isinstance(value, Mapping):
        hint = " Name the field to aggregate, as in agg.mean('price')."
    return UsageError(f"{brief(value)} is a {type(value).__name__}, not a number.{hint}")


def plain(value: Any) -> Any:
    """A numpy number as Python's own, which neither overflows nor rounds to 32 bits."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return float(value) if value.dtype.kind == "f" else value.item()
    return value


def real(value: Any) -> Any:
    """`value` as an int, float, `Decimal` or `Fraction`. Anything else is refused."""
    value = plain(value)
    if not hasattr(value, "as_integer_ratio"):
        raise not_a_number(value)
    return value


def filled(values: list[Any]) -> list[Any]:
    """The values that are not missing; the same list if it can have none."""
    if any(map(can_be_missing, set(map(type, values)))):
        return [value for value in values if not is_missing(value)]
    return values


def without_missing(values: Batch, groups: Groups) -> tuple[Batch, Groups]:
    missing = values.missing()
    return (values, groups) if missing is None else (values.keep(~missing), groups.keep(~missing))


def as_array(values: Batch) -> NDArray[Any] | None:
    """`Batch.numbers`, with bools as 0 and 1."""
    if isinstance(values, Numbers) and values.array.dtype.kind == "b":
        return values.array.astype(np.int64)
    if isinstance(values, Values) and values.all_of_type(bool):
        return np.frombuffer(bytes(values.values), np.uint8).astype(np.int64)
    return values.numbers()


def spread(results: Batch, where: NDArray[np.bool_], default: Any = None) -> Batch:
    """`results` at the places that `where` marks, and `default` at the others."""
    if len(results) == len(where):
        return results
    if default is None and len(results) and is_worthwhile(len(where)):
        from workbench.batch.arrow import with_gaps

        if (column := with_gaps(results, where)) is not None:
            return column
    rows = [default] * len(where)
    for index, row in zip(np.flatnonzero(where).tolist(), results.rows(), strict=True):
        rows[index] = row
    return Values(rows)


def pick(values: Batch, indices: Indices, default: Any = None) -> Batch:
    """The values at `indices`, and `default` where an index is past the end."""
    found = indices < len(values)
    return spread(values.take(indices[found]), found, default)


def order_if_any(keys: Sequence[Batch], descending: Sequence[bool]) -> Indices | None:
    """The stable order that `sort_key` gives; `None` if some keys cannot be compared.

    Those of each group on its own still might be.
    """
    try:
        return argsort(keys, descending)
    except (TypeError, ValueError):
        return None


def leading(
    values: Batch,
    groups: Groups,
    count: int | None,
    keys: Sequence[Batch],
    descending: Sequence[bool],
) -> Lists | None:
    """Each group's first `count` values in the order of `keys`, as `order_if_any` gives it."""
    chosen = _contenders(keys[0], descending[0], groups, count) if keys and count else None
    if chosen is not None:
        keys, groups = [key.take(chosen) for key in keys], groups.take(chosen)
    order: Indices | None = groups.order
    if keys:
        order = order_if_any([Numbers(groups.codes), *keys], [False, *descending])
    if order is None:
        return None
    bounds = groups.bounds
    if count is not None and count < len(order):
        order = order[np.arange(len(order)) - bounds[:-1].repeat(groups.sizes) < count]
        bounds = np.concatenate(([0], np.minimum(groups.sizes, count).cumsum()))
    return Lists(values.take(order if chosen is None else chosen[order]), bounds)


def _contenders(key: Batch, down: bool, groups: Groups, count: int) -> Indices | None:
    """The records that `key` alone does not put outside their group's first `count`.

    Deal the records into `count` piles. In each group, the worst of the piles' best records has
    `count` at least as good, so no worse one matters.
    """
    if 4 * count * groups.count > len(key) or (array := scores(key, down)) is None:
        return None
    best, worst = (np.maximum, np.minimum) if down else (np.minimum, np.maximum)
    piles = np.full((count, groups.count), worst.reduce(array))
    for start, pile in enumerate(piles):
        best.at(pile, groups.codes[start::count], array[start::count])
    bars = worst.reduce(piles).take(groups.codes)
    return np.flatnonzero(array >= bars if down else array <= bars)


def complete_pairs(pairs: Batch, groups: Groups) -> tuple[Batch, Batch, Groups]:
    """The halves of the pairs in which neither is missing, and their groups."""
    left, right = Tuples.parts_of(pairs, 2)
    masks = [mask for mask in (left.missing(), right.missing()) if mask is not None]
    if not masks:
        return left, right, groups
    keep = ~np.logical_or.reduce(masks)
    return left.keep(keep), right.keep(keep), groups.keep(keep)


def close(left: Any, right: Any) -> bool:
    """Whether two results are equal but for rounding."""
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-9) or (left != left and right != right)
    if isinstance(left, list | tuple) and type(left) is type(right):
        return len(left) == len(right) and all(map(close, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(close(left[key], right[key]) for key in left)
    return bool(np.all(left == right))

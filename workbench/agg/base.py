"""What the built-in aggregators share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch, Groups, Indices, Numbers, Tuples, Values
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


def magnitude(array: NDArray[Any]) -> Any:
    """The largest absolute value, as a Python number."""
    return max(array.max().item(), -array.min().item()) if len(array) else 0


def spread(results: Batch, where: NDArray[np.bool_], default: Any = None) -> Batch:
    """`results` at the places that `where` marks, and `default` at the others."""
    if len(results) == len(where):
        return results
    rows = [default] * len(where)
    for index, row in zip(np.flatnonzero(where).tolist(), results.rows(), strict=True):
        rows[index] = row
    return Values(rows)


def pick(values: Batch, indices: Indices, default: Any = None) -> Batch:
    """The values at `indices`, and `default` where an index is past the end."""
    found = indices < len(values)
    return spread(values.take(indices[found]), found, default)


def numeric_order(keys: Sequence[Batch], descending: Sequence[bool]) -> Indices | None:
    """The stable order that `sort_key` gives, if each key is all ints or all floats."""
    arrays = []
    for key, down in zip(keys, descending, strict=True):
        missing = key.missing()
        array = (key if missing is None else key.keep(~missing)).numbers()
        if array is None:
            return None
        if down:
            array = -array if array.dtype.kind == "f" else ~array
        if missing is not None:
            padded = np.zeros(len(key), array.dtype)
            padded[~missing] = array
            arrays.append(missing)
            array = padded
        arrays.append(array)
    return np.lexsort(arrays[::-1])


def leading(groups: Groups, count: int | None, order: Indices | None) -> tuple[Indices, Groups]:
    """The indices of each group's first `count` records in `order`, and their groups."""
    codes = groups.codes if order is None else groups.codes[order]
    ranked = Groups(codes, groups.count)
    chosen = ranked.order
    if count is not None:
        chosen = chosen[np.arange(len(chosen)) - ranked.bounds[codes[chosen]] < count]
    return chosen if order is None else order[chosen], Groups(codes[chosen], groups.count)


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

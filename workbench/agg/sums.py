"""Counts, sums and means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Context, Decimal
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import (
    EXACT_IN_FLOAT,
    Builtin,
    as_array,
    not_a_number,
    plain,
    spread,
    without_missing,
)
from workbench.agg.floats import FloatSum, FloatSums
from workbench.batch import Batch, Groups, Numbers, Tuples, Values
from workbench.batch.lazy import Mixed, Uneven
from workbench.batch.sizes import magnitude
from workbench.core.errors import UsageError, brief
from workbench.core.missing import is_missing
from workbench.expr.functions import Constant

_EXACT = Context(prec=1000)
"""Python's 28 digits would round a sum differently for each way of cutting the input."""


def add_up(array: NDArray[Any], groups: Groups) -> NDArray[Any] | None:
    """Each group's values added left to right; `None` if ints might overflow."""
    if array.dtype.kind == "f":
        totals = np.full(groups.count, -0.0)  # the one float that changes nothing it is added to
    elif magnitude(array) * len(array) >> 63:
        return None
    elif groups.count == 1:
        return np.array([array.sum()])
    else:
        totals = np.zeros(groups.count, np.int64)
    with np.errstate(all="ignore"):
        np.add.at(totals, groups.codes, array)
    return totals


class Sum(Builtin):
    """The state is the total so far, with each float in it as a `FloatSum`."""

    def zero(self) -> Any:
        return 0

    def add(self, state: Any, value: Any) -> Any:
        if type(value) is float and type(state) is FloatSum and value == value:
            return FloatSum.of((value,), state.units, state.infinite)
        if type(value) is Decimal and type(state) is Decimal and not value.is_nan():
            return _EXACT.add(state, value)
        return _plus(state, _as_total(value))

    def merge(self, left: Any, right: Any) -> Any:
        return _plus(left, right)

    def present(self, state: Any) -> Any:
        if isinstance(state, FloatSum):
            return float(state)
        if isinstance(state, tuple):
            return _tuple_like(state, [self.present(part) for part in state])
        if isinstance(state, dict):
            return type(state)({name: self.present(part) for name, part in state.items()})
        return state

    def fold(self, values: list[Any]) -> Any:
        kinds = set(map(type, values))
        if kinds <= {int, bool}:
            return sum(values)
        if kinds <= {int, bool, float} and not [value for value in values if value != value]:
            return FloatSum.of(values)
        if kinds == {Decimal} and all(map(Decimal.is_finite, values)):
            return reduce(_EXACT.add, values)
        return super().fold(values)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        if isinstance(values, Mixed):
            return self._of_mixed(values, groups)
        array = as_array(values)
        totals: Batch | None = None
        if array is not None and array.dtype.kind == "f":
            totals = FloatSums.of(array, groups)
        elif array is not None:
            totals = _whole_totals(array, groups)
        elif isinstance(values, Tuples) and groups.sizes.all():
            totals = Tuples(*(self.fold_groups(part, groups) for part in values.parts))
        else:
            totals = _totals_of_units(values, groups)
        return super().fold_groups(values, groups) if totals is None else totals

    def _of_mixed(self, values: Mixed, groups: Groups) -> Batch:
        totals = self.fold_groups(values.others, groups.keep(~values.whole))
        if (ints := values.ints.numbers()) is not None and not ints.any():
            return totals
        more = self.fold_groups(values.ints, groups.keep(values.whole))
        return Values(list(map(_plus, totals.rows(), more.rows())))

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        totals: Batch | None = None
        if isinstance(states, FloatSums):
            totals = states.merged(groups)
        elif isinstance(states, Tuples):
            totals = Tuples(*(self.merge_groups(part, groups) for part in states.parts))
        elif (array := states.numbers()) is not None:
            totals = _whole_totals(array, groups)
        else:
            totals = _totals_of_units(states, groups)
        return super().merge_groups(states, groups) if totals is None else totals

    def present_groups(self, states: Batch) -> Batch:
        if isinstance(states, FloatSums):
            return states.results()
        if isinstance(states, Tuples):
            return Tuples(*map(self.present_groups, states.parts))
        return states if states.unit() is not None else super().present_groups(states)


def _whole_totals(array: NDArray[np.int64], groups: Groups) -> Batch:
    if (totals := add_up(array, groups)) is not None:
        return Numbers(totals)
    return Values(_wide_totals([array], groups))


def _wide_totals(words: Sequence[NDArray[Any]], groups: Groups) -> list[int]:
    """The sums of integers that are held as 64-bit words, the most significant first."""
    totals = [0] * groups.count
    for word in words:
        for half in (word >> 32, word & 0xFFFFFFFF):
            sums = _whole_totals(half.view(np.int64), groups).rows()
            totals = [(total << 32) + more for total, more in zip(totals, sums, strict=True)]
    return totals


def _totals_of_units(values: Batch, groups: Groups) -> Batch | None:
    """The sums of a column of decimals or of durations, which are whole numbers of one unit."""
    if isinstance(values, Uneven) and (padded := _totals_of_units(values.padded, groups)):
        places = np.zeros(groups.count, np.int64)
        np.maximum.at(places, groups.codes, values.places)
        return Values(list(map(_with_places, padded.rows(), places.tolist())))
    if wide := values.wide_decimals():
        scale, *words = wide
        return _decimals(_wide_totals(words, groups), scale, groups)
    unit = values.unit()
    if unit is None or unit.kind not in ("decimal", "duration"):
        return None
    totals, used = _whole_totals(np.asarray(values.ordinals()), groups), groups.sizes > 0
    if (units := totals.numbers()) is not None and magnitude(units) < 10**18:
        return spread(values.like(units if used.all() else units[used]), used, 0)
    return _decimals(totals.rows(), unit.scale, groups) if unit.kind == "decimal" else None


def _decimals(units: list[int], scale: int, groups: Groups) -> Batch:
    pairs = zip(units, groups.sizes.tolist(), strict=True)
    return Values([_EXACT.scaleb(total, -scale) if size else 0 for total, size in pairs])


def _with_places(total: Any, places: int) -> Any:
    return total if type(total) is int else _EXACT.quantize(total, _EXACT.scaleb(1, -places))


def _tuple_like(model: Any, parts: list[Any]) -> Any:
    return model._make(parts) if hasattr(model, "_make") else tuple(parts)


def _as_total(value: Any) -> Any:
    """The state for one value. It shares no dict with the value."""
    if type(value) is int:
        return value
    value = plain(value)
    if is_missing(value):
        return 0
    if isinstance(value, float):
        return FloatSum.of((value,))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, tuple):
        return _tuple_like(value, [_as_total(part) for part in value])
    if isinstance(value, Mapping):
        parts = {name: _as_total(part) for name, part in value.items()}
        return Counter(parts) if isinstance(value, Counter) else parts
    if isinstance(value, date) or not hasattr(value, "__add__"):
        raise not_a_number(value)
    if isinstance(value, str | bytes | list):
        raise UsageError(f"{not_a_number(value)} To join text or lists, use agg.concat.")
    return value


def _plus(left: Any, right: Any) -> Any:
    """Two states added part by part. Dicts in `left` are changed; none in `right` is kept."""
    if type(right) is int and (type(left) is int or not right):
        return left + right if right else left
    empty = type(left) is int and not left
    if not empty and Decimal in (kinds := {type(left), type(right)}) and kinds <= {Decimal, int}:
        return _EXACT.add(left, right)
    if isinstance(right, dict) and (empty or isinstance(left, dict)):
        total = type(right)() if empty else left
        for name, part in right.items():
            total[name] = _plus(total.get(name, 0), part)
        return total
    if isinstance(right, tuple):
        if empty:
            return _tuple_like(right, [_plus(0, part) for part in right])
        if isinstance(left, tuple) and len(left) == len(right):
            return _tuple_like(left, [_plus(a, b) for a, b in zip(left, right, strict=True)])
    if isinstance(left, tuple | dict) or isinstance(right, tuple | dict):
        raise UsageError(f"{brief(left)} and {brief(right)} differ in shape, so they have no sum.")
    return right if empty else left + right


_SUM = Sum()


class Count(Builtin):
    """Counts the values that are not missing."""

    def zero(self) -> int:
        return 0

    def add(self, state: int, value: Any) -> int:
        return state if is_missing(value) else state + 1

    def merge(self, left: int, right: int) -> int:
        return left + right

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        missing = values.missing()
        return Numbers((groups if missing is None else groups.keep(~missing)).sizes)

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        return _SUM.merge_groups(states, groups)


class CountRecords(Count):
    """Counts records, and so reads nothing of them."""

    def __init__(self) -> None:
        super().__init__(Constant(None))

    def add(self, state: int, value: Any) -> int:
        return state + 1

    def fold(self, values: list[Any]) -> int:
        return len(values)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return Numbers(groups.sizes)


class Mean(Builtin):
    """The state is `(total, count)`."""

    def zero(self) -> tuple[Any, int]:
        return 0, 0

    def add(self, state: tuple[Any, int], value: Any) -> tuple[Any, int]:
        if is_missing(value):
            return state
        if not hasattr(value, "__truediv__") or isinstance(value, Mapping):
            raise not_a_number(value)
        return _SUM.add(state[0], value), state[1] + 1

    def merge(self, left: tuple[Any, int], right: tuple[Any, int]) -> tuple[Any, int]:
        return _plus(left[0], right[0]), left[1] + right[1]

    def present(self, state: tuple[Any, int]) -> Any:
        total, count = state
        return total / count if count else None

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        if isinstance(values, Mixed) and not isinstance(values.others, Values):
            return Tuples(_SUM.fold_groups(values, groups), Numbers(groups.sizes))
        array = as_array(values)
        if array is not None:
            values = Numbers(array)
        elif (totals := _totals_of_units(values, groups)) is not None:
            return Tuples(totals, Numbers(groups.sizes))
        elif not set(map(type, values.rows())) <= {int, bool, float, Decimal}:
            return super().fold_groups(values, groups)
        return Tuples(_SUM.fold_groups(values, groups), Numbers(groups.sizes))

    def merge_groups(self, states: Batch, groups: Groups) -> Batch:
        return Tuples(*(_SUM.merge_groups(part, groups) for part in Tuples.parts_of(states, 2)))

    def present_groups(self, states: Batch) -> Batch:
        totals, counts = Tuples.parts_of(states, 2)
        sizes = counts.numbers()
        array = totals.rounded() if isinstance(totals, FloatSums) else totals.numbers()
        if array is None or sizes is None or magnitude(array) > EXACT_IN_FLOAT:
            return Values([self.present(state) for state in states.rows()])
        used = sizes > 0
        return spread(Numbers(array[used] / sizes[used]), used)

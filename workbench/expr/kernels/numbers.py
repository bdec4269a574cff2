"""Ints, floats and booleans: only where no int overflows or rounds, and nothing divides by zero."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch, Numbers, Repeated, Values
from workbench.batch.sizes import magnitude
from workbench.expr import operations as ops

_EXACT = 1 << 53
_COMPARISONS = (*ops.ORDERINGS, *ops.EQUALITIES)
_BITWISE = (operator.and_, operator.or_, operator.xor)
_TO_INT: dict[Any, Any] = {int: np.trunc, round: np.rint, math.floor: np.floor, math.ceil: np.ceil}
_HANDLED = {
    *(*_COMPARISONS, *_BITWISE, *ops.ARITHMETIC, *ops.MEMBERSHIPS, *_TO_INT),
    *(operator.neg, abs, float, max, min, math.sqrt),
}


def uniform_array(batch: Batch) -> NDArray[Any] | None:
    """The values, if they are held as an array; one value alone, if it is repeated."""
    if isinstance(batch, Repeated):
        value = batch.value
        fits = type(value) in (bool, float) or (type(value) is int and abs(value) < 1 << 62)
        return np.array(value) if fits else None
    return batch.array if isinstance(batch, Numbers) else None


def _size(array: NDArray[Any]) -> int:
    """That of the largest integer. Floats cannot overflow."""
    return int(magnitude(array)) if array.dtype.kind == "i" else 0


def among(array: NDArray[Any], values: Sequence[Any]) -> NDArray[np.bool_]:
    if len(values) > 8:
        return np.isin(array, np.array(values))
    found = np.zeros(len(array), np.bool_)
    for value in values:
        found |= array == value
    return found


def applied(operation: ops.Operation, operands: Sequence[Batch]) -> Batch | None:
    if operation not in _HANDLED or all(isinstance(one, Repeated) for one in operands):
        return None
    if operation in ops.MEMBERSHIPS:
        return _test(operation, *operands)
    arrays = [o.numbers() if isinstance(o, Values) else uniform_array(o) for o in operands]
    known = [array for array in arrays if array is not None]
    if len(known) < len(arrays) or len(known) > 2:
        return None
    with np.errstate(all="ignore"):
        result = _unary(operation, *known) if len(known) == 1 else _binary(operation, *known)
    return None if result is None else Numbers(result)


def _test(operation: ops.Operation, column: Batch, other: Batch) -> Batch | None:
    if not isinstance(column, Numbers) or not isinstance(other, Repeated):
        return None
    if type(other.value) not in ops.CONTAINERS or len(other.value) > len(column):
        return None
    if not all(type(one) in (int, float) and abs(one) < _EXACT for one in other.value):
        return None
    if _size(column.array) >= _EXACT:
        return None
    found = among(column.array, list(other.value))
    return Numbers(found if operation is ops.is_in else ~found)


def _unary(operation: ops.Operation, array: NDArray[Any]) -> Any:
    array = array.astype(np.int64) if array.dtype.kind == "b" else array
    if _size(array) >= _EXACT:
        return None
    if operation is operator.neg or operation is abs:
        return operation(array)
    if operation is float:
        return array.astype(np.float64)
    if operation is math.sqrt:
        return None if (array < 0).any() else np.sqrt(array)
    if operation in _TO_INT and (np.abs(array) < _EXACT).all():
        return _TO_INT[operation](array).astype(np.int64)
    return None


def _binary(operation: ops.Operation, a: NDArray[Any], b: NDArray[Any]) -> Any:
    kinds = {a.dtype.kind, b.dtype.kind}
    if operation in _BITWISE:
        return None if "f" in kinds else operation(a, b)
    if operation is max or operation is min:
        better = b > a if operation is max else b < a
        return np.where(better, b, a) if len(kinds) == 1 else None
    if operation in _COMPARISONS and len(kinds) == 1:
        return operation(a, b)
    a, b = (one.astype(np.int64) if one.dtype.kind == "b" else one for one in (a, b))
    sizes = _size(a), _size(b)
    if max(sizes) >= _EXACT:
        return None
    if operation is round:
        return _rounded(a, b)
    if operation is operator.pow:  # other powers of floats differ in the last digit
        exact = "f" not in kinds and not b.ndim and 0 <= b < 63 and sizes[0] ** int(b) < 1 << 63
        return a**b if exact else None
    if operation is operator.mul and sizes[0] * sizes[1] >= 1 << 63:
        return None
    if operation in ops.DIVISIONS and not b.all():
        return None
    if operation in (operator.floordiv, operator.mod) and not all(
        np.isfinite(one).all() for one in (a, b) if one.dtype.kind == "f"
    ):
        return None
    return operation(a, b) if operation in (*_COMPARISONS, *ops.ARITHMETIC) else None


def _rounded(array: NDArray[Any], digits: NDArray[Any]) -> Any:
    """Python rounds the exact value. Scaling may cross a half, so near one Python decides."""
    if array.dtype.kind != "f" or digits.ndim or digits.dtype.kind != "i" or not 0 <= digits <= 15:
        return None
    scale = float(10 ** int(digits))
    scaled = array * scale
    nearest = np.rint(scaled)
    sure = (np.abs(scaled - nearest) < 0.499) & (np.abs(scaled) < 1e12)
    result = nearest / scale
    result[~sure] = [round(value, int(digits)) for value in array[~sure].tolist()]
    return result

"""Decimals, as integers that count the smallest unit. Only where nothing rounds or overflows."""

from __future__ import annotations

import decimal
import math
import operator
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from workbench.batch import Batch, Numbers, Repeated, Tuples
from workbench.batch.arrow import ArrowValues, from_arrow, view, wrap
from workbench.batch.lazy import Uneven
from workbench.batch.sizes import magnitude
from workbench.expr import operations as ops
from workbench.expr.kernels.numbers import among
from workbench.expr.kernels.texts import ARROW_COMPARISONS
from workbench.expr.tree import Call

_DIGITS = 18
_MIRRORED = {operator.lt: operator.gt, operator.le: operator.ge}
_MIRRORED |= {right: left for left, right in _MIRRORED.items()}


class _Scaled(NamedTuple):
    units: Any
    scale: int
    own_places: Any = None
    """For each, if some are written with fewer places than `scale`."""

    @property
    def places(self) -> Any:
        return self.scale if self.own_places is None else self.own_places

    def at(self, scale: int) -> Any:
        """The units at a scale that is no smaller."""
        factor = 10 ** (scale - self.scale)
        if magnitude(self.units) * factor >= 10**_DIGITS // 2:
            raise OverflowError
        return self.units if factor == 1 else self.units * factor


def _is_decimals(batch: Batch) -> bool:
    if isinstance(batch, Uneven):
        return True
    return isinstance(batch, ArrowValues) and pa.types.is_decimal64(batch.array.type)


def _scaled(batch: Batch) -> _Scaled | None:
    if isinstance(batch, Uneven) and (padded := _scaled(batch.padded)):
        return padded._replace(own_places=batch.places)
    if isinstance(batch, ArrowValues):
        return _Scaled(view(batch.array), batch.array.type.scale) if _is_decimals(batch) else None
    if isinstance(batch, Numbers):
        return _Scaled(batch.array, 0) if batch.array.dtype.kind == "i" else None
    if isinstance(batch, Repeated) and type(batch.value) in (int, Decimal):
        exponent = Decimal(batch.value).as_tuple().exponent
        if isinstance(exponent, int) and -_DIGITS <= exponent <= 0:
            units = int(Fraction(batch.value) * 10**-exponent)
            negative_zero = not units and Decimal(batch.value).is_signed()
            if abs(units) < 10**_DIGITS and not negative_zero:
                return _Scaled(np.array(units), -exponent)
    return None


def _decimals(units: Any, scale: int, places: Any = None) -> Batch:
    padded = from_arrow(wrap(units, pa.decimal64(_DIGITS, scale)))
    return Uneven(Tuples(padded, Numbers(places))) if np.ndim(places) else padded


def _compared_wide(operation: ops.Operation, operands: Sequence[Batch]) -> Batch | None:
    """Two columns of decimals, of which one is too long for 64 bits, as a quotient is."""
    arrays = [one.array for one in operands if isinstance(one, ArrowValues)]
    kinds = [array.type for array in arrays if pa.types.is_decimal(array.type)]
    if len(kinds) != 2 or not all(0 <= kind.scale <= kind.precision <= 38 for kind in kinds):
        return None
    both = pa.decimal256(76, max(kind.scale for kind in kinds))
    return from_arrow(ARROW_COMPARISONS[operation](*(array.cast(both) for array in arrays)))


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    if call.operation in ARROW_COMPARISONS and any(one.wide_decimals() for one in operands):
        return _compared_wide(call.operation, operands)
    if not any(map(_is_decimals, operands)) or decimal.getcontext().prec < _DIGITS:
        return None
    try:
        if len(operands) == 2:
            return _binary(call.operation, *operands)
        return _unary(call.operation, *operands) if len(operands) == 1 else None
    except OverflowError:
        return None


def _unary(operation: ops.Operation, column: Batch) -> Batch | None:
    scaled = _scaled(column)
    assert scaled is not None
    units, scale, places = scaled
    if operation is operator.neg or operation is abs:
        return _decimals(operation(units), scale, places)
    if operation is float and magnitude(units) < 1 << 53:
        return Numbers(units / float(10**scale))
    if operation is math.floor or operation is math.ceil or operation is int:
        goes_up = units < 0 if operation is int else operation is math.ceil
        return Numbers((units + (10**scale - 1) * goes_up) // 10**scale)
    return None


def _is_finite_number(value: Any) -> bool:
    return type(value) in (int, float, Decimal) and math.isfinite(value)


def _binary(operation: ops.Operation, left: Batch, right: Batch) -> Batch | None:
    if isinstance(left, Repeated) and operation in (*ops.ORDERINGS, *ops.EQUALITIES):
        left, right, operation = right, left, _MIRRORED.get(operation, operation)
    a, b = _scaled(left), _scaled(right)
    if (
        a
        and isinstance(right, Repeated)
        and (test := _against(operation, a, right.value)) is not None
    ):
        return Numbers(test)
    if a is None or b is None:
        return None
    if operation is round:
        return _rounded(a, right.value) if isinstance(right, Repeated) else None
    if operation is operator.mul:
        return _product(a, b)
    if operation is operator.truediv:
        return _quotient(a, b) if isinstance(right, Repeated) else None
    scale = max(a.scale, b.scale)
    if operation in (*ops.ORDERINGS, *ops.EQUALITIES):
        return Numbers(operation(a.at(scale), b.at(scale)))
    if operation in (operator.add, operator.sub):
        return _decimals(operation(a.at(scale), b.at(scale)), scale, np.maximum(a.places, b.places))
    # Below zero, Python rounds a decimal otherwise than an int, and may give -0.
    if operation in (operator.floordiv, operator.mod) and a.units.min() >= 0 < b.units.min():
        written = (scale, np.maximum(a.places, b.places)) if operation is operator.mod else (0,)
        return _decimals(operation(a.at(scale), b.at(scale)), *written)
    return None


def _against(operation: ops.Operation, column: _Scaled, value: Any) -> Any:
    """A comparison with a constant, which need not be a whole number of units."""
    is_listed = operation in ops.MEMBERSHIPS and type(value) in ops.CONTAINERS and len(value) <= 256
    values = list(value) if is_listed else [value]
    if not all(map(_is_finite_number, values)):
        return None
    bounds = [Fraction(one) * 10**column.scale for one in values]
    if any(abs(bound) >= 10**_DIGITS for bound in bounds):
        return None
    if is_listed or operation in ops.EQUALITIES:
        found = among(column.units, [int(one) for one in bounds if one.denominator == 1])
        return found if operation in (operator.eq, ops.is_in) else ~found
    if operation in ops.ORDERINGS:
        whole = math.ceil if operation in (operator.lt, operator.ge) else math.floor
        return operation(column.units, whole(bounds[0]))
    return None


def _rounded(column: _Scaled, digits: Any) -> Batch | None:
    is_usual = decimal.getcontext().rounding == decimal.ROUND_HALF_EVEN
    if type(digits) is not int or not 0 <= digits <= _DIGITS or not is_usual:
        return None
    if digits >= column.scale:
        return _decimals(column.at(digits), digits)
    factor = 10 ** (column.scale - digits)
    units, rest = np.divmod(column.units, factor)
    units += 2 * rest + (units & 1) > factor
    return None if ((units == 0) & (column.units < 0)).any() else _decimals(units, digits)  # -0.00


def _product(a: _Scaled, b: _Scaled) -> Batch | None:
    lows = int(a.units.min()), int(b.units.min())
    size = max(-lows[0], int(a.units.max())) * max(-lows[1], int(b.units.max()))
    if size >= 10**_DIGITS or a.scale + b.scale > _DIGITS:
        return None
    units = a.units * b.units
    if min(lows) < 0 and ((units == 0) & ((a.units < 0) | (b.units < 0))).any():
        return None  # Python gives -0.00, which an integer cannot hold
    return _decimals(units, a.scale + b.scale, a.places + b.places)


def _quotient(a: _Scaled, constant: _Scaled) -> Batch | None:
    """By a number such as 100, which leaves no rest. Python adds only the places that it needs."""
    divisor, scale = int(constant.units), a.scale - constant.scale
    if divisor <= 0 or np.min(least := a.places - constant.scale) < 0:
        return None
    more = next((n for n in range(_DIGITS - scale + 1) if not 10**n % divisor), None)
    if more is None or magnitude(a.units) * (factor := 10**more // divisor) >= 10**_DIGITS:
        return None
    units, scale = a.units * factor, scale + more
    places = np.full(len(units), scale)
    for zeros in range(1, scale - int(np.min(least)) + 1):
        places -= units // 10**zeros * 10**zeros == units
    return _decimals(units, scale, np.maximum(places, least))

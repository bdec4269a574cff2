"""Which values have a place on an axis, and in what order any others go."""

from __future__ import annotations

import math
from decimal import Decimal
from numbers import Real
from typing import Any


def is_number(value: object) -> bool:
    """True for a finite number that is no bool."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | Real):
        return False
    try:
        return math.isfinite(value)
    except OverflowError:
        return False


def any_order(value: Any) -> tuple[int, Any]:
    """A sort key for values of any types: numbers, then tuples part by part, then by their text."""
    if isinstance(value, tuple):
        return 1, tuple(map(any_order, value))
    return (0, value) if is_number(value) else (2, str(value))

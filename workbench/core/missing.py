"""What counts as a missing value."""

from __future__ import annotations

from decimal import Decimal

import numpy as np

_NEVER = frozenset({str, int, bool, tuple, list, dict})
_CAN_BE_NAN = (float, np.floating, Decimal, np.datetime64, np.timedelta64)
_ALWAYS = frozenset({"NoneType", "NaTType", "NAType"})  # by name, so as not to import pandas


def is_missing(value: object) -> bool:
    """True for `None` and every kind of NaN, pandas' `NaT` and `NA` included."""
    kind = type(value)
    if kind in _NEVER:
        return False
    return bool(value != value) if isinstance(value, _CAN_BE_NAN) else kind.__name__ in _ALWAYS


def can_be_missing(kind: type) -> bool:
    return kind.__name__ in _ALWAYS or issubclass(kind, _CAN_BE_NAN)

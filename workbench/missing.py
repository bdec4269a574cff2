"""What counts as a missing value."""

from __future__ import annotations

import numpy as np

_CAN_BE_NAN = (float, np.floating)


def is_missing(value: object) -> bool:
    """True for `None` and NaN."""
    return value is None or (isinstance(value, _CAN_BE_NAN) and bool(value != value))


def can_be_missing(kind: type) -> bool:
    return kind is type(None) or issubclass(kind, _CAN_BE_NAN)

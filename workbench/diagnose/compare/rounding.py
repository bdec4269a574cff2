"""Rounding that cancellation has magnified, told apart from a real difference.

The inputs are nudged in their last digits and the calculation is repeated. A difference no larger
than what that does to the result is rounding, however small the result itself is.
"""

from __future__ import annotations

import copy
import dataclasses
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.diagnose.compare.isolation import copy_of
from workbench.diagnose.compare.sameness import RELATIVE, is_close, outline

_TRIALS = 3
_MARGIN = 8
_MANY = 100_000
"""Past this many values the nudge is far above rounding, and one trial is enough."""


def explains(a: Any, b: Any, calculate: Callable[[list[Any]], Any], values: list[Any]) -> bool:
    """Whether rounding in `calculate(values)` can account for the gap between `a` and `b`."""
    first, second = outline(a), outline(b)
    if first.shape != second.shape:
        return False
    size = min(RELATIVE, 64 * len(values) * sys.float_info.epsilon)
    draw = random.Random(0)
    noise = [0.0] * len(first.floats)

    def floats(kinds: tuple[type, ...]) -> tuple[float, ...]:
        try:
            return outline(calculate([_nudged(v, kinds, size, draw) for v in values])).floats
        except Exception:  # the calculation needs those numbers as they are
            return ()

    exact = floats(())
    gaps = [
        0 if is_close(x, y) else abs(x - y)
        for x, y in zip(first.floats, second.floats, strict=True)
    ]
    for kinds in ((float, np.floating), (float, np.floating, int)):
        for _ in range(_TRIALS):
            trial = floats(kinds)
            if len(trial) == len(exact) == len(noise):
                noise = [max(n, abs(t - x)) for n, t, x in zip(noise, trial, exact, strict=True)]
            if all(gap <= _MARGIN * most for gap, most in zip(gaps, noise, strict=True)):
                return True
            if len(values) > _MANY:
                break
    return False


def _nudged(value: Any, kinds: tuple[type, ...], size: float, draw: random.Random) -> Any:
    if type(value) in (int, float):
        return value * (1 + size * (2 * draw.random() - 1)) if type(value) in kinds else value

    def inner(part: Any) -> Any:
        return _nudged(part, kinds, size, draw)

    if kinds and isinstance(value, np.floating):
        return type(value)(
            value * (1 + max(size, 8 * float(np.finfo(value).eps)) * draw.uniform(-1, 1))
        )
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", type(value))(map(inner, value))
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.array(list(map(inner, value.ravel())), value.dtype).reshape(value.shape)
    if isinstance(value, dict):
        twin = copy.copy(value)
        for name, part in value.items():
            twin[name] = inner(part)
        return twin
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, inner(getattr(value, field.name)))
        return record
    return copy_of(value)

"""Checks of the arguments that many steps share."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from types import FunctionType
from typing import Any, Literal, TypeAlias

import numpy as np

from workbench.core.errors import UsageError, brief

OnError: TypeAlias = Literal["raise", "trap"]

MAX_PARTITIONS = 10_000


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {brief(value)}.")
    return operator.index(value)


def partition_count(value: Any) -> int | None:
    if value is None:
        return None
    count = whole_number("partitions", value, 1)
    if count > MAX_PARTITIONS:
        raise UsageError(f"partitions can be at most {MAX_PARTITIONS:,}, not {count:,}.")
    return count


def one_of(name: str, value: Any, choices: Sequence[str]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {brief(value)}.")
    return value


def takes(function: Any, count: int, form: str) -> None:
    """Refuse a plain function that cannot be called with `count` arguments, as in `form`."""
    if isinstance(function, FunctionType):
        try:
            inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
        except TypeError:
            names = ", ".join(inspect.signature(function, follow_wrapped=False).parameters)
            raise UsageError(f"The function takes ({names}), but it is called as {form}.") from None


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise UsageError(f"{name} must be True or False, not {brief(value)}.")
    return bool(value)


def traps(on_error: Any) -> bool:
    return bool(one_of("on_error", on_error, ("raise", "trap")) == "trap")


def directions(descending: Any, keys: int) -> tuple[bool, ...]:
    flags = descending if isinstance(descending, list | tuple) else [descending] * keys
    if len(flags) != keys or any(one not in (True, False) for one in flags):
        raise UsageError(f"descending must be True, False or a list of {keys} of those.")
    return tuple(map(bool, flags))

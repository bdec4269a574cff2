"""Aggregators whose state is all of the values."""

from __future__ import annotations

from itertools import chain
from typing import Any

from workbench.agg.base import Builtin, filled, without_missing
from workbench.batch import Batch, Groups
from workbench.batch.lists import Lists
from workbench.core.errors import UsageError
from workbench.core.missing import is_missing
from workbench.expr.functions import Function


class Gather(Builtin):
    """Keeps every value in a list, missing ones too."""

    combines = False
    commutative = False

    def zero(self) -> list[Any]:
        return []

    def add(self, state: list[Any], value: Any) -> list[Any]:
        state.append(value)
        return state

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        left += right
        return left

    def fold(self, values: list[Any]) -> list[Any]:
        return values

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return Lists.of(values, groups)


class ToList(Gather):
    """Keeps the values that are not missing."""

    def add(self, state: list[Any], value: Any) -> list[Any]:
        return state if is_missing(value) else super().add(state, value)

    def fold(self, values: list[Any]) -> list[Any]:
        return filled(values)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        return super().fold_groups(*without_missing(values, groups))


class Concat(ToList):
    def __init__(self, input: Function, sep: str) -> None:
        self.input, self.sep = input, sep

    def present(self, state: list[Any]) -> Any:
        kinds = set(map(type, state))
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            if kinds == {bytes}:
                return self.sep.encode().join(state)
            return self.sep.join([str(value) for value in state])
        if self.sep or not all(issubclass(kind, list | tuple) for kind in kinds):
            raise UsageError("agg.concat joins lists only to other lists, and with no sep=.")
        joined = chain.from_iterable(state)
        return tuple(joined) if kinds == {tuple} else list(joined)

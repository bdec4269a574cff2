"""What the engine and the oracle need from a window function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.batch import Batch, Indices
from workbench.batch.layouts import Mask
from workbench.expr.functions import Constant, Function

if TYPE_CHECKING:
    from workbench.core.calls import Call
    from workbench.plan.aggregator import Fold


@dataclass
class Stretch:
    """Neighbouring records in window order, at least one, as one window function sees them."""

    values: Batch
    starts: Mask
    """Where a key begins. The first record counts as a beginning."""

    @cached_property
    def firsts(self) -> Indices:
        """For each record, the index of its key's first."""
        return np.maximum.accumulate(np.arange(len(self.starts)) * self.starts)

    @cached_property
    def first_key_size(self) -> int:
        return int(np.searchsorted(self.firsts, 1))

    def last_key(self) -> Batch:
        return self.values.slice(int(self.firsts[-1]), len(self.values))


class ScanFailure(Exception):
    """An aggregator failed on the value at `index`. Its exception is the cause."""

    def __init__(self, index: int) -> None:
        self.index = index


class Scan(ABC):
    """Gives each record a value from its neighbours among its key's sorted records.

    `single.py` holds the definitions. The engine sees a key a stretch at a time, and passes on a
    summary of what came before, which must pickle.
    """

    input: Function = Constant(None)
    """Gives the value that it needs of a record."""

    sort_keys: int | None = 0
    """How many of the sort keys it needs; `None` for all. Its values are then `(input, keys)`."""

    ahead: int = 0
    """How many later records it needs. A stretch ends with them, and their results are unused."""

    aggregator: Fold | None = None
    call: Call | None = None

    @abstractmethod
    def scan(self, stretch: Stretch, before: Any) -> Batch:
        """A result for each record. `before` summarises the first key's earlier ones, if any."""

    @abstractmethod
    def summary(self, values: Batch) -> Any:
        """What later records of the same key need to know of these. Never `None`."""

    @abstractmethod
    def merge(self, earlier: Any, later: Any) -> Any:
        """The summary of both. It changes neither."""

    def __repr__(self) -> str:
        return self.call.label if self.call else type(self).__name__

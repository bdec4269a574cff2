"""Adding each record to its key's state as it arrives."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from workbench.agg.arithmetic import operations
from workbench.agg.structural import Reduce
from workbench.batch import Batch, Groups, Tuples, Values
from workbench.batch.lazy import Deferred
from workbench.batch.sizes import weight
from workbench.core.keys import KeyIndex
from workbench.core.records import ATOMS
from workbench.engine.tasks.evaluator import record_error
from workbench.engine.tasks.segments import Segment, check_keys
from workbench.engine.tasks.task import Step
from workbench.expr.functions import Function
from workbench.plan.aggregator import Fold
from workbench.plan.source import Chunk


def suits(aggregator: Fold, values: Batch) -> bool:
    """Whether the values are objects that packing would only have to make again for `add`."""
    if isinstance(values, Deferred):  # a reducer must see them in order, not block by block
        return isinstance(aggregator, Reduce)
    if not isinstance(values, Values) or type(values.row(0)) in ATOMS:
        return False
    if isinstance(aggregator, Reduce):
        sample = Tuples.transposed(values.slice(0, 1))
        return operations(aggregator.reducer, sample) is None
    kind = type(aggregator)
    return kind.fold is Fold.fold and kind.fold_groups is Fold.fold_groups


class States:
    def __init__(self, step: Step, key_step: Step, aggregator: Fold, value: Function) -> None:
        self.step, self.key_step, self.aggregator, self.value = step, key_step, aggregator, value
        self._reset()

    def _reset(self) -> None:
        self._index = KeyIndex()
        self._counts = Counter[int]()
        self._states: list[Any] = []

    def __len__(self) -> int:
        return len(self._states)

    def add(self, keys: Batch, values: Batch, chunk: Chunk) -> None:
        try:
            codes = self._index.codes(keys.rows())
        except TypeError:
            check_keys(self.key_step, keys, chunk)
            raise
        self._counts.update(codes)
        if isinstance(values, Deferred) and isinstance(self.aggregator, Reduce):
            groups = Groups(np.array(codes), len(self._index))
            if (places := self.aggregator.contenders(values, groups)) is not None:
                codes, values = groups.codes[places].tolist(), values.take(places)
        states, zero, add, place = self._states, self.aggregator.zero, self.aggregator.add, 0
        try:
            states += [zero() for _ in range(len(self._index) - len(states))]
            for place, value in enumerate(values.rows()):
                code = codes[place]
                states[code] = add(states[code], value)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise record_error(self.step, chunk, place, error, self.value) from error

    def weight(self) -> int:
        return weight(Values(self._states)) + 200 * len(self)

    def take(self) -> Segment:
        """Each key with its state. Leaves it empty."""
        counts = np.fromiter(self._counts.values(), np.intp, len(self))
        segment = Segment(Values(self._index.keys()), counts, Values(self._states), True)
        self._reset()
        return segment

"""What a shuffle's measurements say about its keys, and where they would go under other routing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import add, attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Values
from workbench.core.keys import canonical_all
from workbench.core.wording import show
from workbench.engine.measurements import KeyLoad, ReducerLoad, ShuffleLog
from workbench.expr.key_order import Orderable, orderable
from workbench.partitioners import Partitioner
from workbench.plan.nodes import Sort


def ratio(loads: Sequence[float]) -> float:
    """The largest load over the mean.

    >>> ratio([6, 1, 1, 0]), ratio([0, 0])
    (3.0, 1.0)
    """
    return max(loads) * len(loads) / sum(loads) if any(loads) else 1.0


def records_in(log: ShuffleLog) -> int:
    return sum(mapper.records_in for mapper in log.mappers)


def reducer_loads(log: ShuffleLog) -> list[int]:
    return [reducer.records for reducer in log.reducers]


def with_keys_as_written(log: ShuffleLog) -> ShuffleLog:
    """A window sorts by its own form of a key, which means nothing to the user."""
    if not (isinstance(log.node, Sort) and isinstance(log.node.keys[0], Orderable)):
        return log

    def written(key: tuple[int, Any]) -> Any:
        kind, value = key
        if kind == orderable(())[0]:
            return tuple(map(written, value))
        return value[1] if isinstance(value, tuple) else value

    def listed(reducer: ReducerLoad) -> Values:
        return Values([((written(key[0]), *key[1:]), *rest) for key, *rest in reducer.top_keys])

    return replace(log, reducers=[replace(one, top_columns=listed(one)) for one in log.reducers])


def measured_keys(log: ShuffleLog) -> list[KeyLoad]:
    """Each reducer's largest keys, largest first. A key that was split is put together again."""
    listed = [load for reducer in log.reducers for load in reducer.top_keys]
    if log.kind != "group":
        whole: dict[Any, KeyLoad] = {}
        for key, load in zip(canonical_all([load.key for load in listed]), listed, strict=True):
            if (earlier := whole.setdefault(key, load)) is not load:
                whole[key] = KeyLoad(earlier.key, *map(add, earlier[1:], load[1:]))
        listed = list(whole.values())
    return sorted(listed, key=attrgetter("records_in"), reverse=True)


def ranked_keys(log: ShuffleLog) -> list[KeyLoad]:
    """The measured keys that no unlisted key can outrank."""
    cut_short = (r for r in log.reducers if r.keys > len(r.top_keys) > 0)
    floor = max((reducer.top_keys[-1].records_in for reducer in cut_short), default=0)
    return [load for load in measured_keys(log) if load.records_in >= floor]


def key_count(log: ShuffleLog) -> int:
    repeats = sum(len(reducer.top_keys) for reducer in log.reducers) - len(measured_keys(log))
    return sum(reducer.keys for reducer in log.reducers) - repeats


def pairs_made(load: KeyLoad) -> int:
    """How many records a join makes of one key's matches."""
    return load.left * (load.records_sent - load.left)


def loads_before_combiner(log: ShuffleLog) -> list[float]:
    """Each reducer's load without a combiner. The unlisted keys' part is shared out by estimate."""
    listed = [sum(load.records_in for load in r.top_keys) for r in log.reducers]
    light = [r.records - sum(load.records_sent for load in r.top_keys) for r in log.reducers]
    per_record = (records_in(log) - sum(listed)) / max(sum(light), 1)
    return [known + rest * per_record for known, rest in zip(listed, light, strict=True)]


@dataclass(frozen=True)
class KeyWeights:
    """The weight of each measured key, and of all the lighter ones together."""

    keys: list[Any]
    weights: NDArray[np.float64]
    rest: float
    rest_keys: int

    @classmethod
    def of(cls, log: ShuffleLog, weigh: Callable[[KeyLoad], float], total: float) -> KeyWeights:
        loads = measured_keys(log)
        weights = np.array([weigh(load) for load in loads], np.float64)
        rest_keys = sum(reducer.keys - len(reducer.top_keys) for reducer in log.reducers)
        rest = max(total - float(weights.sum()), 0.0)
        return cls([load.key for load in loads], weights, rest, rest_keys)

    @property
    def total(self) -> float:
        return float(self.weights.sum()) + self.rest

    @property
    def heaviest(self) -> float:
        return float(self.weights.max(initial=0))

    def heaviest_key(self) -> Any:
        tied = np.flatnonzero(self.weights == self.heaviest)[:50]
        return min((self.keys[index] for index in tied), key=show)

    def largest_load(self, partitioner: Partitioner, reducers: int) -> float:
        """The busiest reducer's load, where `partitioner` spreads the light keys at random."""
        if partitioner.needs_loads:
            heavy = dict(zip(self.keys, self.weights.tolist(), strict=True))
            partitioner = partitioner.fitted(heavy, self.rest, reducers)
            placed = np.bincount(partitioner.route(self.keys, reducers), self.weights, reducers)
            return max(float(placed.max()), self.total / reducers)
        placed = np.bincount(partitioner.route(self.keys, reducers), self.weights, reducers)
        # Chance gives some reducer more than its share of the light keys.
        spread = self.rest / math.sqrt(max(self.rest_keys, 1) * reducers)
        lucky = float(placed.mean()) + spread * math.sqrt(2 * math.log(reducers)) * 0.8
        return max(float(placed.max()), lucky) + self.rest / reducers

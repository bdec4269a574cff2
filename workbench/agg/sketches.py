"""Approximate aggregators. A key's first values are held as they are, so small keys cost little."""

from __future__ import annotations

import copy
import heapq
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from workbench.agg.base import Builtin, as_array, filled, real, without_missing
from workbench.agg.hashing import fingerprint
from workbench.agg.quantiles import quantile_of
from workbench.agg.tallies import SIMPLE, as_key, recounted
from workbench.agg.tdigest import TDigest
from workbench.batch import Batch, Groups, Values
from workbench.batch.sizes import magnitude
from workbench.core.errors import UsageError, brief
from workbench.core.keys import frozen
from workbench.core.missing import is_missing
from workbench.expr.functions import Function

HELD = 1000
"""How many values a state holds before it hands them to its sketch."""

BLOOM_CAPACITY = 1_000_000


def _summaries() -> ModuleType:
    from workbench.agg import summaries  # only jobs with a sketch load rbloom

    return summaries


@dataclass
class Tally:
    """A `Summary`, once there is one, and the counts of the values that it has yet to take."""

    held: dict[Any, int] = field(default_factory=dict)
    summary: Any = None


class _Tallying(Builtin):
    """A sketch of which values occur, or how often."""

    @abstractmethod
    def _new_summary(self) -> Any: ...

    def _key(self, value: Any) -> Any:
        return as_key(frozen(value))

    def _counts(self, values: list[Any]) -> dict[Any, int]:
        values = filled(values)
        if not set(map(type, values)) <= SIMPLE:
            values = [self._key(value) for value in values]
        return dict(Counter(values))

    def _with(self, state: Tally, counts: Mapping[Any, int]) -> Tally:
        held = state.held
        for value, count in counts.items():
            held[value] = held.get(value, 0) + count
        return self._bounded(state)

    def _bounded(self, state: Tally) -> Tally:
        if len(state.held) <= HELD:
            return state
        summary = self._new_summary() if state.summary is None else state.summary
        summary._update(state.held)
        return Tally({}, summary)

    def _summary(self, state: Tally) -> Any:
        """A summary of all the values, which shares nothing with the state."""
        summary = self._new_summary() if state.summary is None else copy.deepcopy(state.summary)
        summary._update(state.held)
        return summary

    def zero(self) -> Tally:
        return Tally()

    def add(self, state: Tally, value: Any) -> Tally:
        if is_missing(value):
            return state
        key = self._key(value)
        if key not in state.held:
            fingerprint(key)  # a value that has none fails here, where its record is known
        return self._with(state, {key: 1})

    def merge(self, left: Tally, right: Tally) -> Tally:
        if left.summary is None:
            left.summary = copy.deepcopy(right.summary)
        elif right.summary is not None:
            left.summary._merge(right.summary)
        return self._with(left, right.held)

    def fold(self, values: list[Any]) -> Tally:
        state = self._bounded(Tally(self._counts(values)))
        for key in state.held:
            if type(key) not in SIMPLE:
                fingerprint(key)
        return state


class ApproxDistinct(_Tallying):
    def __init__(self, input: Function, error: float) -> None:
        self.input, self.error = input, error

    def _new_summary(self) -> Any:
        # The standard error is 1.04 / sqrt(registers), and the bound is four of those.
        return _summaries().HyperLogLog(max(7, math.ceil(2 * math.log2(4 * 1.04 / self.error))))

    def present(self, state: Tally) -> Any:
        if state.summary is None:
            return len(recounted(state.held))
        return self._summary(state).estimate()

    def agrees(self, result: Any, values: list[Any]) -> bool:
        exact = len(self._counts(values))
        return bool(abs(result - exact) <= self.error * exact)


class HeavyHitters(_Tallying):
    def __init__(self, input: Function, k: int, error: float) -> None:
        self.input, self.k, self.error = input, k, error

    def _new_summary(self) -> Any:
        return _summaries().FrequentValues(min(self.error, 0.25 / self.k))

    def _key(self, value: Any) -> Any:
        return as_key(value)

    def present(self, state: Tally) -> list[tuple[Any, int]]:
        exact = state.summary is None
        counts = recounted(state.held).items() if exact else self._summary(state).counts()
        return heapq.nsmallest(self.k, counts, key=lambda pair: (-pair[1], fingerprint(pair[0])))

    def agrees(self, result: Any, values: list[Any]) -> bool:
        exact = self._counts(values)
        slack = self.error * sum(exact.values())
        listed = {self._key(value): count for value, count in result}
        floor = min(listed.values()) if len(listed) == self.k else 0
        return (
            len(listed) == len(result) <= self.k
            and all(key in exact and abs(n - exact[key]) <= slack for key, n in listed.items())
            and all(n <= floor + slack for key, n in exact.items() if key not in listed)
        )


class CountMinCounts(_Tallying):
    def __init__(self, input: Function, error: float, confidence: float) -> None:
        self.input, self.error, self.confidence = input, error, confidence

    def _new_summary(self) -> Any:
        return _summaries().CountMin(self.error, self.confidence)

    def present(self, state: Tally) -> Any:
        return self._summary(state)

    def agrees(self, result: Any, values: list[Any]) -> bool:
        exact = self._counts(values)
        total = sum(exact.values())
        excesses = [result[key] - count for key, count in exact.items()]
        far = sum(excess > self.error * total for excess in excesses)
        allowed = math.ceil((1 - self.confidence) * len(exact))
        return result.total == total and min(excesses, default=0) >= 0 and far <= allowed


class BloomFilter(_Tallying):
    refuses_excess = False
    """Whether too many values are an error. One who chose the capacity may overfill it."""

    def __init__(self, input: Function, capacity: int, error: float) -> None:
        self.input, self.capacity, self.error = input, capacity, error
        self.refuses_excess = capacity == BLOOM_CAPACITY

    def _new_summary(self) -> Any:
        return _summaries().Bloom(self.capacity, self.error)

    def present(self, state: Tally) -> Any:
        seen = self._summary(state)
        may_be_full = self.refuses_excess and state.summary is not None
        if may_be_full and seen.sketch.approx_items > 1.02 * self.capacity:
            raise UsageError(
                f"agg.bloom got more than {self.capacity:,} distinct values, so too many others "
                "would pass. Give a larger capacity=, such as agg.approx_distinct finds."
            )
        return seen

    def agrees(self, result: Any, values: list[Any]) -> bool:
        return bool(result == self.present(self.fold(values)))  # the bits depend on the set alone


@dataclass
class Digest:
    """A t-digest, once there is one, and the values that it has yet to take."""

    held: list[float] = field(default_factory=list)
    digest: TDigest | None = None


class ApproxQuantile(Builtin):
    RANK_ERROR = 0.01
    LARGEST = 1e290  # a centroid's weighted sum has to stay finite

    def __init__(self, input: Function, q: float | list[float]) -> None:
        self.input, self.q = input, q

    @staticmethod
    def _digested(digest: TDigest | None, values: list[float]) -> TDigest:
        fresh = TDigest.of(values)
        return fresh if digest is None else digest.merged(fresh)

    def _bounded(self, state: Digest) -> Digest:
        if len(state.held) <= HELD:
            return state
        return Digest([], self._digested(state.digest, state.held))

    def zero(self) -> Digest:
        return Digest()

    def add(self, state: Digest, value: Any) -> Digest:
        if is_missing(value):
            return state
        if not abs(real(value)) < self.LARGEST:
            raise UsageError(f"{brief(value)} is too large for a sketch. Use agg.quantile.")
        state.held.append(float(value))
        return self._bounded(state)

    def merge(self, left: Digest, right: Digest) -> Digest:
        if right.digest is not None:
            left.digest = right.digest if left.digest is None else left.digest.merged(right.digest)
        left.held += right.held
        return self._bounded(left)

    def fold_groups(self, values: Batch, groups: Groups) -> Batch:
        values, groups = without_missing(values, groups)
        array = as_array(values)
        if array is None or not magnitude(array) < self.LARGEST:
            return super().fold_groups(values, groups)
        ordered, bounds = array[groups.order].astype(np.float64), groups.bounds.tolist()
        parts = (ordered[start:stop] for start, stop in pairwise(bounds))
        return Values(
            [Digest([], TDigest.of(p)) if len(p) > HELD else Digest(p.tolist()) for p in parts]
        )

    def present(self, state: Digest) -> Any:
        qs = self.q if isinstance(self.q, list) else [self.q]
        if state.digest is not None:
            digest = self._digested(state.digest, state.held) if state.held else state.digest
            results = digest.quantiles(qs)
        elif ordered := sorted(state.held):
            results = [quantile_of(ordered, q) for q in qs]
        else:
            return None
        return results if isinstance(self.q, list) else results[0]

    def agrees(self, result: Any, values: list[Any]) -> bool:
        ordered = sorted(map(float, filled(values)))
        if not ordered or result is None:
            return not ordered and result is None

        def within(estimate: float, q: float) -> bool:
            low = quantile_of(ordered, max(q - self.RANK_ERROR, 0))
            high = quantile_of(ordered, min(q + self.RANK_ERROR, 1))
            return bool(low - 1e-9 * abs(low) <= estimate <= high + 1e-9 * abs(high))

        if isinstance(self.q, list):
            return len(result) == len(self.q) and all(map(within, result, self.q))
        return within(result, self.q)

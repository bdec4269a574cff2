"""Sketches of which values occur, and how often. They pickle, and take values of any key type.

Users' pickles name these classes, so they stay in this module and keep their attributes.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
import rbloom
from numpy.typing import NDArray

from workbench.agg import released_sketches
from workbench.agg.hashing import fingerprint, fingerprints, murmur3
from workbench.agg.tallies import recounted
from workbench.core.missing import is_missing


class Summary(ABC):
    """A bounded summary of values."""

    @abstractmethod
    def _update(self, counts: Mapping[Any, int]) -> None:
        """Take in each value as often as `counts` says."""

    @abstractmethod
    def _merge(self, other: Self) -> None:
        """Take in the values of `other`, and share nothing with it."""


class HyperLogLog(Summary):
    """A value's coupon is 26 bits of its hash, under its rank: one more than its leading zeros.

    The coupons are kept until they would take half the room of the registers, since counting them
    is nearly exact. A register holds the highest rank among the coupons that end in its index.
    """

    _SEED, _BITS = 9001, 26

    def __init__(self, precision: int) -> None:
        self.precision = precision
        self.coupons: NDArray[np.uint32] = np.empty(0, np.uint32)
        self.registers: NDArray[np.uint8] | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(released_sketches.hyper_log_log(state) if "sketch" in state else state)

    def _update(self, counts: Mapping[Any, int]) -> None:
        self.add_hashes(fingerprints(counts))

    def add_hashes(self, hashes: NDArray[np.uint64]) -> None:
        ((low, high),) = murmur3(hashes, [self._SEED])
        ranks = 54 - np.frexp(high >> 11)[1]  # the 53 bits that a float holds exactly
        self._take(ranks.astype(np.uint32) << self._BITS | (low % (1 << self._BITS)).astype("u4"))

    def _take(self, coupons: NDArray[np.uint32]) -> None:
        size = 1 << self.precision
        if self.registers is None:
            coupons = np.sort(np.concatenate([self.coupons, coupons]))
            self.coupons = coupons = coupons[np.diff(coupons, prepend=np.uint32(0)) > 0]
            if len(coupons) <= size // 8:
                return
            self.coupons, self.registers = np.empty(0, np.uint32), np.zeros(size, np.uint8)
        np.maximum.at(self.registers, coupons % size, (coupons >> self._BITS).astype(np.uint8))

    def _merge(self, other: Self) -> None:
        if other.registers is None:
            self._take(other.coupons)
        elif self.registers is None:
            coupons, self.coupons = self.coupons, np.empty(0, np.uint32)
            self.registers = other.registers.copy()
            self._take(coupons)
        else:
            np.maximum(self.registers, other.registers, out=self.registers)

    def estimate(self) -> int:
        """By Ertl's improved estimator, which needs no table of biases."""
        if self.registers is None:
            count = len(self.coupons)
            return round(count + count * count / (6 << self._BITS))  # two values may share one
        size, (empty, *ranked) = len(self.registers), np.bincount(self.registers).tolist()
        share = empty / size
        sigma = share + sum(share**2**k * 2 ** (k - 1) for k in range(1, 32))
        total = size * sigma + sum(count / 2**rank for rank, count in enumerate(ranked, 1))
        return round(float(size * size / (2 * math.log(2) * total)))


class FrequentValues(Summary):
    """Misra and Gries's summary. A value's true count is at most `discount` above its tracked one.

    Each cut takes as much from more than `kept` values, so `discount` stays under n / `kept`.
    """

    def __init__(self, error: float) -> None:
        self.kept, self.discount = math.ceil(1.5 / error), 0
        self.tracked: dict[Any, int] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(released_sketches.frequent_values(state) if "sketch" in state else state)

    def _update(self, counts: Mapping[Any, int]) -> None:
        tracked = self.tracked
        for value, count in counts.items():
            tracked[value] = tracked.get(value, 0) + count
        if len(tracked) > 2 * self.kept:
            tracked = recounted(tracked)
            cut = sum(sorted(tracked.values(), reverse=True)[self.kept : self.kept + 1])
            self.tracked = {value: count - cut for value, count in tracked.items() if count > cut}
            self.discount += cut

    def _merge(self, other: Self) -> None:
        self.discount += other.discount
        self._update(other.tracked)

    def counts(self) -> list[tuple[Any, int]]:
        return [(value, n + self.discount) for value, n in recounted(self.tracked).items()]


class CountMin(Summary):
    """Estimates of how often each value occurred: `counts["whale"]`. None is too low."""

    def __init__(self, error: float, confidence: float) -> None:
        self.error, self.confidence = error, confidence
        self.total = 0
        """How many values were counted."""
        self.tables: dict[tuple[int, ...], NDArray[np.int64]] = {}
        """The cells by their rows' seeds: one table, unless version 0.1 made one off Linux."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(released_sketches.count_min(state) if "sketch" in state else state)

    def _table(self, seeds: tuple[int, ...]) -> NDArray[np.int64]:
        if seeds not in self.tables:
            self.tables[seeds] = np.zeros((len(seeds), math.ceil(math.e / self.error)), np.int64)
        return self.tables[seeds]

    def _update(self, counts: Mapping[Any, int]) -> None:
        if not counts:
            return
        seeds = released_sketches.LINUX_SEEDS[: math.ceil(math.log(1 / (1 - self.confidence)))]
        hashes, weights = murmur3(fingerprints(counts), seeds), np.array(list(counts.values()))
        for row, (low, _) in zip(self._table(seeds), hashes, strict=True):
            np.add.at(row, (low % len(row)).astype(np.intp), weights)
        self.total += int(weights.sum())

    def _merge(self, other: Self) -> None:
        for seeds, cells in other.tables.items():
            self._table(seeds)[:] += cells
        self.total += other.total

    def estimate(self, value: Any) -> int:
        if is_missing(value):
            return 0
        word, count = fingerprint(value), 0
        for seeds, cells in self.tables.items():
            count += min(map(cells.item, _places(word, seeds, cells.shape[1])))
        return count

    __getitem__ = estimate
    __iter__ = None  # or `in` and `list` would look up 0, 1, 2 and so on for ever

    def _contents(self) -> tuple[Any, ...]:
        cells = {seeds: table.tobytes() for seeds, table in self.tables.items()}
        return self.error, self.confidence, cells

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CountMin) and self._contents() == other._contents()

    def __repr__(self) -> str:
        return f"CountMin(total={self.total}, error={self.error}, confidence={self.confidence})"


@lru_cache(maxsize=1 << 14)
def _places(word: int, seeds: tuple[int, ...], width: int) -> list[int]:
    """A fingerprint's cell in each row of a count-min table, as an index of the flat table."""
    hashes = murmur3(word % (1 << 64), seeds)
    return [row * width + low % width for row, (low, _) in enumerate(hashes)]


class Bloom(Summary):
    """A test of membership, `value in seen`, that is never wrong about a value that was added."""

    def __init__(self, capacity: int, error: float) -> None:
        self.capacity, self.error = capacity, error
        self.sketch: Any = rbloom.Bloom(capacity, error, fingerprint)

    def _update(self, counts: Mapping[Any, int]) -> None:
        self.sketch.update(counts)

    def _merge(self, other: Self) -> None:
        self.sketch |= other.sketch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sketch": bytes(self.sketch.save_bytes())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, sketch=rbloom.Bloom.load_bytes(state["sketch"], fingerprint))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bloom) and self.__getstate__() == other.__getstate__()

    def __contains__(self, value: Any) -> bool:
        return not is_missing(value) and value in self.sketch

    def __repr__(self) -> str:
        return f"Bloom(capacity={self.capacity}, error={self.error})"

"""Partitioners decide which reducer receives each key."""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from workbench.batch import Indices
from workbench.core.errors import UsageError, brief
from workbench.core.keys import canonical_all, key_hashes, scramble
from workbench.core.ordering import sort_key

__all__ = ["Balanced", "Hash", "Partitioner", "Range"]


class Partitioner(ABC):
    needs_loads = False
    """Whether it must be `fitted` to the measured keys before it can route them."""

    @abstractmethod
    def route(self, keys: list[Any], reducers: int) -> Indices:
        """The reducer of each key."""

    def fitted(self, heavy: Mapping[Any, float], rest: float, reducers: int) -> Partitioner:
        """Itself, fitted to the loads of the `heavy` keys and the total load of the `rest`."""
        return self

    def __call__(self, key: Any, reducers: int) -> int:
        return int(self.route([key], reducers)[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Hash(Partitioner):
    """Spreads keys by a hash that is the same in every process. The default."""

    def route(self, keys: list[Any], reducers: int) -> Indices:
        return spread(key_hashes(keys), reducers)


def spread(hashes: Any, reducers: int, salt: int = 0) -> Indices:
    """The reducer for each of an array of `key_hash` values."""
    mixed = scramble(hashes.view(np.uint64) + np.uint64(salt << 40))
    count = np.uint64(reducers)
    return (mixed - mixed // count * count).view(np.intp)  # numpy's % is several times slower


def _rank(key: Any) -> tuple[Any, ...]:
    return sort_key([key], [False])


class Range(Partitioner):
    """Sends neighbouring keys to the same reducer. A key equal to a bound goes above it.

    Without `bounds`, they are chosen from a sample of the keys. Missing keys go last.

    >>> [Range(bounds=["h", "p"])(key, 3) for key in ["ahab", "h", "whale"]]
    [0, 1, 2]
    """

    def __init__(self, bounds: Iterable[Any] | None = None) -> None:
        self.bounds = None if bounds is None else list(bounds)
        self.needs_loads = bounds is None
        try:
            unsorted = any(_rank(b) < _rank(a) for a, b in pairwise(self.bounds or ()))
        except TypeError:
            unsorted = True
        if unsorted:
            raise UsageError(f"Range bounds must be in rising order, not {brief(self.bounds)}.")

    def route(self, keys: list[Any], reducers: int) -> Indices:
        bounds = list(map(_rank, self.bounds or ()))
        return np.array([bisect_right(bounds, _rank(key)) for key in keys], np.intp)

    def fitted(self, heavy: Mapping[Any, float], rest: float, reducers: int) -> Partitioner:
        keys = sorted(heavy, key=_rank)
        loads = [heavy[key] for key in keys]
        middles = [end - load / 2 for end, load in zip(accumulate(loads), loads, strict=True)]
        cuts = (bisect_right(middles, sum(loads) * i / reducers) for i in range(1, reducers))
        return Range([keys[cut] for cut in cuts if cut < len(keys)])

    def __repr__(self) -> str:
        return "Range()" if self.bounds is None else f"Range(bounds={self.bounds!r})"


class Balanced(Partitioner):
    """Measures the keys first, then deals the heaviest ones, each to the emptiest reducer.

    The light keys are hashed into the room that is left. One key still meets in one place.
    """

    needs_loads = True

    def __init__(self) -> None:
        self._placed: dict[Any, int] = {}
        self._shares: Sequence[float] = ()

    def fitted(self, heavy: Mapping[Any, float], rest: float, reducers: int) -> Partitioner:
        fitted = Balanced()
        bins = [(0.0, reducer) for reducer in range(reducers)]
        keys = list(heavy)
        by_load = zip(
            (-heavy[key] for key in keys), key_hashes(keys), range(len(keys)), strict=True
        )
        for negated, _, index in sorted(by_load):
            load, reducer = bins[0]
            fitted._placed[keys[index]] = reducer
            heapq.heapreplace(bins, (load - negated, reducer))
        loads = np.array([load for load, _ in sorted(bins, key=lambda entry: entry[1])])
        # The rest fills the reducers like water, up to one level.
        level = ((np.cumsum(np.sort(loads)) + max(rest, 1)) / np.arange(1, reducers + 1)).min()
        room = np.maximum(level - loads, 0)
        fitted._shares = (np.cumsum(room) / room.sum())[:-1].tolist()
        return fitted

    def route(self, keys: list[Any], reducers: int) -> Indices:
        draws = spread(key_hashes(keys), 1 << 30) / (1 << 30)
        hashed = np.searchsorted(self._shares, draws, side="right").tolist()
        placed = dict(zip(canonical_all(list(self._placed)), self._placed.values(), strict=True))
        return np.fromiter(map(placed.get, canonical_all(keys), hashed), np.intp, len(keys))


class Custom(Partitioner):
    """The user's function `(key, reducers) -> index`."""

    def __init__(self, function: Callable[[Any, int], int]) -> None:
        self.function = function

    def route(self, keys: list[Any], reducers: int) -> Indices:
        key_hashes(keys)  # refuses the keys that no reducer could group
        targets = [self.function(key, reducers) for key in keys]
        for key, target in zip(keys, targets, strict=True):
            if not isinstance(target, int | np.integer) or not 0 <= target < reducers:
                raise UsageError(
                    f"the partitioner gave {brief(target)} for the key {brief(key)}; "
                    f"it must give a whole number from 0 to {reducers - 1}."
                )
        return np.array(targets, np.intp)

    def __repr__(self) -> str:
        return str(getattr(self.function, "__name__", "function"))

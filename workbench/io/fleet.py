"""A seeded generator of robot events."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch, Columns, Numbers, Values
from workbench.expr.types import FieldType, Schema
from workbench.plan.source import Chunk, Reject, Source, Split

FIELDS = {"time": int, "robot": str, "event": str, "zone": str, "battery": int, "distance": float}

_EVENTS = np.array(["move"] * 10 + ["pick"] * 4 + ["drop"] * 4 + ["charge", "error"], object)
_ZONES = np.array([f"{row}{column}" for row in "ABCD" for column in "1234"], object)
_DRAWS = 5


@lru_cache(maxsize=4)
def _robots(count: int, skew: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The robots' names, and the share of events up to each, by Zipf's law."""
    names = np.array([f"r{rank:0{len(str(count - 1))}}" for rank in range(count)], object)
    weights = np.cumsum(np.arange(1.0, count + 1) ** -skew)
    return names, weights / weights[-1]


@dataclass(frozen=True)
class Fleet(Source):
    n: int
    skew: float
    seed: int
    robots: int

    def fields(self) -> tuple[str, ...]:
        return tuple(FIELDS)

    def schema(self) -> Schema:
        return {
            name: FieldType(kind, "the data set has it so", complete=True)
            for name, kind in FIELDS.items()
        }

    def size(self) -> int:
        return 90 * self.n

    def splits(self, count: int, fields: frozenset[str] | None) -> Sequence[Split]:
        cuts = [self.n * index // count for index in range(count + 1)]
        return [_Events(self, start, stop) for start, stop in pairwise(cuts)]

    def read_whole(self, reject: Reject) -> Iterator[Chunk]:
        return _Events(self, 0, self.n).read(None, reject)

    def decisions(self) -> Sequence[tuple[str, str]]:
        return [("Generated", f"{self.n:,} events of {self.robots:,} robots, seed {self.seed}")]

    def block(self, start: int, stop: int, fields: frozenset[str] | None) -> Batch:
        # Event i always takes the same draws of one stream, wherever the blocks are cut.
        bits = np.random.PCG64(self.seed).advance(start * _DRAWS)
        draws = np.random.Generator(bits).random((stop - start, _DRAWS))
        robot, event, zone, battery, distance = draws.T
        names, shares = _robots(self.robots, self.skew)
        arrays: dict[str, Callable[[], NDArray[Any]]] = {
            "time": lambda: np.arange(start, stop, dtype=np.int64),
            "robot": lambda: names[np.searchsorted(shares, robot, side="right")],
            "event": lambda: _EVENTS[(event * len(_EVENTS)).astype(np.intp)],
            "zone": lambda: _ZONES[(zone * len(_ZONES)).astype(np.intp)],
            "battery": lambda: (battery * 96).astype(np.int64) + 5,
            "distance": lambda: np.round(distance * distance * 50, 2),
        }
        columns: dict[str, Batch] = {}
        for name in FIELDS:
            if fields is None or name in fields:
                array = arrays[name]()
                columns[name] = Values(array.tolist()) if array.dtype == object else Numbers(array)
        return Columns(columns, stop - start)


@dataclass(frozen=True)
class _Events(Split):
    fleet: Fleet
    start: int
    stop: int

    def read(self, fields: frozenset[str] | None, reject: Reject) -> Iterator[Chunk]:
        start, size = self.start, 1024
        while start < self.stop:
            stop = min(start + size, self.stop)
            yield Chunk(self.fleet.block(start, stop, fields))
            start, size = stop, min(4 * size, 16_384)

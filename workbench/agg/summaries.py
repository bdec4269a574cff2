"""The libraries' sketches behind one interface: they pickle, and take values of any key type."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import datasketches
import rbloom

from workbench.agg.hashing import fingerprint
from workbench.core.missing import is_missing


class Summary(ABC):
    """A bounded summary of values. `sketch` is the library's object."""

    sketch: Any

    @abstractmethod
    def _update(self, counts: Mapping[Any, int]) -> None:
        """Take in each value as often as `counts` says."""

    def _merge(self, other: Self) -> None:
        self.sketch.merge(other.sketch)

    def _dumped(self) -> bytes:
        return bytes(self.sketch.serialize())

    @abstractmethod
    def _loaded(self, data: bytes) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"sketch": self._dumped()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.sketch = self._loaded(state["sketch"])

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__getstate__() == other.__getstate__()


class HyperLogLog(Summary):
    def __init__(self, precision: int) -> None:
        self.precision = precision
        self.sketch = datasketches.hll_union(precision)

    def _update(self, counts: Mapping[Any, int]) -> None:
        update = self.sketch.update
        for value in counts:
            update(fingerprint(value))

    def _merge(self, other: Self) -> None:
        self.sketch.update(other.sketch.get_result(datasketches.HLL_8))

    def _dumped(self) -> bytes:
        return bytes(self.sketch.get_result(datasketches.HLL_8).serialize_compact())

    def _loaded(self, data: bytes) -> Any:
        union = datasketches.hll_union(self.precision)
        union.update(datasketches.hll_sketch.deserialize(data))
        return union

    def estimate(self) -> int:
        return round(float(self.sketch.get_estimate()))


class FrequentValues(Summary):
    """The sketch counts fingerprints, and `values` has the value behind each."""

    def __init__(self, error: float) -> None:
        self.sketch = datasketches.frequent_strings_sketch(math.ceil(math.log2(3.5 / error)))
        self.values: dict[str, Any] = {}

    def _update(self, counts: Mapping[Any, int]) -> None:
        for value, count in counts.items():
            name = str(fingerprint(value))
            self.values.setdefault(name, value)
            self.sketch.update(name, count)
        self._forget()

    def _merge(self, other: Self) -> None:
        super()._merge(other)
        self.values = other.values | self.values
        self._forget()

    def _tracked(self) -> list[tuple[str, int, int, int]]:
        return list(self.sketch.get_frequent_items(datasketches.NO_FALSE_NEGATIVES))

    def _forget(self) -> None:
        if len(self.values) > 2 * self.sketch.num_active_items:
            self.values = {name: self.values[name] for name, *_ in self._tracked()}

    def _loaded(self, data: bytes) -> Any:
        return datasketches.frequent_strings_sketch.deserialize(data)

    def counts(self) -> list[tuple[Any, int]]:
        return [(self.values[name], estimate) for name, estimate, *_ in self._tracked()]


class CountMin(Summary):
    """Estimates of how often each value occurred: `counts["whale"]`. None is too low."""

    def __init__(self, error: float, confidence: float) -> None:
        self.error, self.confidence = error, confidence
        kind = datasketches.count_min_sketch
        self.sketch = kind(kind.suggest_num_hashes(confidence), kind.suggest_num_buckets(error))

    def _update(self, counts: Mapping[Any, int]) -> None:
        for value, count in counts.items():
            self.sketch.update(fingerprint(value), count)

    def _loaded(self, data: bytes) -> Any:
        return datasketches.count_min_sketch.deserialize(data)

    @property
    def total(self) -> int:
        """How many values were counted."""
        return int(self.sketch.total_weight)

    def estimate(self, value: Any) -> int:
        return 0 if is_missing(value) else int(self.sketch.get_estimate(fingerprint(value)))

    __getitem__ = estimate
    __iter__ = None  # or `in` and `list` would look up 0, 1, 2 and so on for ever

    def __repr__(self) -> str:
        return f"CountMin(total={self.total}, error={self.error}, confidence={self.confidence})"


class Bloom(Summary):
    """A test of membership, `value in seen`, that is never wrong about a value that was added."""

    def __init__(self, capacity: int, error: float) -> None:
        self.capacity, self.error = capacity, error
        self.sketch = rbloom.Bloom(capacity, error, fingerprint)

    def _update(self, counts: Mapping[Any, int]) -> None:
        self.sketch.update(counts)

    def _merge(self, other: Self) -> None:
        self.sketch |= other.sketch

    def _dumped(self) -> bytes:
        return bytes(self.sketch.save_bytes())

    def _loaded(self, data: bytes) -> Any:
        return rbloom.Bloom.load_bytes(data, fingerprint)

    def __contains__(self, value: Any) -> bool:
        return not is_missing(value) and value in self.sketch

    def __repr__(self) -> str:
        return f"Bloom(capacity={self.capacity}, error={self.error})"

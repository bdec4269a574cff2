"""The sketches, by the names that users call. Each gives the same result on every run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from workbench.agg.base import Given
from workbench.agg.conditions import only
from workbench.agg.quantiles import levels
from workbench.agg.sketches import (
    BLOOM_CAPACITY,
    ApproxDistinct,
    ApproxQuantile,
    BloomFilter,
    CountMinCounts,
    HeavyHitters,
)
from workbench.core.arguments import whole_number
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.expr.expression import as_function
from workbench.plan.aggregator import Fold


def _between(name: str, value: Any, least: float, most: float) -> Any:
    if not isinstance(value, int | float) or not least <= value <= most:
        raise UsageError(f"{name} must be from {least:,} to {most:,}, not {brief(value)}.")
    return value


@step("agg")
def approx_distinct(of: Given = None, *, error: float = 0.02, where: Given = None) -> Fold:
    """The number of distinct values by HyperLogLog: exact to 1,000, then within `error` of it.

    >>> wb.from_records(["a", "b", "a"]).aggregate(agg.approx_distinct()).item()
    2

    The bound is relative, and is four standard errors. By default a key holds at most 64 kB.
    """
    return only(where, ApproxDistinct(as_function(of), _between("error", error, 0.003, 0.5)))


@step("agg")
def approx_quantile(
    of: Given = None, *, q: float | Sequence[float] = 0.5, where: Given = None
) -> Fold:
    """A quantile by t-digest: exact to 1,000 values, then between those at `q` ± 0.01.

    >>> wb.from_records([0, 10]).aggregate(agg.approx_quantile(q=0.9)).item()
    9.0

    The bound is tested, since a t-digest has no proven one. Holds 1,000 centroids a key.
    """
    return only(where, ApproxQuantile(as_function(of), levels(q)))


@step("agg")
def heavy_hitters(
    of: Given = None, *, k: int = 10, error: float = 0.001, where: Given = None
) -> Fold:
    """The `k` most frequent values as `(value, count)`, each count within `error` of all values.

    >>> wb.from_records(["a", "b", "b"]).aggregate(agg.heavy_hitters(k=1)).item()
    [('b', 2)]

    Exact to 1,000 distinct values. Past that, one rarer than `error` may be left out, even from a
    list shorter than `k`. Holds about `3 / error` values a key.
    """
    k = _between("k", whole_number("k", k, 1), 1, 1_000_000)
    return only(where, HeavyHitters(as_function(of), k, _between("error", error, 1e-6, 0.5)))


@step("agg")
def count_min(
    of: Given = None, *, error: float = 0.001, confidence: float = 0.99, where: Given = None
) -> Fold:
    """A table to look up any value's count: never too low, and rarely too high by over `error`.

    >>> wb.from_records(["a", "b", "b"]).aggregate(agg.count_min()).item()["b"]
    2

    `error` is a share of all the values, and holds with probability `confidence`. By default a key
    holds 109 kB. A pickled table gives the same counts on every platform.
    """
    return only(
        where,
        CountMinCounts(
            as_function(of),
            _between("error", error, 1e-6, 0.5),
            _between("confidence", confidence, 0.5, 0.999999),
        ),
    )


@step("agg")
def bloom(
    of: Given = None, *, capacity: int = BLOOM_CAPACITY, error: float = 0.01, where: Given = None
) -> Fold:
    """A Bloom filter: every value is `in` it, and any other with probability `error`.

    >>> "b" in wb.from_records(["a", "b"]).aggregate(agg.bloom()).item()
    True

    The bound holds for up to `capacity` distinct values. By default a key holds 1.2 MB, and more
    values than that capacity are an error.
    """
    capacity = _between("capacity", whole_number("capacity", capacity, 1), 1, 1_000_000_000)
    return only(where, BloomFilter(as_function(of), capacity, _between("error", error, 1e-9, 0.5)))

"""Dunning's merging t-digest, on arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CENTROIDS = 1000

_STEPS = np.arange(CENTROIDS) / CENTROIDS
_STARTS = np.where(_STEPS < 0.5, 2 * _STEPS**2, 1 - 2 * (1 - _STEPS) ** 2)
"""The quantile at which each centroid starts: 0.002 apart in the middle, closer at the ends."""


@dataclass(frozen=True, eq=False)
class TDigest:
    """Runs of neighbouring values, in order, each as its mean and how many values it has."""

    means: NDArray[np.float64]
    weights: NDArray[np.float64]

    @staticmethod
    def of(values: Sequence[float] | NDArray[np.float64]) -> TDigest:
        return _compressed(np.sort(np.asarray(values, np.float64)), np.ones(len(values)))

    def merged(self, other: TDigest) -> TDigest:
        means = np.concatenate([self.means, other.means])
        order = np.argsort(means, kind="stable")
        return _compressed(means[order], np.concatenate([self.weights, other.weights])[order])

    def quantiles(self, levels: Sequence[float]) -> list[float]:
        ends = np.cumsum(self.weights)
        middles = (ends - (self.weights + 1) / 2) / (ends[-1] - 1)
        found: list[float] = np.interp(levels, middles, self.means).tolist()
        return found


def _compressed(means: NDArray[np.float64], weights: NDArray[np.float64]) -> TDigest:
    ends = np.cumsum(weights)
    cuts = np.append(np.searchsorted(ends - weights / 2, _STARTS * ends[-1]), len(means))
    used = cuts[:-1] < cuts[1:]
    firsts, lasts = cuts[:-1][used], cuts[1:][used] - 1
    sizes = np.add.reduceat(weights, firsts)
    pooled = np.add.reduceat(means * weights, firsts) / sizes
    # Clipped, so that rounding cannot move the mean of equal values.
    return TDigest(np.clip(pooled, means[firsts], means[lasts]), sizes)

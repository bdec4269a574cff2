"""Sums of floats that round only at the end, and so are the same however the input is cut."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from workbench.agg.base import spread
from workbench.batch import Batch, Groups, Indices, Numbers
from workbench.batch.sizes import magnitude

_SCALE = 1074  # every float is a whole multiple of 2 ** -1074
_MAX_LAYERS = 12
_BLOCK = 1 << 15  # floats at a time, which stay in the CPU's cache


@dataclass(frozen=True, slots=True)
class FloatSum:
    """An exact sum. Infinities are kept apart, in `infinite`."""

    units: int = 0
    infinite: float = 0.0

    __array_ufunc__ = None  # so that a numpy array plus this is left to __radd__

    @staticmethod
    def of(numbers: Sequence[float], units: int = 0, infinite: float = 0.0) -> FloatSum:
        for number in numbers:
            try:
                top, bottom = number.as_integer_ratio()
            except (OverflowError, ValueError):
                infinite += number
            else:
                units += top << (_SCALE + 1 - bottom.bit_length())
        return FloatSum(units, infinite)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int | float):
            other = FloatSum.of((other,))
        if isinstance(other, FloatSum):
            return FloatSum(self.units + other.units, self.infinite + other.infinite)
        return float(self) + other

    __radd__ = __add__

    def __truediv__(self, count: int) -> float:
        total = float(self)
        return total / count if math.isfinite(total) else self._rounded(count)

    def __float__(self) -> float:
        return self._rounded(1)

    def _rounded(self, divisor: int) -> float:
        try:
            return self.infinite or self.units / (divisor << _SCALE)
        except OverflowError:
            return math.inf if self.units > 0 else -math.inf

    def __repr__(self) -> str:
        return repr(float(self))


def exact_product(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rounded products, and what rounding took from each, by Dekker's method.

    It is exact unless a product comes near overflow or underflow.
    """
    (x_high, x_low), (y_high, y_low), product = _halves(x), _halves(y), x * y
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    shifted = array * (2.0**27 + 1)
    high = shifted - (shifted - array)
    return high, array - high


class FloatSums(Batch):
    """The `FloatSum` of each column of `layers`, or the int 0 where it is not `used`."""

    __slots__ = ("layers", "used")

    def __init__(self, layers: NDArray[np.float64], used: NDArray[np.bool_]) -> None:
        self.layers, self.used = layers, used

    @staticmethod
    def of(array: NDArray[np.float64], groups: Groups) -> FloatSums | None:
        """Each group's sum; `None` if the floats are infinite or differ too widely in size.

        This is the error-free extraction of Rump, Ogita and Oishi: adding and taking away a large
        power of two leaves a float's leading bits, and those of a whole group add up exactly.
        """
        if not (largest := magnitude(array)) < 1e280:
            return None
        headroom = int(groups.sizes.max(initial=0)).bit_length() + 1
        top, width = math.frexp(largest)[1], 52 - headroom
        layers = {0: np.zeros(groups.count)}  # each holds the next `width` bits below `top`
        for start in range(0, len(array), _BLOCK):
            rest, codes = array[start : start + _BLOCK], groups.codes[start : start + _BLOCK]
            while largest := magnitude(rest):
                level = (top - math.frexp(largest)[1]) // width
                if level not in layers:
                    if len(layers) == _MAX_LAYERS:
                        return None
                    layers[level] = np.zeros(groups.count)
                pivot = math.ldexp(1.0, top - level * width + headroom)
                high = rest + pivot
                high -= pivot
                if groups.count == 1:
                    layers[level] += high.sum()
                else:
                    np.add.at(layers[level], codes, high)
                rest = np.subtract(rest, high, out=high)
        return FloatSums(np.array([layers[level] for level in sorted(layers)]), groups.sizes > 0)

    def merged(self, groups: Groups) -> FloatSums | None:
        codes = np.tile(groups.codes, len(self.layers))
        sums = FloatSums.of(self.layers.ravel(), Groups(codes, groups.count))
        used = groups.keep(self.used).sizes > 0
        return None if sums is None else FloatSums(sums.layers, used)

    def rounded(self) -> NDArray[np.float64]:
        """The float nearest to each sum."""
        totals: NDArray[np.float64] = self.layers[:2].sum(axis=0)  # one addition rounds once
        deep = np.flatnonzero(self.layers[2:].any(axis=0))
        totals[deep] = list(map(math.fsum, zip(*self.layers[:, deep].tolist(), strict=True)))
        return totals

    def results(self) -> Batch:
        return spread(Numbers(self.rounded()[self.used]), self.used, 0)

    def __len__(self) -> int:
        return len(self.used)

    def rows(self) -> list[Any]:
        columns = zip(self.layers.T.tolist(), self.used.tolist(), strict=True)
        return [FloatSum.of(terms) if used else 0 for terms, used in columns]

    def take(self, indices: Indices) -> Batch:
        return FloatSums(self.layers.take(indices, axis=1), self.used[indices])

    def slice(self, start: int, stop: int) -> Batch:
        return FloatSums(self.layers[:, start:stop], self.used[start:stop])

    def joined(self, others: Sequence[Self]) -> Batch:
        batches = [self, *others]
        depth = max(len(batch.layers) for batch in batches)
        layers = [np.pad(b.layers, ((0, depth - len(b.layers)), (0, 0))) for b in batches]
        return FloatSums(np.hstack(layers), np.concatenate([batch.used for batch in batches]))

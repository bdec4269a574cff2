"""Times of several zones, which no one Arrow array can hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from workbench.batch.arrow.column import ArrowValues, as_arrow, from_arrow
from workbench.batch.compaction import rejoined
from workbench.batch.factorizing import encode_integers, encode_slots
from workbench.batch.groups import Groups
from workbench.batch.keying import group
from workbench.batch.layouts import Batch, Indices, Mask, Values

_UTC = pa.timestamp("us", "UTC")


def changes_clock(zone: str) -> bool:
    return zone != "UTC" and zone[0] not in "+-"


def packed(moments: Batch) -> Batch | None:
    """Times as one array, or as `Zoned` where their zones differ."""
    if (array := as_arrow(moments)) is not None:
        return from_arrow(array)
    zones = group(Values([repr(getattr(one, "tzinfo", None)) for one in moments.rows()]))[1]
    arrays = [as_arrow(moments.take(own)) for own in zones.members()]
    if any(
        one is None or not (one.type == pa.null() or getattr(one.type, "tz", None))
        for one in arrays
    ):
        return None
    return rejoined(zones, list(map(from_arrow, arrays)))


@dataclass(eq=False)
class Zoned(Batch):
    """Each of the `instants`, in the zone that its code has among `names`."""

    instants: Batch
    codes: NDArray[np.int16]
    names: tuple[str, ...]

    @staticmethod
    def of(batches: Sequence[Batch]) -> Zoned | None:
        """The batches end to end, if they hold only zoned times and `None`."""
        batches = [one if one.zones() else packed(one) or one for one in batches]
        names = tuple(dict.fromkeys(name for batch in batches for name in batch.zones()))
        arrays, codes = [], []
        for batch in batches:
            array = as_arrow(batch.instants if isinstance(batch, Zoned) else batch)
            if array is None or not (batch.zones() or array.null_count == len(array)):
                return None
            arrays.append(array.view(_UTC) if batch.zones() else pa.nulls(len(array), _UTC))
            own = np.array([names.index(name) for name in batch.zones()] or [0], np.int16)
            codes.append(
                own.take(batch.codes) if isinstance(batch, Zoned) else own.repeat(len(array))
            )
        return Zoned(ArrowValues(pa.concat_arrays(arrays)), np.concatenate(codes), names)

    def __len__(self) -> int:
        return len(self.codes)

    def zones(self) -> tuple[str, ...]:
        return self.names

    def shares(self) -> Groups:
        """The records that have one zone each."""
        firsts, codes = encode_slots(self.codes, len(self.names))
        return Groups(codes, len(firsts))

    def rows(self) -> list[Any]:
        objects = np.empty(len(self), object)
        for own in self.shares().members() if len(self) else ():
            objects[own] = np.fromiter(self.take(own).rows(), object, len(own))
        rows: list[Any] = objects.tolist()
        return rows

    def take(self, indices: Indices) -> Batch:
        return self._of(self.instants.take(indices), self.codes.take(indices))

    def slice(self, start: int, stop: int) -> Batch:
        return self._of(self.instants.slice(start, stop), self.codes[start:stop])

    def _of(self, instants: Batch, codes: NDArray[np.int16]) -> Batch:
        if not len(codes) or codes.min() < codes.max():
            return replace(self, instants=instants, codes=codes)
        return ArrowValues(as_arrow(instants).view(pa.timestamp("us", self.names[codes[0]])))

    def ordinals(self) -> NDArray[Any] | None:
        """None where a clock changes, since Python compares times of one zone by their clocks."""
        return None if any(map(changes_clock, self.names)) else self.instants.ordinals()

    def hashes(self) -> NDArray[np.int64] | None:
        return self.instants.hashes()

    def weight(self) -> int:
        return 48 * len(self)

    def footprint(self) -> int:
        return 10 * len(self)

    def missing(self) -> Mask | None:
        return self.instants.missing()

    def encoded(self) -> tuple[Batch, Indices] | None:
        if (array := self.ordinals()) is None:
            return None
        firsts, codes = encode_integers(array, self.missing())
        return self.take(firsts), codes

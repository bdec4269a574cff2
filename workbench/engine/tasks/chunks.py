"""Cutting and joining chunks, without losing track of where each record was read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.batch import concat
from workbench.batch.compaction import compact
from workbench.batch.layouts import Mask
from workbench.batch.lazy import Deferred
from workbench.batch.sizes import weight
from workbench.core.errors import Location
from workbench.plan.source import Chunk, Origin


@dataclass
class Picked:
    """The origin of records that were taken from a batch: by a mask, indices or a range."""

    origin: Origin
    picks: NDArray[Any] | range

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.picks, range) or self.picks.dtype != np.bool_:
            return Picked, (self.origin, self.picks)
        return _Marked, (self.origin, np.packbits(self.picks))

    @cached_property
    def _indices(self) -> Any:
        is_mask = getattr(self.picks, "dtype", None) == np.bool_
        return np.flatnonzero(self.picks) if is_mask else self.picks

    def locate(self, index: int) -> Location | None:
        return self.origin.locate(int(self._indices[index]))


@dataclass
class _Marked:
    """`Picked` by a mask, as it is stored: a bit for each record."""

    origin: Origin
    bits: NDArray[np.uint8]

    @cached_property
    def _picked(self) -> Picked:
        return Picked(self.origin, np.unpackbits(self.bits).view(np.bool_))

    def locate(self, index: int) -> Location | None:
        return self._picked.locate(index)


@dataclass
class _Consecutive:
    origins: list[Origin | None]
    starts: list[int]

    def locate(self, index: int) -> Location | None:
        which = bisect_right(self.starts, index) - 1
        origin = self.origins[which]
        return origin.locate(index - self.starts[which]) if origin else None


def coalesced(chunks: Iterator[Chunk], records: int, budget: int) -> Iterator[Chunk]:
    """The same records in chunks of at least `records`, as far as memory allows."""
    held: list[Chunk] = []
    starts, heaviness = [0], 0
    for chunk in chain(chunks, [None]):
        if chunk:
            held.append(Chunk(compact(chunk.batch), chunk.origin))
            starts.append(starts[-1] + len(chunk.batch))
            heaviness += weight(chunk.batch)
        if held and (chunk is None or starts[-1] >= records or heaviness > budget):
            origin = _Consecutive([one.origin for one in held], starts)
            batch, held, starts, heaviness = concat([one.batch for one in held]), [], [0], 0
            yield Chunk(batch, origin)


def parsed_fields(chunk: Chunk) -> Chunk:
    """What the step that chooses among a source's records needs of them."""
    return (
        Chunk(chunk.batch.parsed_fields, chunk.origin)
        if isinstance(chunk.batch, Deferred)
        else chunk
    )


def kept(chunk: Chunk, mask: Mask) -> Chunk:
    if mask.all() and not isinstance(chunk.batch, Deferred):
        return chunk
    return Chunk(chunk.batch.keep(mask), chunk.origin and Picked(chunk.origin, mask))


def sliced(chunk: Chunk, start: int, stop: int) -> Chunk:
    if start == 0 and stop >= len(chunk.batch):
        return chunk
    origin = chunk.origin and Picked(chunk.origin, range(start, stop))
    return Chunk(chunk.batch.slice(start, stop), origin)

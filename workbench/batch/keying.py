"""Finding the groups of equal keys in a batch."""

from __future__ import annotations

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from workbench.batch.groups import Groups
from workbench.batch.layouts import (
    Batch,
    Indices,
    Numbers,
    Tuples,
    Values,
    concat,
    encode_integers,
)
from workbench.keys import canonical_all


def compact(batch: Batch) -> Batch:
    """The same records, as an array if they are a list of ints or of floats."""
    array = batch.numbers() if isinstance(batch, Values) else None
    return batch if array is None else Numbers(array)


def group(keys: Batch) -> tuple[Batch, Groups]:
    """The distinct keys, each as first met and in that order, and the groups that they make."""
    if isinstance(keys, Tuples):
        firsts = codes = np.zeros(len(keys), np.intp)
        for part in keys.parts:
            groups = group(part)[1]
            firsts, codes = encode_integers(codes * groups.count + groups.codes)
        return keys.take(firsts), Groups(codes, len(firsts))
    if encoded := compact(keys).encoded():
        return encoded[0], Groups(encoded[1], len(encoded[0]))
    coder = KeyCoder()
    coder.add_rows(keys.rows())
    return coder.finish()


class KeyCoder:
    """`group` for keys that arrive a batch at a time. Raises TypeError for an unhashable one."""

    def __init__(self) -> None:
        self._held: list[Batch] = []
        self._index: dict[Any, int] = defaultdict(count().__next__)
        self._codes: list[Indices] = []

    def __len__(self) -> int:
        """How many keys it holds in memory."""
        return len(self._index) + sum(map(len, self._held))

    def add(self, keys: Batch) -> None:
        if not self._codes and not isinstance(keys := compact(keys), Values):
            self._held.append(keys)
            return
        # Python objects are coded at once, while they are in the CPU's cache, and then freed.
        for batch in (*self._held, keys):
            self.add_rows(batch.rows())
        self._held = []

    def add_rows(self, keys: list[Any]) -> None:
        self._codes.append(np.fromiter(map(self._index.__getitem__, keys), np.intp, len(keys)))

    def finish(self) -> tuple[Batch, Groups]:
        if self._held:
            return group(concat(self._held))
        distinct = list(self._index)
        codes = np.concatenate([np.empty(0, np.intp), *self._codes])
        if (merged := canonical_all(distinct)) is not distinct:
            self._index, self._codes = defaultdict(count().__next__), []
            self.add_rows(merged)
            distinct, codes = list(self._index), self._codes[0][codes]
        return Values(distinct), Groups(codes, len(distinct))

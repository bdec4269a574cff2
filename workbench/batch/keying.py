"""Finding the groups of equal keys in a batch."""

from __future__ import annotations

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from workbench.batch.compaction import compact, concat, is_worthwhile
from workbench.batch.factorizing import encode_integers
from workbench.batch.groups import Groups
from workbench.batch.layouts import (
    Batch,
    Indices,
    Numbers,
    Repeated,
    Tuples,
    Values,
)
from workbench.core.keys import canonical_all, joint_hash, key_hashes


def group(keys: Batch) -> tuple[Batch, Groups]:
    """The distinct keys, each as first met and in that order, and the groups that they make."""
    keys = compact(keys)
    if isinstance(keys, Tuples):
        first, *others = (group(part)[1] for part in keys.parts)
        if not others:
            return keys.take(first.firsts), first
        codes = first.codes
        for groups in others:
            firsts, codes = encode_integers(codes * groups.count + groups.codes)
        return keys.take(firsts), Groups(codes, len(firsts))
    if encoded := keys.encoded():
        return encoded[0], Groups(encoded[1], len(encoded[0]))
    coder = KeyCoder()
    coder.add_rows(keys.rows())
    return coder.finish()


def is_packed(keys: Batch) -> bool:
    """Whether `group` needs no Python objects for these keys."""
    if isinstance(keys, Tuples):
        return all(map(is_packed, keys.parts))
    return keys.slice(0, 0).encoded() is not None


def hashes(keys: Batch) -> Any:
    """`keys.key_hash` of each key, as an array."""
    if isinstance(keys, Tuples):
        return joint_hash([hashes(part).view(np.uint64) for part in keys.parts]).view(np.int64)
    if isinstance(keys, Repeated):
        return key_hashes([keys.value]).repeat(len(keys))
    array = keys.array if isinstance(keys, Numbers) and keys.array.dtype.kind == "i" else None
    if array is not None and max(-int(array.min(initial=0)), int(array.max(initial=0))) < 1 << 60:
        return np.where(array == -1, -2, array)  # as Python's hash
    found = keys.text_hashes() if hasattr(keys, "text_hashes") else None
    return key_hashes(keys.rows()) if found is None else found


class KeyCoder:
    """`group` for keys that arrive a batch at a time. Raises TypeError for an unhashable one."""

    def __init__(self) -> None:
        self._held: list[Batch] = []
        self._index: dict[Any, int] = defaultdict(count().__next__)
        self._codes: list[Indices] = []
        self._count = 0

    def __len__(self) -> int:
        """How many keys it holds in memory."""
        return len(self._index) + self._count

    def add(self, keys: Batch) -> None:
        if not self._codes:
            keys = compact(keys, self._count)
            if not isinstance(keys, Values) or not is_worthwhile(self._count):
                self._held.append(keys)
                self._count += len(keys)
                return
        # Other objects are coded at once, while they are in the CPU's cache, and then freed.
        for batch in (*self._held, keys):
            self.add_rows(batch.rows())
        self._held, self._count = [], 0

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

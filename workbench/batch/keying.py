"""Finding the groups of equal keys in a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.batch.compaction import compact, concat, is_worthwhile
from workbench.batch.factorizing import encode_integers, encode_slots
from workbench.batch.groups import Groups
from workbench.batch.layouts import (
    Batch,
    Indices,
    Numbers,
    Repeated,
    Tuples,
    Unit,
    Values,
)
from workbench.core.keys import KeyIndex, joint_hash, key_hashes


def group(keys: Batch) -> tuple[Batch, Groups]:
    """The distinct keys, each as first met and in that order, and the groups that they make."""
    keys = compact(keys)
    if encoded := keys.encoded():
        return encoded[0], Groups(encoded[1], len(encoded[0]))
    if isinstance(keys, Tuples) or (isinstance(keys, Numbers) and is_worthwhile(len(keys))):
        firsts, groups = first_of_each(keys)
        return keys.take(firsts), groups
    coder = KeyCoder()
    coder.add_rows(keys.rows())
    return coder.finish()


def first_of_each(keys: Batch) -> tuple[Indices, Groups]:
    """As `group`, with the index of each distinct key in its place."""
    firsts, codes = encode_slots(*_slots(keys))
    return firsts, Groups(codes, len(firsts))


def _slots(keys: Batch) -> tuple[NDArray[Any], int]:
    """Integers from 0 that are equal where the keys are, and a bound above them."""
    if isinstance(keys, Tuples):
        slots, bound = _slots(keys.parts[0])
        for part in keys.parts[1:]:
            more, width = _slots(part)
            if (bound * width) >> 62:
                firsts, slots = encode_slots(slots, bound)
                bound = len(firsts)
            if width > 1:
                slots, bound = np.multiply(slots, width, dtype=np.int64), bound * width
                slots += more
        return slots, bound
    if (found := keys.slots()) is not None:
        return found
    if (array := keys.ordinals()) is None:
        groups = group(keys)[1]
        return groups.codes, groups.count
    missing = keys.missing()
    if array.dtype.kind == "f":
        array = (array + 0.0).view(np.int64)  # the sum makes -0.0 equal to 0.0
        if missing is not None and not isinstance(keys, Numbers):  # None is not NaN
            groups = group(Values(keys.rows()))[1]
            return groups.codes, groups.count
    if missing is None and len(array):
        low = int(array.min())
        if not (bound := int(array.max()) - low + 1) >> 31:
            return np.subtract(array, low, dtype=np.int64) if low else array, bound
    firsts, codes = encode_integers(array, missing)
    return codes, len(firsts)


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
    found = keys.hashes()
    return key_hashes(keys.rows()) if found is None else found


def integer_keys(keys: Batch) -> tuple[Unit, NDArray[np.int64]] | None:
    """The keys' unit, and integers that are equal where keys of that unit are.

    A missing key's integer is arbitrary.
    """
    unit, array = keys.unit(), keys.ordinals()
    return None if unit is None or array is None else (unit, array.astype(np.int64, copy=False))


class KeyCoder:
    """`group` for keys that arrive a batch at a time. Raises TypeError for an unhashable one."""

    def __init__(self) -> None:
        self._held: list[Batch] = []
        self._index = KeyIndex()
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
        self._codes.append(np.fromiter(self._index.codes(keys), np.intp, len(keys)))

    def finish(self) -> tuple[Batch, Groups]:
        if self._held:
            return group(concat(self._held))
        codes = np.concatenate([np.empty(0, np.intp), *self._codes])
        return Values(self._index.keys()), Groups(codes, len(self._index))

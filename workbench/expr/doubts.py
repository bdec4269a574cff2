"""Keeping a batch on columns when a few of its records raise, under `try` or a trap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from workbench.batch import Batch, Indices
from workbench.batch.layouts import Entries, Mask


@dataclass(frozen=True)
class Doubts:
    """Marks the records whose results only the definition can give."""

    marks: Mask
    owners: Callable[[Indices], Indices] = np.asarray
    """The records that places in a column belong to."""

    @staticmethod
    def among(count: int) -> Doubts:
        return Doubts(np.zeros(count, np.bool_))

    def through(self, outer: Callable[[Indices], Indices]) -> Doubts:
        """For a column whose places `outer` turns into those of this one."""
        return replace(self, owners=lambda places: self.owners(outer(places)))

    def marked(self, count: int) -> Mask | None:
        """Which places of a column are those of marked records, if any are."""
        if self.marks.any() and (mask := self.marks.take(self.owners(np.arange(count)))).any():
            return mask
        return None

    def filled(self, found: Entries) -> Batch:
        """A whole column, in which each marked record goes on with the value of another."""
        if len(found.values) == len(found.present):
            return found.values
        if len(gaps := np.flatnonzero(~found.present)) > len(found.values):
            raise ValueError("most records raise, so columns would save nothing")
        self.marks[self.owners(gaps)] = True
        places = found.present.cumsum() - 1
        places[gaps] = np.arange(len(gaps))  # no value is used over twice, however large it is
        return found.values.take(places)

"""Sorting a batch, in the order that `core.ordering.sort_key` defines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.batch.groups import Groups
from workbench.batch.keying import group
from workbench.batch.layouts import Batch, Indices, Tuples


def argsort(
    keys: Sequence[Batch], descending: Sequence[bool], comparable: Callable[[Any], Any]
) -> Indices:
    """The stable order by each key in turn, missing ones last. `comparable` prepares tuples."""
    order = None
    for key, down in reversed(list(zip(keys, descending, strict=True))):
        key = key if order is None else key.take(order)
        missing = key.missing()
        if missing is None:
            step = _argsort_present(key, down, comparable)
        else:
            present = np.flatnonzero(~missing)
            step = present[_argsort_present(key.take(present), down, comparable)]
            step = np.concatenate([step, np.flatnonzero(missing)])
        order = step if order is None else order[step]
    assert order is not None
    return order


def _argsort_present(key: Batch, down: bool, comparable: Callable[[Any], Any]) -> Indices:
    if len(key) < 2:
        return np.arange(len(key))
    if (array := key.numbers()) is not None:
        return _argsort_numbers(array, down)
    key = Tuples.transposed(key)
    if isinstance(key, Tuples) and all(part.missing() is None for part in key.parts):
        try:
            return argsort(key.parts, [down] * len(key.parts), comparable)
        except TypeError:
            pass  # later parts need an order only where the earlier ones tie
    if isinstance(key, Tuples) or type(key.row(0)) is not str or not _repeats(key):
        return _argsort_rows(key.rows(), down, comparable)
    distinct, groups = group(key)
    ranks = np.argsort(_argsort_rows(distinct.rows(), down, comparable))
    return Groups(ranks[groups.codes], groups.count).order


def _repeats(texts: Batch) -> bool:
    sample = texts.slice(0, 4096).rows()
    return len(set(sample)) < 0.99 * len(sample)


def _argsort_numbers(array: Any, down: bool) -> Indices:
    if down:
        array = -array if array.dtype.kind == "f" else ~array
    if array.dtype.kind == "i" and len(array):
        low = int(array.min())
        if (span := int(array.max()) - low + 1) < 1 << 31:
            return Groups(array - low, span).order
    return np.argsort(array, kind="stable")


def _argsort_rows(rows: list[Any], down: bool, comparable: Callable[[Any], Any]) -> Indices:
    if any(issubclass(kind, tuple) for kind in set(map(type, rows))):
        rows = list(map(comparable, rows))
    order = sorted(range(len(rows)), key=rows.__getitem__, reverse=down)
    return np.fromiter(order, np.intp, len(order))

"""A short hash of a whole result, so that a notebook's stored output covers every record.

Each value's hash depends on the value alone: not on its batch's layout, the partitions, the
process or the platform. Values are hashed a column at a time.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import date, time
from decimal import Decimal
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import xxhash
from numpy.typing import NDArray

from workbench.batch import Batch, Columns, Tuples, Values
from workbench.core.keys import scramble
from workbench.core.records import as_dict
from workbench.core.wording import steady_repr

Hashes: TypeAlias = NDArray[np.uint64]

_DROPPED_BITS = 24
"""Of a float's 52, which leaves about 8 significant digits."""
_ROUNDING_POINT = np.uint64(0.381966 * 2**_DROPPED_BITS)
"""Not a half: round numbers would then sit on the boundary, where any noise tips them over."""
_NEARLY_ZERO = 1e-12
"""What is left when floats cancel out is noise, so less than this counts as 0."""
_CHECK_CYCLES_FROM, _MAX_DEPTH = 6, 50


def fingerprint(partitions: Sequence[Batch], *, ordered: bool) -> str:
    """Eight hex digits that change if any record does, or with `ordered` if their order does.

    >>> def of(*records):
    ...     return fingerprint([Values(list(records))], ordered=False)
    >>> of(0.3, "a") == of("a", 0.1 + 0.2) != of(0.31, "a")
    True
    """
    total = start = 0
    for batch in filter(len, partitions):
        hashes = _hashes(batch, ())
        if ordered:
            hashes = hashes ^ _positions(np.arange(start, start + len(batch)))
        total, start = total + int(scramble(hashes).sum()), start + len(batch)
    return f"{total % 2**32:08x}"


def _positions(indices: NDArray[Any]) -> Hashes:
    return scramble(indices.astype(np.uint64))


def _of_texts(texts: Iterable[str]) -> Hashes:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64)


def _of_numbers(array: NDArray[Any]) -> Hashes:
    if array.dtype.kind != "f":
        return scramble(array.astype(np.int64).view(np.uint64))
    array = np.where(np.isnan(array), np.nan, np.where(np.abs(array) < _NEARLY_ZERO, 0.0, array))
    return ~scramble((array.view(np.uint64) + _ROUNDING_POINT) >> np.uint64(_DROPPED_BITS))


def _hashes(batch: Batch, enclosing: tuple[list[Any], ...]) -> Hashes:
    """A hash for each record. `enclosing` has the containers that they are in, level by level."""
    if isinstance(batch, Columns | Tuples):
        if isinstance(batch, Columns):
            labels, parts = _hashes(Values(list(batch.columns)), ()), list(batch.columns.values())
        else:
            labels, parts = _positions(np.arange(len(batch.parts))), list(batch.parts)
        total = np.zeros(len(batch), np.uint64)
        for label, part in zip(labels, parts, strict=True):
            total += _labelled(_hashes(part, enclosing), label)
        return _sealed(total)
    if (array := batch.numbers()) is not None:
        return _of_numbers(array)
    distinct, codes = batch.variants() or (batch, slice(None))
    values, places = distinct.rows(), defaultdict(list)
    for index, value in enumerate(values):
        places[type(value)].append(index)
    hashes = np.empty(len(values), np.uint64)
    for kind, indices in places.items():
        hashes[indices] = _of_type(kind, [values[index] for index in indices], enclosing)
    return hashes[codes]


def _sealed(totals: Hashes) -> Hashes:
    """A container's hash from its parts' total. Mixed twice, or an empty one would equal 0."""
    return scramble(scramble(totals))


def _labelled(hashes: Hashes, labels: Any) -> Hashes:
    return scramble(scramble(hashes) ^ labels)


def _of_type(kind: Any, values: list[Any], enclosing: tuple[list[Any], ...]) -> Hashes:
    if issubclass(kind, str):
        return _of_texts(values)
    if issubclass(kind, float):
        return _of_numbers(np.array(values, np.float64))
    if kind is int:
        fitting = [v if -(2**63) <= v < 2**63 else v % (2**61 - 1) for v in values]
        return _of_numbers(np.array(fitting, np.int64))
    contents = _contents(kind, values[0])
    if contents is None:
        # str() of a date or decimal leaves out the class of its time zone, which varies.
        spell = str if issubclass(kind, date | time | Decimal) else steady_repr
        return ~_of_texts(map(spell, values))
    seen: Set[int] = frozenset()
    if len(enclosing) >= _CHECK_CYCLES_FROM:
        seen = set(map(id, chain.from_iterable(enclosing)))
    too_deep = len(enclosing) > _MAX_DEPTH
    held = [() if too_deep or id(value) in seen else contents(value) for value in values]
    return _of_containers(held, (*enclosing, values))


def _contents(kind: Any, example: Any) -> Callable[[Any], Any] | None:
    """What gives the parts of a value of this type; `None` if it is hashed by its text."""
    if issubclass(kind, Mapping | Set | list | tuple):
        return lambda value: value
    if issubclass(kind, np.ndarray | np.number | np.bool_):
        return lambda value: [value.tolist()]
    plain_object = kind.__repr__ is object.__repr__ and hasattr(example, "__dict__")
    if dataclasses.is_dataclass(kind) and dataclasses.fields(kind):
        return as_dict
    return vars if plain_object else None


def _of_containers(held: list[Any], enclosing: tuple[list[Any], ...]) -> Hashes:
    """The sum of each container's parts, labelled by their key or position. Sets have neither."""
    sizes = np.fromiter(map(len, held), np.intp)
    ends = sizes.cumsum()
    example = next(filter(None, held), ())
    parts = list(chain.from_iterable(held))
    hashes = _hashes(Values(parts), enclosing) if parts else np.empty(0, np.uint64)
    if isinstance(example, Mapping):
        values = [value for one in filter(None, held) for value in one.values()]
        hashes = _labelled(_hashes(Values(values), enclosing), hashes)
    elif isinstance(example, Set):
        hashes = scramble(hashes)
    else:
        hashes = _labelled(hashes, _positions(np.arange(len(parts)) - (ends - sizes).repeat(sizes)))
    sums = np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])
    return _sealed(sums[ends] - sums[ends - sizes])

"""An order for keys of any kind, so that a sort can bring each key's records together."""

from __future__ import annotations

import dataclasses
import enum
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

from workbench.batch import Batch, Numbers, Repeated, Tuples, Values
from workbench.batch.compaction import compact
from workbench.core.keys import canonical, key_hash
from workbench.core.missing import is_missing
from workbench.expr.columnar import Columnar, Evaluate
from workbench.expr.functions import Function
from workbench.expr.operations import SCALARS

_ORDERED = (str, bytes, datetime, date, time, timedelta)
_NUMBER, _TUPLE, _OTHER, _NONE, _NAN = 0, 20, 21, 22, 23


def orderable(key: Any) -> tuple[int, Any]:
    """A kind and a value. They are equal where keys are, and any two of them have an order."""
    if isinstance(key, np.datetime64 | np.timedelta64) and key == key:
        key = key.astype(f"{key.dtype.kind}8[us]").item()
    if is_missing(key):
        return _NAN if isinstance(key, numbers.Number) else _NONE, None
    if isinstance(key, numbers.Number | np.bool_) and not isinstance(key, complex):
        return _NUMBER, key
    if isinstance(key, tuple):
        return _TUPLE, tuple(map(orderable, key))
    for place, kind in enumerate(_ORDERED):
        if isinstance(key, kind):
            return 2 * place + 1 + (getattr(key, "tzinfo", None) is not None), key
    if isinstance(key, frozenset):
        return _OTHER, ("frozenset", tuple(sorted(map(orderable, key))))
    name = f"{type(key).__module__}.{type(key).__qualname__}"
    if dataclasses.is_dataclass(key) and not isinstance(key, type):
        compared = (getattr(key, one.name) for one in dataclasses.fields(key) if one.compare)
        return _OTHER, (name, tuple(map(orderable, compared)))
    return _OTHER, (name, repr(key) if isinstance(key, enum.Enum) else str(key))


@dataclass(frozen=True, eq=False)
class Orderable(Columnar):
    """`orderable` of a key, which must be one that a group may have."""

    key: Function

    def __call__(self, record: Any) -> Any:
        key = self.key(record)
        key_hash(canonical(key))
        return orderable(key)

    def children(self) -> Sequence[Function]:
        return (self.key,)

    def passes_on(self, wanted: frozenset[str] | None) -> frozenset[str]:
        return frozenset()

    def on_columns(self, batch: Batch, evaluate: Evaluate) -> Batch | None:
        return _orderable_all(evaluate(self.key, batch))


def _orderable_all(keys: Batch) -> Batch | None:
    keys = compact(keys)
    if isinstance(keys, Tuples):
        parts = [found for part in keys.parts if (found := _orderable_all(part)) is not None]
        whole = len(parts) == len(keys.parts)
        return Tuples(Repeated(_TUPLE, len(keys)), Tuples(*parts)) if whole else None
    missing = keys.missing()
    some = keys if isinstance(keys, Values) else keys.slice(0, 1)
    if missing is not None and not isinstance(keys, Values):
        some = keys.take(np.array([missing.argmin()]))
    if not set(map(type, some.rows())) <= SCALARS:
        return None
    may_hold_nan = missing is not None and type(some.row(0)) in (float, type(None))
    if isinstance(keys, Values) or may_hold_nan:
        return Tuples.transposed(Values(list(map(orderable, keys.rows()))))
    kind = orderable(some.row(0))[0] if len(keys) else _NONE
    if missing is None:
        return Tuples(Repeated(kind, len(keys)), keys)
    return Tuples(Numbers(np.where(missing, _NONE, kind)), keys)

"""Times and durations from texts and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from workbench.batch import Batch, Values
from workbench.batch.arrow import ArrowValues, as_arrow, from_arrow, nulls, wrap
from workbench.batch.arrow.clocks import parsed_moments
from workbench.batch.layouts import Entries
from workbench.batch.sizes import magnitude
from workbench.expr import operations as ops
from workbench.expr import times
from workbench.expr.kernels.counts import SECOND, SPAN
from workbench.expr.kernels.numbers import uniform_array
from workbench.expr.kernels.operands import PARSERS
from workbench.expr.tree import Call

_SPAN_UNITS = [timedelta(**{name: 1}) // timedelta.resolution for name in times.SPAN_PARTS]


@dataclass(frozen=True)
class _Parser:
    """Equal for each batch, so that what it gave for a day is remembered."""

    operation: ops.Operation
    rest: tuple[Any, ...]

    def __call__(self, text: str) -> Any:
        return self.operation(text, *self.rest)


class _Forgiving(_Parser):
    def __call__(self, text: str) -> Any:
        try:
            return super().__call__(text)
        except ValueError:
            return None


def readable_times(call: Call, texts: Any, rest: tuple[Any, ...]) -> Entries | None:
    """The times of those texts that the parser reads."""
    if not (moments := parsed_moments(texts, _Forgiving(call.operation, rest))):
        return None
    unread = np.zeros(len(texts), np.bool_) if (gaps := moments.missing()) is None else gaps
    if call.lenient and (absent := nulls(texts)) is not None:
        unread = unread & ~absent
    return Entries(~unread, moments.keep(~unread) if unread.any() else moments)


def made(operation: ops.Operation, column: Batch, rest: tuple[Any, ...]) -> Batch | None:
    """Times from texts, or from seconds since 1970."""
    if operation in PARSERS and isinstance(column, ArrowValues) and column.array.type == "string":
        return parsed_moments(column.array, _Parser(operation, rest))
    seconds = uniform_array(column)
    is_naive = operation == datetime.utcfromtimestamp
    if seconds is None or not (
        is_naive or getattr(operation, "func", operation) == datetime.fromtimestamp
    ):
        return None
    ends = Values([operation(end.item(), *rest) for end in (seconds.min(), seconds.max())])
    kind = getattr(as_arrow(ends), "type", None)
    if not (is_naive or getattr(kind, "tz", None)):  # the machine's own zone
        return None
    fractions, whole = np.modf(seconds)  # Python rounds the fraction alone
    micros = whole.astype(np.int64) * SECOND + np.rint(fractions * SECOND).astype(np.int64)
    return from_arrow(wrap(micros, kind))


def spans(operands: Sequence[Batch]) -> Batch | None:
    micros = np.zeros(len(operands[0]), np.int64)
    for counts, unit in zip(map(uniform_array, operands), _SPAN_UNITS, strict=False):
        if counts is None or counts.dtype.kind != "i" or magnitude(counts) * unit >= 1 << 60:
            return None
        micros += counts * unit
    return from_arrow(wrap(micros, SPAN)) if len(operands) <= len(_SPAN_UNITS) else None

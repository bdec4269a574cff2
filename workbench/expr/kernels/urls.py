"""`urlsplit` and `urlparse`: a pattern takes usual addresses apart, and Python the others."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from urllib.parse import urlparse, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Values
from workbench.batch.arrow import ArrowValues, from_arrow, masked, unpack, view
from workbench.batch.lazy import Described
from workbench.expr.kernels.spreading import interleaved
from workbench.expr.tree import Call

_USUAL = (
    r"^(?:(?P<scheme>https?)://(?P<netloc>(?P<hostname>[a-z0-9.-]+)(?::[0-9]*)?))?"
    r"(?P<path>(?:/(?:[!-\"$-.0-:<->@-~][!-\"$-:<->@-~]*)?)?)"
    r"(?:\?(?P<query>[!-\"$-~]*))?(?:#(?P<fragment>[!-~]*))?\z"
)
"""Printable ASCII, with no `;` in a path and no `//` at its start."""


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    texts = operands[0]
    if call.operation not in (urlparse, urlsplit) or len(operands) != 1:
        return None
    if not isinstance(texts, ArrowValues) or texts.array.type != pa.string():
        return None
    found = pc.extract_regex(texts.array, _USUAL)
    is_usual = unpack(found.is_valid())
    others = list(map(call.operation, texts.take(np.flatnonzero(~is_usual)).rows()))
    parts = dict(zip(found.type.names, found.drop_null().flatten(), strict=True))
    parts["hostname"] = masked(parts["hostname"], view(pc.binary_length(parts["hostname"])) == 0)
    columns = {
        name: interleaved(is_usual, from_arrow(part), Values(list(map(attrgetter(name), others))))
        for name, part in parts.items()
    }
    return Described(texts, call.operation, columns)

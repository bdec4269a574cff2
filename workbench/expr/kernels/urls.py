"""`urlsplit` and `urlparse`: usual addresses are cut at their marks, and Python parses others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import urlparse, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.batch import Batch, Numbers, Tuples, Values
from workbench.batch.arrow import ArrowValues, as_arrow, from_arrow, unpack, wrap
from workbench.batch.arrow.buffers import string_array, string_parts
from workbench.batch.lazy import Described
from workbench.expr.kernels import truth
from workbench.expr.kernels.spreading import interleaved
from workbench.expr.tree import Call

_USUAL = (
    r"^(?:https?://[a-z0-9.-]+(?::[0-9]*)?)?(?:/(?:[!-\"$-.0-:<->@-~][!-\"$-:<->@-~]*)?)?"
    r"(?:\?[!-\"$-~]*)?(?:#[!-~]*)?\z"
)
"""Printable ASCII, with no login, no `;` in a path and no `//` at its start."""
_PARTS = ("scheme", "netloc", "hostname", "path", "query", "fragment")


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    parse, texts = call.operation, operands[0]
    if parse not in (urlparse, urlsplit) or len(operands) != 1:
        return None
    if not isinstance(texts, ArrowValues) or texts.array.type != pa.string():
        return None
    is_usual = unpack(pc.match_substring_regex(texts.array, _USUAL))
    for text in texts.keep(~is_usual).rows():
        parse(text)  # it must raise now, if ever
    sources = Tuples(texts, Numbers(is_usual))
    return Described(sources, lambda source: parse(source[0]), partial(_attribute, parse))


def _attribute(parse: Callable[[str], Any], sources: Batch, name: Any) -> Batch | None:
    if name not in _PARTS or not len(sources):
        return None
    texts, marks = Tuples.parts_of(sources, 2)
    is_usual = truth(marks)
    others = Values(list(map(attrgetter(name), map(parse, texts.keep(~is_usual).rows()))))
    usual = _part(as_arrow(texts.keep(is_usual)), name) if is_usual.any() else Values([])
    return interleaved(is_usual, usual, others)


def _part(array: Any, name: str) -> Batch:
    offsets, data = string_parts(array)
    codes, starts, ends = np.frombuffer(data, np.uint8, offsets[-1]), offsets[:-1], offsets[1:]

    def first(mark: str, after: Any, before: Any) -> Any:
        places = np.append(np.flatnonzero(codes == ord(mark)), len(codes))
        return np.minimum(places[np.searchsorted(places, after)], before)

    fragment = first("#", starts, ends)
    query = first("?", starts, fragment)
    if name in ("query", "fragment"):
        mark, stop = (query, fragment) if name == "query" else (fragment, ends)
        return _between(data, np.minimum(mark + 1, stop), stop)
    has_host = unpack(pc.starts_with(array, "h"))
    scheme = np.where(has_host, first(":", starts, ends), starts)
    host = scheme + 3 * has_host
    path = first("/", host, query)
    if name == "hostname":
        return _between(data, host, first(":", host, path), ~has_host)
    return _between(
        data, *{"scheme": (starts, scheme), "netloc": (host, path)}.get(name, (path, query))
    )


def _between(data: Any, starts: Any, stops: Any, missing: Any = None) -> Batch:
    """The texts at these rising places: every other one of an array that has the gaps too."""
    both = string_array(np.stack((starts, stops), 1).ravel().astype(np.int32), data)
    return from_arrow(both.take(wrap(np.arange(0, len(both), 2), pa.int64(), missing)))

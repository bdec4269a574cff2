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
from workbench.expr.kernels.spreading import interleaved
from workbench.expr.kernels.truths import truth
from workbench.expr.tree import Call

_USUAL = (
    r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*://[\w.-]*(?::[0-9]*)?(?:/[^\x00-\x1f#?;]*)?"
    r"|[\w.-]*(?:/(?:[^\x00-\x1f#?;/][^\x00-\x1f#?;]*)?)?)(?:[?#][^\x00-\x1f]*)?\z"
)
"""A scheme and an ASCII host with no login, or neither. No control character or `;` in a path."""
_PARTS = ("scheme", "netloc", "hostname", "port", "path", "query", "fragment")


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
    try:
        others = Values(list(map(attrgetter(name), map(parse, texts.keep(~is_usual).rows()))))
        usual = texts if is_usual.all() else texts.keep(is_usual)
        return interleaved(is_usual, _part(as_arrow(usual), name) if len(usual) else usual, others)
    except ValueError:  # a port that is out of range
        return None


def _part(array: Any, name: str) -> Batch:
    offsets, data = string_parts(array)
    codes, starts, ends = np.frombuffer(data, np.uint8, offsets[-1]), offsets[:-1], offsets[1:]

    def places(mark: str) -> Any:
        return np.append(np.flatnonzero(codes == ord(mark)), len(codes)).astype(np.int32)

    def first(marks: Any, after: Any, before: Any) -> Any:
        return (
            np.minimum(marks.take(np.searchsorted(marks, after)), before)
            if marks[1:].size
            else before
        )

    fragment = first(places("#"), starts, ends)
    query = first(places("?"), starts, fragment)
    if name in ("query", "fragment"):
        mark, stop = (query, fragment) if name == "query" else (fragment, ends)
        return from_arrow(_between(data, np.minimum(mark + 1, stop), stop))
    nearest = np.searchsorted(slashes := places("/"), starts)
    slash, third = (np.minimum(slashes.take(nearest + at, mode="clip"), query) for at in (0, 2))
    colon = slash - 1  # a usual address has one there only in `://`
    has_host = (starts < slash) & (slash < query)
    has_host[has_host] = codes.take(colon[has_host]) == ord(":")
    host, path = np.where(has_host, slash + 2, starts), np.where(has_host, third, starts)
    if name in ("netloc", "path"):
        return from_arrow(_between(data, *((host, path) if name == "netloc" else (path, query))))
    if name == "scheme":
        return from_arrow(pc.ascii_lower(_between(data, starts, np.where(has_host, colon, starts))))
    colon = first(places(":"), host, path)
    if name == "hostname":
        return from_arrow(pc.ascii_lower(_between(data, host, colon, host == colon)))
    ports = _between(data, np.minimum(colon + 1, path), path, colon + 1 >= path).cast(pa.uint16())
    return from_arrow(ports)


def _between(data: Any, starts: Any, stops: Any, missing: Any = None) -> Any:
    """The texts at these rising places: every other one of an array that has the gaps too."""
    both = string_array(np.stack((starts, stops), 1).ravel().astype(np.int32), data)
    return both.take(wrap(np.arange(0, len(both), 2), pa.int64(), missing))

"""The name, stem and suffix of POSIX paths. Python is asked about names with a dot at an end."""

from __future__ import annotations

import operator
import posixpath
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from workbench.batch import Batch, Repeated, Tuples, Values
from workbench.batch.arrow import ArrowValues
from workbench.batch.lazy import Described
from workbench.expr import kernels
from workbench.expr.kernels.spreading import interleaved
from workbench.expr.operations import FILE_PARTS, Method
from workbench.expr.tree import Call


def applied(call: Call, operands: Sequence[Batch]) -> Batch | None:
    paths = operands[0]
    if len(operands) != 1 or not isinstance(paths, ArrowValues) or paths.array.type != pa.string():
        return None
    if call.operation is posixpath.basename:
        return _last(paths, "/")[2]
    if call.operation is posixpath.splitext:
        return Described(paths, posixpath.splitext, _of_split)
    return Described(paths, PurePosixPath, _of_path) if call.operation is PurePosixPath else None


def _method(name: str, texts: Batch, argument: str) -> Batch:
    operands = [texts, Repeated(argument, len(texts))]
    return kernels.applied(Call((), Method(name), lenient=False), operands)


def _last(texts: Batch, mark: str) -> Sequence[Batch]:
    return Tuples.parts_of(_method("rpartition", texts, mark), 3)


def _of_split(paths: Batch, place: Any) -> Batch | None:
    return _part(paths, "suffix", lambda path: posixpath.splitext(path)[1]) if place == 1 else None


def _of_path(paths: Batch, part: Any) -> Batch | None:
    if part not in FILE_PARTS:
        return None
    return _part(paths, part, lambda path: getattr(PurePosixPath(path), part))


def _part(paths: Batch, part: str, definition: Callable[[str], str]) -> Batch:
    names = _last(paths, "/")[2]
    is_odd = ~kernels.truth(names)
    for end in ("startswith", "endswith"):
        is_odd |= kernels.truth(_method(end, names, "."))
    if len(found := names.keep(~is_odd)) and part != "name":
        stems, dots, endings = _last(found, ".")
        has_dot = kernels.truth(dots)
        if part == "stem":
            found = interleaved(has_dot, stems.keep(has_dot), found.keep(~has_dot))
        else:
            suffixes = kernels.applied(Call((), operator.add, lenient=False), [dots, endings])
            found = interleaved(has_dot, suffixes.keep(has_dot), dots.keep(~has_dot))
    return interleaved(is_odd, Values(list(map(definition, paths.keep(is_odd).rows()))), found)

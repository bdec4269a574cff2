"""Opening a `Running` that version 0.1 pickled.

Its sources and batches are read as plain bags of attributes, from which the public call that made
each is worked out, so today's readers need not resemble them. Nodes, functions, aggregators and
states are read as today's classes, wherever those now live.
"""

from __future__ import annotations

import functools
from typing import Any, Self

from workbench.agg import released_sketches
from workbench.api.running.packing import (
    Opening,
    Parts,
    Unopened,
    in_memory,
    name_looped_steps,
    recalled,
    reopened,
)
from workbench.plan.nodes import Node, Read, upstream

MOVED = {
    "flows": "api.map_reduce",
    "text": "expr.text",
    **{name: f"api.{name}" for name in ("composing", "grouped", "pipe", "running", "sources")},
    **{name: f"core.{name}" for name in ("errors", "keys", "missing")},
    **{f"plan.{name}": f"core.{name}" for name in ("calls", "ordering", "records")},
    **{
        f"plan.{name}": f"expr.{name}"
        for name in ("expression", "functions", "helpers", "reshaping", "syntax")
    },
}
"""Where modules under `workbench` have gone."""

BAGGED = ("workbench.io.", "workbench.batch.", "workbench.engine.bags")
"""The modules whose objects are read as bags."""

_BUNDLED = ("moby_dick", "flights", "airlines", "airports", "planes", "routes")


class Bag:
    """What was pickled of an object: `made_from`, as for a named tuple, and its attributes."""

    made_from: tuple[Any, ...]

    def __new__(cls, *made_from: Any) -> Self:
        bag = super().__new__(cls)
        bag.made_from = made_from
        return bag

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:  # a tuple has the slots too
            vars(self).update(part or {})


class FastDigest:
    """Stands for the t-digest of the library `fastdigest`."""

    from_bytes = staticmethod(released_sketches.t_digest)


@functools.cache
def bag_class(name: str) -> type[Bag]:
    return type(name, (Bag,), {})


def upgraded(state: dict[str, Any]) -> Parts:
    order = upstream(state["_end"])
    for node, call in zip(order, state["calls"], strict=True):
        vars(node)["call"] = recalled(*call)
    looped = [step for node in order for step in name_looped_steps(node)]
    for node in dict.fromkeys([*order, *looped]):
        if isinstance(node, Read) and isinstance(node.source, Bag):
            vars(node)["source"] = Unopened(vars(node)["fields"], _opening(node))
    for node in looped:  # a loop's functions hold these, so they are mended where they are
        _mend(node)
    return Parts(state["_end"], state["_source"], state["_states"], state["_batches"], {})


def _mend(node: Node) -> None:
    if isinstance(node, Read):
        vars(node).update(vars(reopened(node)))
    node.__post_init__()


def _opening(node: Read) -> Opening:
    old: Any = node.source
    kind = type(old).__name__
    if kind == "Records":
        return in_memory([_rows(chunk) for chunk in old.chunks], old.chunked)
    if kind == "BagSource":
        return "wb.from_bag", (old.bag,), {}
    if kind == "Fleet":
        return "wb.datasets.fleet", (old.n, old.skew, old.seed), {"robots": old.robots}
    if (name := node.call.label.partition("(")[0]) in _BUNDLED:
        return f"wb.datasets.{name}", (), {}  # its path is that of the old installation
    options: dict[str, Any] = {}
    if encoding := getattr(old, "encoding", None):
        options["encoding"] = encoding.made_from[0]
    if kind in ("CsvFiles", "ExcelFiles"):
        options |= vars(old.naming) | vars(old.typing)
        options["missing"] = sorted(old.typing.missing.texts) or None
        del options["made_from"]
    match kind:
        case "CsvFiles":
            reader, more = "csv", {"delimiter": old.delimiter, "quote": old.quote}
        case "ExcelFiles":
            reader, more = "excel", {"sheet": old.sheet}
        case "JsonFiles":
            reader, more = "json", {"lines": old.reader.by_line}
        case "TextFiles":
            reader, more = "text", {"unit": old.reader.unit, "origin": old.reader.with_origin}
        case _:
            reader, more = "parquet", {}
    return f"wb.read_{reader}", ([place.made_from[1] for place in old.places],), options | more


def _rows(batch: Any) -> list[Any]:
    rows: list[Any]
    match type(batch).__name__:
        case "Values":
            (rows,) = batch.made_from
        case "Numbers":
            rows = batch.array.tolist()
        case _:
            batches, length = batch.made_from
            columns = {name: _rows(column) for name, column in batches.items()}
            rows = [{name: columns[name][row] for name in columns} for row in range(length)]
    return rows

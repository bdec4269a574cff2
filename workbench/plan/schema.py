"""The types of each node's records, from today's sources."""

from __future__ import annotations

from functools import partial
from typing import Any

from workbench.core.records import HALVES
from workbench.expr import reshaping
from workbench.expr.functions import VALUE
from workbench.expr.inference import NOTHING, Path, Types, common, member, type_at
from workbench.expr.types import UNKNOWN, FieldType, Schema
from workbench.plan import nodes as n
from workbench.plan.aggregator import Fold
from workbench.plan.scan import Scan

_PASSING = (n.Filter, n.Sample, n.Sort, n.Limit, n.Repartition, n.Cache)
_PARSED = FieldType(
    object, "parse keeps a group as text if any match is not a plain number, as 09 is not", False
)
_RESULTS: dict[str, type] = {
    **dict.fromkeys(("count", "count_distinct", "approx_distinct"), int),
    **dict.fromkeys(("any", "all"), bool),
    **dict.fromkeys(("to_list", "top_k", "histogram"), list),
    "frequencies": dict,
    "to_set": set,
}
_PICKING = ("min", "max", "first", "last")
_AVERAGING = ("mean", "var", "std", "median")


class Schemas:
    """Answers for the input as it is now. It asks each source once."""

    def __init__(self) -> None:
        self._sources: dict[n.Node, Schema] = {}
        self._known: dict[tuple[n.Node, Path], FieldType] = {}

    def types(self, node: n.Node) -> Types:
        return partial(self._asked, node)

    def of(self, node: n.Node) -> Schema:
        return None if node.fields is None else {f: self._asked(node, (f,)) for f in node.fields}

    def _asked(self, node: n.Node, path: Path) -> FieldType:
        try:
            return self._at(node, path)
        except RecursionError:  # hundreds of steps that each make a new record
            return UNKNOWN

    def _at(self, node: n.Node, path: Path) -> FieldType:
        while isinstance(node, _PASSING):
            node = node.input
        if (node, path) not in self._known:
            self._known[node, path] = self._found(node, path)
        return self._known[node, path]

    def _found(self, node: n.Node, path: Path) -> FieldType:
        inputs = [partial(self._at, source) for source in node.inputs]
        match node:
            case n.Map(function=function):
                return type_at(function, inputs[0], path)
            case n.Join(how="semi" | "anti"):
                return inputs[0](path)
            case _ if not path:
                return UNKNOWN
            case n.Read():
                if node not in self._sources:
                    self._sources[node] = node.source.schema()
                return member((self._sources[node] or {}).get(path[0], UNKNOWN), path[1:])
            case n.Typed(names=names):
                return member(_PARSED, path[1:]) if path[0] in names else inputs[0](path)
            case n.Window(scans=scans) if path[0] in scans:
                return _scanned(*scans_of(node, inputs[0])[path[0]], path[1:])
            case n.Window():
                return inputs[0](path)
            case n.FlatMap(function=reshaping.Explode(field=field)) if path[0] != field.name:
                return inputs[0](path)
            case n.FlatMap(function=reshaping.Unpivot(keep=keep)):
                if any(field.name == path[0] for field in keep):
                    return inputs[0](path)
            case n.FlatMap(input=n.Aggregate(input=source)) if node.function == VALUE:
                return self._at(source, path) if node.gives else UNKNOWN  # each group's first
            case n.Union():
                return common(
                    types(path) if side.fields is None or path[0] in side.fields else NOTHING
                    for side, types in zip(node.inputs, inputs, strict=True)
                )
            case n.Aggregate(key=key, value=value) if (half := HALVES.get(path[0], path[0])) in (
                0,
                1,
            ):
                if half == 0:
                    return type_at(key, inputs[0], path[1:]) if key else UNKNOWN
                return _result(node.aggregator, partial(type_at, value, inputs[0]), path[1:])
            case n.Join(merge=None) if path[0] in (0, 1):
                return inputs[path[0]](path[1:])
            case n.Join(merge=n.Merge() as merge):
                return _merged(node, merge, inputs, path)
        return UNKNOWN


def _merged(node: n.Join, merge: n.Merge, inputs: list[Any], path: Path) -> FieldType:
    left, right = node.left.fields, node.right.fields
    if left is None or right is None:
        return UNKNOWN
    if path[0] in merge.shared and node.how in ("right", "outer"):
        return common(types(path) for types in inputs)
    for old, new in merge.right_names(left, right).items():
        if new == path[0]:
            return inputs[1]((old, *path[1:]))  # type: ignore[no-any-return]
    return inputs[0](path)  # type: ignore[no-any-return]


def scans_of(node: n.Window, records: Types) -> dict[str, tuple[Scan, Types]]:
    """Each window function by its field's name, with the types of its own input."""
    found = {}
    for (name, scan), value in zip(node.scans.items(), node.values, strict=True):
        types: Types = partial(type_at, value, records)
        found[name] = scan, types if scan.sort_keys == 0 else partial(inside, types, 0)
    return found


def _scanned(scan: Scan, values: Types, path: Path) -> FieldType:
    if scan.aggregator:
        return _result(scan.aggregator, values, path)
    return member(FieldType(int), path) if scan.input is Scan.input else values(path)


def parts_of(fold: Fold, values: Types) -> dict[str, tuple[Fold, Types]] | None:
    """For several aggregators by name: each, with the types of its own input."""
    parts = getattr(fold, "parts", None)
    if not isinstance(parts, dict) or fold.call:
        return None
    return {
        name: (part, partial(inside, values, index))
        for index, (name, part) in enumerate(parts.items())
    }


def inside(types: Types, index: int, path: Path) -> FieldType:
    return types((index, *path))


def _result(fold: Fold, values: Types, path: Path) -> FieldType:
    if (parts := parts_of(fold, values)) is not None:
        return _result(*parts[path[0]], path[1:]) if path and path[0] in parts else UNKNOWN
    name = fold.call.name if fold.call else type(fold).__name__
    if name in (*_PICKING, "FirstRecord"):
        return values(path)
    if name in ("min_by", "max_by"):
        return values((0, *path))
    if path or name not in (*_RESULTS, "sum", *_AVERAGING):
        return UNKNOWN
    if name in _RESULTS:
        return FieldType(_RESULTS[name])
    own = values(())
    kind = int if own.kind is bool else own.kind
    if name == "sum":
        return FieldType(kind, certain=own.certain) if kind is not str else UNKNOWN
    return FieldType(float, certain=own.certain) if kind in (int, float) else UNKNOWN

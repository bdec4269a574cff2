"""Which of a node's fields are those of its input, unchanged."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.expr import functions as f
from workbench.expr import tree
from workbench.expr.expression import tree_of
from workbench.plan import nodes as n

_PICKING = (n.Filter, n.Sample, n.Sort, n.Limit, n.Repartition, n.Cache)


def source_of(node: n.Node, name: str) -> tuple[n.Node, str] | None:
    """The earlier node, and the field there, from which a field has all its values."""
    match node:
        case n.Join(how="semi" | "anti"):
            return node.left, name
        case n.Join(merge=n.Merge()) if node.fields is not None:
            for side, names in enumerate(joined_fields(node)):
                if name in names and node.how in ("inner", ("left", "right")[side]):
                    return node.inputs[side], names[name]
        case n.Map(input=n.Aggregate() as groups) if name in (keys := group_keys(node)):
            return groups.input, keys[name]
        case n.Map(input=source, function=function):
            if name in (copied := copied_fields(function, source.fields or ())):
                return source, copied[name]
        case n.Unary() if isinstance(node, _PICKING):
            return node.input, name
    return None


def key_parts(key: f.Function) -> tuple[f.Function, ...]:
    return key.parts if isinstance(key, f.TupleOf) else (key,)


def field_of(function: f.Function) -> str | None:
    """The name of the field that is all that `function` reads and gives."""
    part = tree_of(function)
    if isinstance(part, f.Field):
        return part.name if not part.path and part.default is None else None
    return tree.field_read_by(part) if len(part.children()) == 2 else None


def copied_fields(function: f.Function, fields: Iterable[str]) -> dict[str, str]:
    """The fields of its result that are those of the record, each with its name there."""
    match function:
        case f.Record():
            return {name: name for name in fields}
        case f.Renamed():
            return function.names(list(fields))
        case f.Then(first=first, second=second):
            inner = copied_fields(first, fields)
            return {new: inner[old] for new, old in copied_fields(second, inner).items()}
        case f.DictOf(computed=computed, base=base):
            known = dict.fromkeys(fields)
            kept = copied_fields(base, known) if base else {}
            sources = kept | {name: field_of(part) for name, part in computed.items()}
            return {new: old for new, old in sources.items() if old is not None and old in known}
    return {}


def joined_fields(join: n.Join) -> list[dict[str, str]]:
    """The fields that a join takes from its left and its right, each with its name there."""
    left = {name: name for name in join.left.fields or ()}
    if join.merge is None or join.how in ("semi", "anti"):
        return [left, {}]
    names = join.merge.right_names(left, join.right.fields or ())
    return [left, {new: old for old, new in names.items()}]


def group_keys(node: n.Node) -> dict[str, str]:
    """For `group_by(...).aggregate(name=...)`: the key's fields, each with its name before."""
    match node:
        case n.Map(input=n.Aggregate(key=key) as groups, function=f.DictOf(computed=flat)):
            if key and node.call is groups.call and groups.input.fields is not None:
                parts = key_parts(key)
                folds = getattr(groups.aggregator, "parts", ())
                if len(flat) == len(parts) + len(folds):  # else the whole key is one field
                    names = zip(flat, map(field_of, parts), strict=False)
                    return {new: old for new, old in names if old is not None}
    return {}

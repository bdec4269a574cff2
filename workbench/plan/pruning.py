"""Which fields each node's records must have, so that readers can skip the rest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any, TypeAlias

import numpy as np

from workbench.expr import functions as f
from workbench.expr import operations as ops
from workbench.expr import tree
from workbench.expr.cleaning import Unnest
from workbench.expr.columnar import Columnar
from workbench.expr.expression import Expression, tree_of
from workbench.expr.helpers import Called
from workbench.expr.reshaping import Explode, Parse
from workbench.expr.syntax import numbers_in
from workbench.expr.tree import Call
from workbench.plan import nodes as n
from workbench.plan.nested_fields import with_parts

Needs: TypeAlias = frozenset[str] | None
"""Field names, or `None` for the whole record."""

_INTROSPECTION = {"locals", "vars", "eval", "exec", "_getframe", "currentframe", "breakpoint"}
_BLIND_MODULES = {
    *("base64", "bisect", "calendar", "collections", "datetime", "decimal", "fractions", "hashlib"),
    *("heapq", "html", "ipaddress", "json", "operator", "pathlib", "posixpath", "random", "string"),
    *("textwrap", "uuid", "workbench"),
}


def _union(needs: Iterable[Needs]) -> Needs:
    total: frozenset[str] = frozenset()
    for one in needs:
        if one is None:
            return None
        total |= one
    return total


def _sees_no_caller(function: Any, depth: int = 3) -> bool:
    """Whether a function is proved not to read its caller's variables, as `df.query` does."""
    function = getattr(function, "__func__", function)
    if function is None or ops.is_pure(function) or isinstance(function, np.ufunc):
        return True
    if isinstance(function, BuiltinFunctionType | MethodDescriptorType):
        return function.__name__ not in _INTROSPECTION
    if isinstance(function, type) and hasattr(function, "_fields"):
        return True
    if str(getattr(function, "__module__", "")).partition(".")[0] in _BLIND_MODULES:
        return True
    if not isinstance(function, FunctionType) or not depth:
        return False
    inner = tree.opaque_parts(tree_of(f.Python(function)))
    return all(_sees_no_caller(part.callee, depth - 1) for part in inner)


def _hides_nothing(own: f.Python) -> bool:
    return all(_sees_no_caller(part.callee) for part in tree.opaque_parts(tree_of(own)))


def _tree_reads(own: f.Function, wanted: Needs) -> Needs:
    lowered = tree_of(own)
    # A variable names one field only if nothing that the function calls can change it.
    keys = (p.operands[1] for p in f.walk(lowered) if tree.field_read_by(p) and type(p) is Call)
    if not tree.is_pure(lowered) and any(isinstance(key, tree.Variable) for key in keys):
        return None
    return (_statements_read if tree.is_transparent(lowered) else reads)(lowered, wanted)


def _statements_read(body: f.Function, wanted: Needs) -> Needs:
    """Where the tree shows every use of a variable, assigning the record to one reads nothing."""
    match body:
        case tree.After(operands=(*assignments, result)):
            given = (_statements_read(one, frozenset()) for one in assignments)
            return _union([*given, _statements_read(result, wanted)])
        case tree.If(operands=(test, *ways)):
            return _union([reads(test), *(_statements_read(way, wanted) for way in ways)])
        case tree.Try(operands=ways):
            return _union(_statements_read(way, wanted) for way in ways)
    return reads(body, wanted)


def reads(function: f.Function, wanted: Needs = None) -> Needs:
    """What `function` needs of a record, if `wanted` is needed of its result."""
    match function:
        case f.Record() | Called():
            return wanted
        case f.Constant() | tree.Item():
            return frozenset()
        case f.Field(name=name):
            return frozenset([name]) if isinstance(name, str) else None
        case f.Python():
            return _tree_reads(function, wanted) if _hides_nothing(function) else None
        case Expression(text=text, arguments=arguments):
            itself = frozenset([text, *numbers_in(text)] if function.may_be_name else [])
            whole = _tree_reads(function, wanted) if f.RECORD in arguments else frozenset()
            return _union([itself, whole, *(reads(one) for one in arguments if one != f.RECORD)])
        case Call(operands=operands) if (read := tree.field_read_by(function)) is not None:
            return _union([frozenset([read]), *map(reads, operands[1:])])
        case Call(operands=(f.Constant(value=str(name)), f.Record())) if (
            function.operation in ops.MEMBERSHIPS
            and not isinstance(function.operands[0], tree.Variable)
        ):
            return frozenset([name])
        case Columnar():
            return _union([function.passes_on(wanted), *map(reads, function.children())])
        case f.Then(first=first, second=second):
            return reads(first, reads(second, wanted))
        case f.TupleOf() | f.Present() | tree.Branch():
            return _union(map(reads, function.children()))
        case f.DictOf(computed=computed, base=base):
            rest = None if wanted is None else wanted - set(computed)
            return _union(
                [reads(base, rest) if base else frozenset(), *map(reads, computed.values())]
            )
        case Parse(field=f.Field() as field, pattern=pattern) if wanted is not None:
            return _union([wanted - set(pattern.groupindex), reads(field)])
        case f.Renamed(changes=changes) if wanted is not None:
            new = frozenset(name for name in changes.values() if isinstance(name, str))
            return _union([wanted, new, *map(reads, changes)])
    return None


def _picks(node: n.Node) -> bool:
    return isinstance(node, n.Aggregate) and getattr(node.aggregator, "picks_records", False)


def _needs_of_inputs(node: n.Node, wanted: Needs) -> Sequence[Needs]:
    match node:
        case n.MapPartitions() | n.Cache():
            return [None]
        case n.Map(function=f.Half(index=1)) | n.FlatMap(function=f.Half(index=1)) if _picks(
            node.input
        ):
            return [wanted]  # which is then what is needed of the picked records
        case n.Aggregate(key=f.Function() as key, value=value) if _picks(node):
            record, *order = value.parts if isinstance(value, f.TupleOf) else (value,)
            return [_union([wanted if record == f.RECORD else None, *map(reads, [key, *order])])]
        case n.Map(
            input=n.Join(lookup=True), function=f.DictOf(computed=added, base=f.Half(index=0))
        ) if wanted is not None:
            return [wanted - set(added)]  # which is then what is needed of the left records
        case n.Join(lookup=True, how="inner", merge=None):
            return [_union([wanted, reads(node.left_key)]), None]
        case n.Map(function=function):
            return [reads(function, wanted)]
        case n.Filter(function=function):
            return [_union([wanted, reads(function)])]
        case n.FlatMap(function=Explode(field=field)):
            return [_union([wanted, reads(field)])]
        case n.FlatMap(function=function):
            return [reads(function)]
        case n.Aggregate(key=key, value=value):
            return [_union([reads(value), reads(key) if key else frozenset()])]
        case n.Sort(keys=keys):
            return [_union([wanted, *map(reads, keys)])]
        case n.Window(key=key, values=values, scans=scans):
            return [_union([wanted and wanted.difference(scans), *map(reads, (key, *values))])]
        case n.Sample():
            return [wanted if node.input.ordered else None]
        case n.Join(how="semi" | "anti"):
            return [_union([wanted, reads(node.left_key)]), reads(node.right_key)]
        case n.Join(merge=n.Merge(suffix=suffix)) if wanted is not None:
            # A field takes the suffix only while the field it clashes with is there too.
            both = wanted | {name.removesuffix(suffix) for name in wanted}
            return [_union([both, reads(node.left_key)]), _union([both, reads(node.right_key)])]
        case n.Limit() | n.Repartition() | n.Union() | n.Typed():
            return [wanted] * len(node.inputs)
    return [None] * len(node.inputs)


def _traps_whole(node: n.Node, lists_trapped: bool) -> bool:
    """A clash of names sets a record aside whether or not a later step reads them."""
    if not isinstance(node, n.PerRecord) or not node.trap:
        return False
    return lists_trapped or isinstance(node.function, Unnest | f.Renamed)


def needed_fields(
    plan: Sequence[n.Node], ends: Mapping[n.Node, Needs], lists_trapped: bool = True
) -> dict[n.Node, Needs]:
    """What is needed of each node of `plan`, which lists inputs first."""
    needs = dict(ends)
    for node in reversed(plan):
        of_inputs = (
            [None] if _traps_whole(node, lists_trapped) else _needs_of_inputs(node, needs.get(node))
        )
        for source, wanted in zip(node.inputs, of_inputs, strict=True):
            needs[source] = _union([wanted, needs.get(source, frozenset())])
    return with_parts(plan, ends, needs)

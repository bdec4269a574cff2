"""Which fields each node's records must have, so that readers can skip the rest."""

from __future__ import annotations

import dis
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TypeAlias

from workbench.expr import functions as f
from workbench.expr.expression import Expression
from workbench.expr.helpers import Called
from workbench.expr.simplicity import is_simple
from workbench.plan import nodes as n

Needs: TypeAlias = frozenset[str] | None
"""Field names, or `None` for the whole record."""

_INTROSPECTION = {"locals", "vars", "eval", "exec", "_getframe", "currentframe", "breakpoint"}


def _union(needs: Iterable[Needs]) -> Needs:
    total: frozenset[str] = frozenset()
    for one in needs:
        if one is None:
            return None
        total |= one
    return total


@lru_cache(maxsize=1024)
def _subscripts(code: CodeType) -> list[dis.Instruction] | None:
    """What loads each name in `record[name]` or `record.get(name)`, if that is its only use."""
    if not code.co_argcount or _INTROSPECTION & set(code.co_names):
        return None
    record, names = code.co_varnames[0], []
    if record in code.co_cellvars:
        return None
    steps = [step for step in dis.get_instructions(code) if step.opname != "PRECALL"]
    for index, step in enumerate(steps):
        used = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "FAST" not in step.opname or record not in used:
            continue
        if "LOAD_FAST" not in step.opname or used.index(record) != len(used) - 1:
            return None
        after = steps[index + 1 : index + 5]
        if after[0].opname in ("LOAD_METHOD", "LOAD_ATTR") and after[0].argval == "get":
            name, *rest = after[1:]
            if rest and rest[0].opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                closes = rest[-1].opname == "CALL" and rest[-1].arg == 2
            else:
                closes = bool(rest) and rest[0].opname == "CALL" and rest[0].arg == 1
        else:
            name = after[0]
            closes = any(s.opname == "BINARY_SUBSCR" or s.argrepr == "[]" for s in after[1:2])
        if name.opname not in ("LOAD_CONST", "LOAD_DEREF", "LOAD_GLOBAL") or not closes:
            return None
        names.append(name)
    return names


def _python_reads(function: FunctionType) -> Needs:
    loads = _subscripts(function.__code__)
    if loads is None:
        return None
    # A variable names one field only if nothing that the function calls can change it.
    if any(load.opname != "LOAD_CONST" for load in loads) and not is_simple(function):
        return None
    names = [
        load.argval if load.opname == "LOAD_CONST" else f.outer_value(function, load.argval)
        for load in loads
    ]
    return frozenset(names) if all(type(name) is str for name in names) else None


def reads(function: f.Function, wanted: Needs = None) -> Needs:
    """What `function` needs of a record, if `wanted` is needed of its result."""
    match function:
        case f.Record() | Called():
            return wanted
        case f.Constant():
            return frozenset()
        case f.Field(name=name):
            return frozenset([name]) if isinstance(name, str) else None
        case f.Python(function=FunctionType() as own):
            return _python_reads(own)
        case Expression(text=text, arguments=arguments):
            itself = frozenset([text] if function.may_be_name else [])
            return _union([itself, *map(reads, arguments)])
        case f.Then(first=first, second=second):
            return reads(first, reads(second, wanted))
        case f.TupleOf() | f.Present():
            return _union(map(reads, function.children()))
        case f.DictOf(computed=computed, base=base):
            rest = None if wanted is None else wanted - set(computed)
            return _union(
                [reads(base, rest) if base else frozenset(), *map(reads, computed.values())]
            )
        case f.Renamed(changes=changes) if wanted is not None:
            new = frozenset(name for name in changes.values() if isinstance(name, str))
            return _union([wanted, new, *map(reads, changes)])
    return None


def _needs_of_inputs(node: n.Node, wanted: Needs) -> Sequence[Needs]:
    match node:
        case n.PerRecord(trap=True) | n.MapPartitions() | n.Cache() | n.Typed():
            return [None]
        case n.Map(function=function):
            return [reads(function, wanted)]
        case n.Filter(function=function):
            return [_union([wanted, reads(function)])]
        case n.FlatMap(function=function):
            return [reads(function)]
        case n.Aggregate(key=key, value=value):
            return [_union([reads(value), reads(key) if key else frozenset()])]
        case n.Sort(keys=keys):
            return [_union([wanted, *map(reads, keys)])]
        case n.Sample():
            return [wanted if node.input.ordered else None]
        case n.Join(how="semi" | "anti"):
            return [_union([wanted, reads(node.left_key)]), reads(node.right_key)]
        case n.Join(merge=n.Merge(suffix=suffix)) if wanted is not None:
            # A field takes the suffix only while the field it clashes with is there too.
            both = wanted | {name.removesuffix(suffix) for name in wanted}
            return [_union([both, reads(node.left_key)]), _union([both, reads(node.right_key)])]
        case n.Limit() | n.Repartition() | n.Union():
            return [wanted] * len(node.inputs)
    return [None] * len(node.inputs)


def needed_fields(plan: Sequence[n.Node], ends: Mapping[n.Node, Needs]) -> dict[n.Node, Needs]:
    """What is needed of each node of `plan`, which lists inputs first."""
    needs = dict(ends)
    for node in reversed(plan):
        for source, wanted in zip(
            node.inputs, _needs_of_inputs(node, needs.get(node)), strict=True
        ):
            needs[source] = _union([wanted, needs.get(source, frozenset())])
    return needs

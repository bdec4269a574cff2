"""Refusing a plan that cannot be meant: when it is built, as a run starts, and after the run."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias

from workbench.batch import Values
from workbench.core.calls import Call, user_frame
from workbench.core.counters import Reading
from workbench.core.errors import Fix, KindError, UsageError, WorkbenchError, corrected
from workbench.expr import checks, kinds, tree
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Constant, Function, Python, Then, TupleOf, walk
from workbench.expr.inference import Types, type_at
from workbench.expr.printing import text_of
from workbench.expr.tree import is_condition, is_pure
from workbench.plan import nodes as n
from workbench.plan.aggregator import Fold
from workbench.plan.listings import one_look
from workbench.plan.pruning import reads
from workbench.plan.schema import Schemas, inside, parts_of, scans_of

_NEEDING = {
    **dict.fromkeys(("sum", "mean", "var", "std", "correlation"), "added up"),
    **dict.fromkeys(("min", "max", "median", "quantile", "approx_quantile"), "ordered"),
    **dict.fromkeys(("histogram", "min_by", "max_by", "top_k"), "ordered"),
}


_WRITTEN = (Expression, Python, tree.Call, tree.And, tree.Or)
"""What the user wrote, whole or as the part of a condition that the optimiser moved."""


def check_step(end: n.Node) -> None:
    """Check the nodes of the step that is being built. Only a refusal needs today's files."""
    with suppress(WorkbenchError), one_look(afresh=False):
        return _check_own_nodes(end)
    _check_own_nodes(end)


def _check_own_nodes(end: n.Node) -> None:
    schemas = Schemas()
    for node in n.upstream(end, stop=lambda node: node.call is not end.call):
        if node.call is end.call:
            _check(node, schemas)


def check_plan(ends: Iterable[n.Node]) -> None:
    """Check every step with today's types."""
    schemas = Schemas()
    for node in n.upstream(*ends):
        check_node(node, schemas)


def check_node(node: n.Node, schemas: Schemas) -> None:
    with _blaming(node.call):
        _check(node, schemas)


def kinds_met(function: Function, records: list[Any]) -> Iterator[kinds.Met]:
    """For the oracle: what the comparisons in a step's function meet among all of its records."""
    if isinstance(function, Expression | Python):
        yield from kinds.Watch(function).see(Values(records), lambda _: None)
        return
    for child in function.children():
        yield from kinds_met(child, records)
    if isinstance(function, Then) and any(map(_compares, walk(function.second))):
        results = kinds.values_of(function.first, Values(records))
        yield from kinds_met(function.second, results.rows())


def _compares(function: Function) -> bool:
    return isinstance(function, Expression | Python) and bool(kinds.Watch(function).open)


Tallies: TypeAlias = Mapping[n.Node, Counter[Any]]
Seen: TypeAlias = defaultdict[tuple[object, int], set[str]]


def check_run(
    ends: Collection[n.Node],
    tallies: Tallies,
    whole: bool,
    probe: Callable[[n.Node], Tallies] = lambda _: {},
) -> None:
    """Check what a run met. `probe` runs another plan to its end, and gives its tallies."""
    readings: dict[str, object] = {}
    for topic in (topic for counts in tallies.values() for topic in counts):
        if isinstance(topic, Reading) and readings.setdefault(*topic) != topic.way:
            raise UsageError(topic.refusal)
    schemas, met = Schemas(), _met(tallies)
    for node in n.upstream(*ends):
        seen = met[node.call]
        if any(not kinds.can_meet(seen[text, 0], seen[text, 1]) for text, _ in list(seen)):
            with _blaming(node.call):
                _check_clash(node, schemas, seen, whole, probe)
        _warn_of_strays(node, schemas)


def _met(tallies: Tallies) -> defaultdict[Call, Seen]:
    """By step, since the optimiser may have made several nodes of one."""
    met = defaultdict[Call, Seen](lambda: defaultdict(set))
    for node, counts in tallies.items():
        for topic in counts:
            if isinstance(topic, kinds.Met):
                met[node.call][topic.comparison, topic.side].add(topic.kind)
    return met


def _check_clash(
    node: n.Node, schemas: Schemas, seen: Seen, whole: bool, probe: Callable[[n.Node], Tallies]
) -> None:
    """Refuse a step whose comparison met no comparable values, unless its field mixes kinds."""
    if isinstance(node, n.Join):
        if whole:
            _check_keys(node, schemas, seen)
        return
    written = list(_functions(node, schemas))
    for source, functions in n.functions_of(node):
        # The other kinds may be in records that a filter took, or that a limit left unread.
        makers = n.unfiltered(source)
        if (makers != [source] or not whole) and all(is_pure(tree_of(f)) for f, _ in written):
            for maker in makers:
                again = n.Map(maker, TupleOf(functions), trap=True, call=node.call)
                for side, found in _met(probe(again))[node.call].items():
                    seen[side] |= found
        elif not whole:
            return
    for function, types in written:
        checks.check_met(function, types, seen)


@contextmanager
def _blaming(call: Call) -> Iterator[None]:
    try:
        yield
    except WorkbenchError as error:
        if error.step is None and call:
            error.step, error.position = call.label, call.position
            error.args = (f"{call.label}: {error}",)
        raise


def _functions(node: n.Node, schemas: Schemas) -> Iterator[tuple[Function, Types]]:
    """Each function that the user wrote for a node, with the types that it is given."""

    def within(function: Function, types: Types) -> Iterator[tuple[Function, Types]]:
        if isinstance(function, _WRITTEN) or not function.children():
            yield function, types
            return
        for child in function.children():
            yield from within(child, types)
        if isinstance(function, Then):
            yield from within(function.second, partial(type_at, function.first, types))

    for source, functions in n.functions_of(node) if not isinstance(node, n.MapPartitions) else ():
        for function in functions:
            yield from within(function, schemas.types(source))


def _check(node: n.Node, schemas: Schemas) -> None:
    for function, types in _functions(node, schemas):
        checks.check(function, types)
    match node:
        case n.Filter(function=Expression() as test) if isinstance(tree_of(test), TupleOf):
            parts = tree_of(test).children()
            way = " and ".join(map(text_of, parts))
            way = f"Write {way}" if all(map(is_condition, parts)) else "For several values, use in."
            raise KindError(f"a comma makes a tuple, which is always true. {way}")
        case n.Filter(function=Expression(text=text, captured=captured) as test) if not captured:
            if isinstance(only := tree_of(test), Constant) and isinstance(only.value, str):
                raise corrected("text in quotes tests nothing", text, only.value)
        case n.Sort(keys=keys):
            for key in keys:
                _check_ordered(key, partial(type_at, key, schemas.types(node.input)), "ordered")
        case n.Aggregate(value=value):
            _check_fold(node.aggregator, partial(type_at, value, schemas.types(node.input)))
        case n.Window():
            for scan, values in scans_of(node, schemas.types(node.input)).values():
                if scan.aggregator:
                    _check_fold(scan.aggregator, values)
        case n.Join(lookup=False):
            _check_keys(node, schemas, None)


def _check_ordered(function: Function, types: Types, action: str) -> None:
    tree = tree_of(function)
    for index, part in enumerate(tree.parts if isinstance(tree, TupleOf) else ()):
        _check_ordered(part, partial(inside, types, index), action)
    if types(()).stray:
        checks.refuse_stray(text_of(tree), types(()), action)


def _check_fold(fold: Fold, values: Types) -> None:
    for part, types in (parts_of(fold, values) or {}).values():
        _check_fold(part, types)
    if not fold.call and isinstance(keys := getattr(fold, "keys", None), tuple) and keys:
        _check_ordered(TupleOf(keys), partial(inside, values, 1), "ordered")
        if isinstance(inner := getattr(fold, "inner", None), Fold):
            _check_fold(inner, partial(inside, values, 0))
    if fold.call and (action := _NEEDING.get(fold.call.name)):
        if fold.call.name in ("min_by", "max_by", "top_k") and isinstance(fold.input, TupleOf):
            _check_ordered(fold.input.parts[1], partial(inside, values, 1), action)
        else:
            _check_ordered(fold.input, values, action)
    elif reducer := getattr(fold, "reducer", None):
        checks.check(reducer.tree, lambda path: values(path[1:]))


def _check_keys(
    node: n.Join, schemas: Schemas, met: Mapping[tuple[object, int], set[str]] | None
) -> None:
    keys = [
        key.parts if isinstance(key, TupleOf) else (key,) for key in (node.left_key, node.right_key)
    ]
    names = [list(map(text_of, parts)) for parts in keys]
    for place, pair in enumerate(zip(*keys, strict=False)):
        own = [
            type_at(key, schemas.types(side)) for key, side in zip(pair, node.inputs, strict=True)
        ]
        found = [met[place, side] if met else checks.known_kinds(own[side]) for side in (0, 1)]
        if kinds.can_meet(*found):
            continue
        left, right = (checks.described(names[s][place], found[s], own[s]) for s in (0, 1))
        problem = f"the keys are never equal: on the left, {left}; on the right, {right}."
        for side in (1, 0) if node.merge else ():
            if way := checks.converted(names[side][place], found[side], found[1 - side]):
                names[side][place] = way
                on, right_on = (parts[0] if len(parts) == 1 else parts for parts in names)
                error = KindError(f"{problem} Write on={on!r}, right_on={right_on!r}")
                error.fixes = (Fix(f"Match {way}", options={"on": on, "right_on": right_on}),)
                raise error
        raise KindError(f"{problem} Convert one of them first.")


def _warn_of_strays(node: n.Node, schemas: Schemas) -> None:
    for source, functions in n.functions_of(node):
        parts = (
            part for one in functions for part in walk(one) if isinstance(part, Expression | Python)
        )
        for function in parts:
            if source.fields is None or is_pure(tree_of(function)) or not _reads_files(source):
                continue
            for name in source.fields if (names := reads(function)) is None else names:
                if stray := schemas.types(source)((name,)).stray:
                    warnings.warn(
                        f"{node.call.label} gets {name} as text, because of cells such as "
                        f"{stray.cell!r} ({stray.location}). Pass the reader missing= or types=.",
                        stacklevel=user_frame()[1],
                    )


def _reads_files(node: n.Node) -> bool:
    return any(isinstance(one, n.Read) and one.source.paths() for one in n.upstream(node))

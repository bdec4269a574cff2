"""Aggregators run by their definition, whole or in pieces, and how their results differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from workbench.agg.base import Builtin
from workbench.agg.structural import Head, InOrder, MapGroups, Together
from workbench.diagnose.compare import rounding
from workbench.diagnose.compare.findings import Raised, outcome
from workbench.diagnose.compare.isolation import copies
from workbench.diagnose.compare.sameness import Grade, grade
from workbench.expr.functions import RECORD, TupleOf
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import Aggregate, Node, Window


def state_of(fold: Fold, values: list[Any]) -> Any:
    """The aggregator's state after adding copies of `values` in order."""
    return reduce(fold.add, copies(values), fold.zero())


def whole(fold: Fold, values: list[Any]) -> Any:
    """The result on one machine."""
    return fold.present(state_of(fold, values))


def in_pieces(fold: Fold, pieces: list[list[Any]]) -> Any:
    """The result when each piece is combined on a machine of its own."""
    return fold.present(reduce(fold.merge, [fold.fold(copies(piece)) for piece in pieces]))


def strands(fold: Fold) -> Iterator[tuple[Fold, Callable[[Any], Any]]]:
    """The single aggregators in `fold`, each with a function that picks out its own input."""
    if not isinstance(fold, Together):
        yield fold, RECORD
        return
    for position, part in enumerate(fold.parts.values()):
        for strand, pick in strands(part):
            yield strand, partial(_picked, pick, position)


def as_aggregate(node: Node) -> Node:
    """For a window with aggregators, the step that folds each key's values with them."""
    if not isinstance(node, Window):
        return node
    folds, values = {}, []
    for (name, scan), value in zip(node.scans.items(), node.values, strict=True):
        if scan.aggregator:
            folds[name] = scan.aggregator
            values.append(value if scan.sort_keys == 0 else value.children()[0])
    if not folds:
        return node
    return Aggregate(node.input, node.key, TupleOf(tuple(values)), Together(folds), call=node.call)


def _picked(pick: Callable[[Any], Any], position: int, value: Any) -> Any:
    return pick(value[position])


def is_users(fold: Fold) -> bool:
    """Whether `fold` runs functions of the user's, besides the one that gives its values."""
    if isinstance(fold, InOrder):
        return any(is_users(strand) for strand, _ in strands(fold.inner))
    if isinstance(fold, MapGroups):
        return fold.function != RECORD
    return not isinstance(fold, Builtin)


def minds_order(fold: Fold) -> bool:
    """Whether the order of the values may matter by more than breaking ties."""
    if isinstance(fold, InOrder | Head) and fold.keys:
        return False
    return not getattr(fold, "commutative", False)


def gap(fold: Fold, values: list[Any], mine: Any, theirs: Any, *, ties: bool = False) -> Grade:
    """How far the result `theirs` is from `mine`, for `values`.

    With `ties`, both are known to be right, each for its own order of the values.
    """
    found = grade(mine, theirs)
    if found < Grade.DIFFERENT or isinstance(mine, Raised) or isinstance(theirs, Raised):
        return found
    if isinstance(fold, Together):
        return max(
            gap(part, [value[position] for value in values], mine[name], theirs[name], ties=ties)
            for position, (name, part) in enumerate(fold.parts.items())
        )
    within_bound = outcome(fold.agrees, theirs, values)
    if within_bound is not None and not isinstance(within_bound, Raised):
        return Grade.APPROXIMATE if within_bound else Grade.DIFFERENT
    if ties and not minds_order(fold):
        return Grade.IDENTICAL
    if rounding.explains(mine, theirs, partial(whole, fold), values):
        return Grade.ROUNDING
    return Grade.DIFFERENT

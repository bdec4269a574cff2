"""The checks of one reducer or aggregator on given samples, outside any chain."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

from workbench.agg.structural import Reduce
from workbench.core.errors import UsageError, brief
from workbench.diagnose.compare import causes, findings, laws, purity
from workbench.diagnose.compare.findings import Finding
from workbench.diagnose.compare.folds import whole
from workbench.diagnose.compare.isolation import copy_of, fresh
from workbench.diagnose.compare.laws import Item, values_of
from workbench.diagnose.compare.purity import Subject
from workbench.diagnose.compare.shrinking import spread
from workbench.expr.expression import Reducer
from workbench.plan.aggregator import Fold


class Checked(NamedTuple):
    faults: list[Finding]
    """Every law that is broken, the gravest first."""
    swapped: Finding | None = None
    """Values whose order matters."""
    changed: Finding | None = None
    """A value that the reducer changes."""


def takes_one_argument(function: Any) -> bool:
    def accepts(count: int) -> bool:
        try:
            inspect.signature(function).bind(*range(count))
        except (TypeError, ValueError):
            return False
        return True

    return accepts(1) and not accepts(2)


def check_function(function: Callable[[Any], Any], samples: list[Any]) -> Checked:
    subject = Subject(function)
    found = (check(subject, samples) for check in (purity.unrepeatable, purity.mutation))
    return Checked(list(filter(None, found)))


def as_fold(given: Any, zero: Callable[[], Any] | None) -> Fold:
    if isinstance(given, type) and issubclass(given, Fold):
        raise UsageError(f"Pass an aggregator, such as {given.__name__}(), not its class.")
    if zero is not None and (isinstance(given, Fold) or not callable(zero)):
        raise UsageError(
            "zero goes with a function of two values, and is a function that makes a fresh zero, "
            f"such as list or lambda: 0, not {brief(zero)}."
        )
    return given if isinstance(given, Fold) else Reduce(Reducer(given), zero)


def check_fold(fold: Fold, samples: list[Any]) -> Checked:
    items: list[Item] = []
    try:
        used = fresh(fold)
        items = [Item(sample, used.input(copy_of(sample))) for sample in samples]
        whole(used, values_of(items))
    except Exception as error:
        if refused := laws.own_result_refused(fresh(fold), items):
            return Checked([refused])
        raise UsageError(f"It fails on the samples: {type(error).__name__}: {error}") from error
    if impure := causes.fold_impurity(purity.unrepeatable, fold, items):
        return Checked([impure])
    by_split = next(filter(None, map(partial(laws.split_fault, used), _arrangements(items))), None)
    zero = laws.zero_fault(used, items)
    faults = [by_split] if by_split else []
    if zero and not (by_split and by_split.cause in (zero.cause, findings.CHANGES_TYPE)):
        faults.append(zero)
    changed = causes.fold_impurity(purity.mutation, fold, items)
    return Checked(faults, laws.order_fault(used, items), changed)


def _arrangements(items: list[Item]) -> Iterator[list[Item]]:
    yield items
    yield from map(list, permutations(spread(items, 6), 3))

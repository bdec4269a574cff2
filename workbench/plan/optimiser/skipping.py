"""Telling a source of the filters after it, so that it can skip row groups and folders."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from workbench.core.missing import is_missing
from workbench.expr import operations as ops
from workbench.expr import tree
from workbench.expr.functions import Constant, Function
from workbench.expr.printing import text_of
from workbench.expr.semantics import adapted
from workbench.plan import nodes as n
from workbench.plan.optimiser.lineage import field_of
from workbench.plan.optimiser.moves import Move, Optimised
from workbench.plan.optimiser.passages import MOST_STEPS, Passages
from workbench.plan.optimiser.pushdown import joined, leading_tests
from workbench.plan.source import Condition
from workbench.plan.transform import transform

_TESTS: dict[Any, Any] = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
_MIRRORED = str.maketrans("<>", "><")


def skip_in_reader(node: n.Filter, known: Passages, plan: Optimised) -> n.Node:
    """The same filter, over a source that may skip the parts in which no record would pass."""
    earlier: list[n.Filter] = []
    read = node.input
    while isinstance(read, n.Filter) and len(earlier) < MOST_STEPS:
        if not known.can_pass(read):
            return node
        earlier, read = [*earlier, read], read.input
    if not isinstance(read, n.Read) or read.trap or known.is_fixed(read):
        return node
    found = dict(_conditions(leading_tests(node), read, known))
    if not found or (source := read.source.where(list(found.values()))) is read.source:
        return node
    text = text_of(joined(tree.And, list(found)))
    plan.moves.append(
        Move(node.call, f"{read.call.label} skips any part where {text} cannot hold.")
    )
    return transform(node, swaps={read: replace(read, source=source)})


def _conditions(
    tests: Sequence[Function], read: n.Read, known: Passages
) -> Iterator[tuple[Function, Condition]]:
    for test in tests:
        may_fail = known.safety.can_fail(test, read)
        # A source skips only by comparisons that work, but cannot tell whether None would raise.
        if isinstance(test, tree.Call) and (test.lenient or not may_fail):
            yield from ((test, condition) for condition in _as_condition(test, read, known))
        if may_fail:
            return


def _as_condition(test: tree.Call, read: n.Read, known: Passages) -> Iterator[Condition]:
    operation, listed = test.operation, test.operation is ops.is_in
    if operation not in (*_TESTS, operator.eq, ops.is_in):
        return
    for place in (1,) if listed else (1, 0):
        literal, other = test.operands[place], test.operands[1 - place]
        if not isinstance(literal, Constant) or (name := field_of(other)) is None:
            continue
        value = adapted(literal, known.safety.kind(other, read)) if test.lenient else literal.value
        if listed and type(value) not in (tuple, list, set, frozenset):
            continue
        values = tuple(value) if listed else (value,)
        if all(type(one) in ops.SCALARS and not is_missing(one) for one in values):
            sign = _TESTS.get(operation, "in")
            sign = sign if place else sign.translate(_MIRRORED)
            yield Condition(name, sign, values if sign == "in" else value)

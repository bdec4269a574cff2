"""Following two executions of a chain, step by step, to the first difference that lasts.

Where they part harmlessly (rounding, a sketch within its bound, ties), one machine carries on from
the other's records, so that whatever follows from that is no difference either. A difference that
a later step undoes, as when counts by partition are added up, is forgotten.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from workbench import single
from workbench.core.keys import canonical
from workbench.diagnose.compare import steps
from workbench.diagnose.compare.findings import Raised, outcome
from workbench.diagnose.compare.folds import gap
from workbench.diagnose.compare.isolation import alone, copies, fresh
from workbench.diagnose.compare.laws import Item, values_of
from workbench.diagnose.compare.sameness import (
    Difference,
    Grade,
    as_multisets,
    as_sequences,
    grade,
)
from workbench.expr.functions import Constant
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.settling import fitted

Execution: TypeAlias = Mapping[Node, list[Any]]
"""The records that each node gave."""


class Account(NamedTuple):
    """Where and how badly two executions of a chain differ."""

    grade: Grade
    node: Node | None = None
    """The first step that differs."""
    inputs: tuple[list[Any], ...] = ()
    output: list[Any] | None = None
    """What that step gave in the other execution."""


def of_answers(end: Node, left: list[Any], right: list[Any]) -> Difference:
    """How two answers differ: as multisets, and in order after a sort."""
    found = as_multisets(left, right)
    if found.grade < Grade.DIFFERENT and steps.since_sort(end):
        return as_sequences(left, right)
    return found


def applied(node: Node, inputs: tuple[list[Any], ...]) -> list[Any]:
    """One step run by the oracle on `inputs`, which it does not change."""
    if steps.runs_users_code(node):
        node, inputs = alone(node), tuple(map(copies, inputs))
    return single.Machine().prefix(node, *inputs)


def grouped(node: nodes.Aggregate, records: list[Any]) -> dict[Any, list[Item]]:
    """Each key's records with their values. Records on which the step fails are skipped."""
    key, value = (
        outcome(fitted, node, function, records, False)
        for function in fresh((node.key or Constant(None), node.value))
    )
    groups: dict[Any, list[Item]] = {}

    def add(record: Any, given: Any) -> None:
        item = Item(record, value(given))
        groups.setdefault(canonical(key(given)), []).append(item)

    own = copies(records) if any(steps.users_functions(node)) else records
    for record, given in zip(records, own, strict=True):
        if not isinstance(key, Raised) and not isinstance(value, Raised):
            outcome(add, record, given)
    return groups


def _by_key(
    node: nodes.Aggregate,
    records: list[Any],
    mine: list[Any],
    theirs: list[Any],
    ties: bool = False,
) -> Grade:
    """The worst difference between two results of an aggregate, compared key by key."""
    results = _pairs_by_key(theirs)
    if len(results) != len(theirs) or len(mine) != len(theirs):
        return Grade.DIFFERENT
    worst, groups, fold = Grade.IDENTICAL, None, fresh(node.aggregator)
    for key, result in mine:
        pair = results.get(canonical(key))
        if pair is None or (grade(key, pair[0]) and not ties):
            return Grade.DIFFERENT
        found = grade(result, pair[1])
        if found is Grade.DIFFERENT:
            groups = grouped(node, records) if groups is None else groups
            values = values_of(groups.get(canonical(key), []))
            found = gap(fold, values, result, pair[1], ties=ties)
        if (worst := max(worst, found)) is Grade.DIFFERENT:
            break
    return worst


def _pairs_by_key(pairs: list[Any]) -> dict[Any, Any]:
    return {canonical(pair[0]): pair for pair in pairs}


class _Walk:
    def __init__(self, baseline: Execution, other: Execution) -> None:
        self.baseline, self.other = baseline, other
        self.mine: dict[Node, list[Any]] = {}
        self.blame: dict[Node, Account | None] = {}
        self.tolerated = Account(Grade.IDENTICAL)

    def visit(self, node: Node) -> None:
        unchanged = all(self.mine[source] is self.baseline[source] for source in node.inputs)
        inputs = tuple(self.mine[source] for source in node.inputs)
        self.mine[node] = self.baseline[node] if unchanged else applied(node, inputs)
        blames = filter(None, (self.blame[source] for source in node.inputs))
        inherited = max(blames, key=lambda account: account.grade, default=None)
        self.blame[node] = self._judge(node, inherited) if node in self.other else inherited

    def _inputs(self, node: Node) -> tuple[list[Any], ...]:
        return tuple(self.other.get(source, self.mine[source]) for source in node.inputs)

    def _tolerate(self, node: Node, found: Grade) -> None:
        """Accept a harmless difference, and use the other execution's records from here on."""
        theirs = self.other[node]
        if isinstance(node, nodes.Aggregate):
            pairs = _pairs_by_key(theirs)
            theirs = [pairs[canonical(key)] for key, _ in self.mine[node]]
        self.mine[node] = theirs
        if found > self.tolerated.grade:
            self.tolerated = Account(found, node)

    def _judge(self, node: Node, inherited: Account | None) -> Account | None:
        mine, theirs, inputs = self.mine[node], self.other[node], self._inputs(node)
        in_order = node.ordered or bool(steps.since_sort(node))
        if isinstance(node, nodes.Aggregate):
            found = _by_key(node, inputs[0], mine, theirs)
        else:
            found = (as_sequences if in_order else as_multisets)(mine, theirs).grade
        if found < Grade.DIFFERENT:
            if found:
                self._tolerate(node, found)
            return None

        reordered = as_multisets(mine, theirs).grade is Grade.IDENTICAL
        # Partial aggregates differ by partition, so compare only after the merge.
        excusable = isinstance(node, nodes.Aggregate | nodes.Sort) and (
            inherited is not None and isinstance(inherited.node, nodes.MapPartitions)
        )
        if inherited and inherited.grade is Grade.DIFFERENT and not excusable:
            return inherited
        own = self._on_same_input(node, inputs, in_order)
        if own is Grade.DIFFERENT:
            # Order within a step's own output differs where a function loops over a set.
            by_order = reordered and not isinstance(node, nodes.MapPartitions | nodes.Sort)
            return Account(Grade.ORDER if by_order else Grade.DIFFERENT, node, inputs, theirs)
        same_records = inherited is None or all(
            not as_multisets(self.mine[source], records).grade
            for source, records in zip(node.inputs, inputs, strict=True)
        )
        if same_records and (ties := self._as_ties(node, inputs)) < Grade.DIFFERENT:
            self._tolerate(node, max(own, ties))
            return None
        return inherited or Account(Grade.ORDER, node, inputs, theirs)

    def _on_same_input(self, node: Node, inputs: tuple[list[Any], ...], in_order: bool) -> Grade:
        """How the other's records differ from one machine's, given the other's input."""
        same = all(given is self.mine[s] for s, given in zip(node.inputs, inputs, strict=True))
        local, theirs = self.mine[node] if same else applied(node, inputs), self.other[node]
        if isinstance(node, nodes.Aggregate):
            return _by_key(node, inputs[0], local, theirs)
        return (as_sequences if in_order else as_multisets)(local, theirs).grade

    def _as_ties(self, node: Node, inputs: tuple[list[Any], ...]) -> Grade:
        """The difference that remains if the order of tied records is ignored."""
        if isinstance(node, nodes.Aggregate):
            return _by_key(node, inputs[0], self.mine[node], self.other[node], ties=True)
        return Grade.IDENTICAL if isinstance(node, nodes.Sort | nodes.Sample) else Grade.DIFFERENT


def account_for(end: Node, baseline: Execution, other: Execution) -> Account:
    """Why `other` differs from one machine's `baseline`. Nodes that it lacks are taken to agree."""
    walk = _Walk(baseline, other)
    for node in nodes.upstream(end):
        walk.visit(node)
    blame = walk.blame[end]
    if blame and of_answers(end, walk.mine[end], other[end]).grade is Grade.DIFFERENT:
        return blame
    return walk.tolerated

"""Finding the law that one step breaks, given the records that enter it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from workbench.agg.arithmetic import operations
from workbench.agg.base import Builtin
from workbench.agg.structural import Reduce
from workbench.batch import Values
from workbench.batch.compaction import compact
from workbench.core.wording import show
from workbench.diagnose.compare import findings, laws, purity, steps
from workbench.diagnose.compare.agreement import applied, grouped
from workbench.diagnose.compare.findings import Finding, Raised, contrast, outcome
from workbench.diagnose.compare.folds import (
    as_aggregate,
    gap,
    is_users,
    minds_order,
    strands,
    whole,
)
from workbench.diagnose.compare.isolation import fresh
from workbench.diagnose.compare.laws import Item, values_of
from workbench.diagnose.compare.purity import Subject
from workbench.diagnose.compare.sameness import Grade, as_multisets, as_sequences, unordered
from workbench.diagnose.compare.shrinking import HANDFUL, cut, cuts, shrink, thinned
from workbench.expr.tree import is_transparent
from workbench.plan import nodes
from workbench.plan.aggregator import Fold
from workbench.plan.nodes import Node
from workbench.plan.settling import fitted

Inputs: TypeAlias = Sequence[list[Any]]

_GROUPS_TRIED = 6
_VALUES_TRIED = 30_000


def _first(found: Iterator[Finding | None]) -> Finding | None:
    return next(filter(None, found), None)


def _functions(node: Node, inputs: Inputs) -> Iterator[tuple[Subject, list[Any]]]:
    by_partition = isinstance(node, nodes.MapPartitions)
    for side, function in steps.users_functions(node):
        given = [inputs[side]] if by_partition else inputs[side]
        settled = outcome(fitted, node, fresh(function), given, False)
        if not isinstance(settled, Raised):
            yield Subject(settled, whole=by_partition), inputs[side]


def _groups(
    node: Node, inputs: Inputs, output: list[Any] | None, which: Callable[[Fold], bool]
) -> Iterator[tuple[Fold, list[Item]]]:
    """A few keys' values for each aggregator that `which` picks. Wrong keys come first."""
    if isinstance(node, nodes.Window):
        node, output = as_aggregate(node), None
    if not isinstance(node, nodes.Aggregate):
        return
    folds = [(fold, pick) for fold, pick in strands(node.aggregator) if which(fold)]
    groups = grouped(node, inputs[0]) if folds else {}
    keys = sorted(groups, key=lambda key: -min(len(groups[key]), 1000))
    if folds and output is not None:
        wrong = as_multisets(applied(node, tuple(inputs)), output).left
        keys = [key for key, _ in wrong if key in groups][:_GROUPS_TRIED] + keys
    for key in islice(dict.fromkeys(keys), 2 * _GROUPS_TRIED):
        for fold, pick in folds:
            yield fold, [Item(record, pick(value)) for record, value in groups[key]]


def fold_impurity(
    check: Callable[[Subject, list[Any]], Finding | None], fold: Fold, items: list[Item]
) -> Finding | None:
    """Run a purity `check` on an aggregator, and give its counterexample as records."""
    values = values_of(items)
    found = check(Subject(partial(_folded, fold), whole=True), values)
    if found is None:
        return None
    records = {id(value): record for record, value in reversed(items)}
    return replace(found, counterexample=[records[id(value)] for value in found.counterexample])


def _folded(fold: Fold, values: list[Any]) -> Any:
    state = fold.zero()
    for value in values:
        state = fold.add(state, value)
    return fold.present(state)


def impurity(node: Node, inputs: Inputs, output: list[Any] | None = None) -> Finding | None:
    """A finding if the step's results depend on randomness, the clock or shared state."""
    found = _first(purity.unrepeatable(*pair) for pair in _functions(node, inputs))
    groups = islice(_groups(node, inputs, output, is_users), 3)
    return found or _first(fold_impurity(purity.unrepeatable, *pair) for pair in groups)


def reads_clock(node: Node, inputs: Inputs) -> bool:
    return any(purity.reads_clock(subject, some[:5]) for subject, some in _functions(node, inputs))


def mutation(node: Node, inputs: Inputs) -> Finding | None:
    return _first(purity.mutation(*pair) for pair in _functions(node, inputs))


def reducer_mutation(node: Node, inputs: Inputs, output: list[Any] | None = None) -> Finding | None:
    groups = _groups(node, inputs, output, is_users)
    return _first(fold_impurity(purity.mutation, *pair) for pair in groups)


def _has_own_merge(fold: Fold) -> bool:
    return fold.combines and not isinstance(fold, Builtin)


def combines(node: Node) -> bool:
    node = as_aggregate(node)
    return isinstance(node, nodes.Aggregate) and node.combine and node.aggregator.combines


def merges_its_own_way(node: Node) -> bool:
    node = as_aggregate(node)
    folds = strands(node.aggregator) if isinstance(node, nodes.Aggregate) else ()
    return combines(node) and any(_has_own_merge(fold) for fold, _ in folds)


def algebra(node: Node, inputs: Inputs, output: list[Any] | None = None) -> Finding | None:
    """A reducer or aggregator whose result changes when its values are cut into pieces."""
    groups = _groups(node, inputs, output, _has_own_merge)
    return _first(laws.split_fault(fresh(fold), items) for fold, items in groups)


def algebra_of_every_key(node: Node, records: list[Any]) -> Finding | None:
    """`algebra` on all the keys, since only a rare key or value may show the fault.

    The keys share `_VALUES_TRIED` values, the smallest key first.
    """
    node = as_aggregate(node)
    if not isinstance(node, nodes.Aggregate) or not merges_its_own_way(node):
        return None
    if _only_adds_or_picks(node, records):
        return None
    groups = sorted((g for g in grouped(node, records).values() if len(g) > 1), key=len)
    for given, pick in (pair for pair in strands(node.aggregator) if _has_own_merge(pair[0])):
        fold, left = fresh(given), _VALUES_TRIED
        for done, group in enumerate(groups):
            if left <= 0:
                break
            values = [pick(item.value) for item in group]
            chosen = thinned(values, max(left // (len(groups) - done), HANDFUL))
            items = [Item(group[index].record, values[index]) for index in chosen]
            left -= len(items)
            if laws.minds_pairing(fold, items) and (found := laws.split_fault(fold, items)):
                return found
    return None


def _only_adds_or_picks(node: nodes.Aggregate, records: list[Any]) -> bool:
    """Whether the reducer is provably a sum, max or min of numbers, which needs no search."""
    fold = node.aggregator
    if not isinstance(fold, Reduce) or fold.factory or not is_transparent(fold.reducer.tree):
        return False
    if any(steps.users_functions(node)):
        return False
    values = outcome(lambda: compact(Values(list(map(node.value, records)))))
    if isinstance(values, Raised) or values.missing() is not None:
        return False
    return operations(fold.reducer, values) is not None


def idle_zero(node: Node, inputs: Inputs) -> Finding | None:
    """A zero that is no identity, which each empty partition would add to the result."""
    folds = strands(node.aggregator) if isinstance(node, nodes.Aggregate) else ()
    return _first(laws.zero_fault(fresh(fold), []) for fold, _ in folds if _has_own_merge(fold))


def absorbing_zero(node: Node, inputs: Inputs) -> Finding | None:
    """A zero that changes the result however the input is split, as 0 does for the `max` of -1."""
    groups = _groups(node, inputs, None, _has_own_merge)
    return _first(laws.zero_fault(fresh(fold), items) for fold, items in groups)


def not_commutative(node: Node, inputs: Inputs) -> Finding | None:
    groups = _groups(node, inputs, None, _has_own_merge)
    return _first(laws.order_fault(fresh(fold), items) for fold, items in groups)


def boundaries(node: Node, inputs: Inputs) -> Finding | None:
    """A function of a partition whose records change when the partition is cut."""
    if not isinstance(node, nodes.MapPartitions):
        return None

    def run(records: list[Any]) -> Any:
        return Subject(fresh(node.function), whole=True).results(records)[0]

    def breach(compare: Callable[..., Any], records: list[Any]) -> str | None:
        together = run(records)
        for places in () if isinstance(together, Raised) else (*cuts(len(records)), (0,)):
            pieces = cut(records, places)
            results = list(map(run, pieces))
            failures = [result for result in results if isinstance(result, Raised)]
            apart = failures[0] if failures else [r for result in results for r in _listed(result)]
            if failures or compare(_listed(together), apart).grade is Grade.DIFFERENT:
                calls = " + ".join(f"f({show(piece)})" for piece in pieces)
                return contrast(f"f({show(records)})", together, calls, apart)
        return None

    for check in (partial(breach, as_multisets), partial(breach, as_sequences)):
        if check(inputs[0]):
            few = shrink(inputs[0], check)
            if len(few) == 1 and len(inputs[0]) > 1:  # a real cut says more than an empty piece
                few = inputs[0][:2] if check(inputs[0][:2]) else few
            return Finding(findings.BOUNDARIES, few, check(few) or "")
    return None


def _listed(result: Any) -> list[Any]:
    return [] if result is None else list(result)


def order(node: Node, inputs: Inputs, output: list[Any] | None) -> Finding:
    """Records for which the step gives something else when they come in another order."""
    for fold, items in _groups(node, inputs, output, minds_order):
        if found := laws.order_fault(fresh(fold), items):
            if not isinstance(fold, Builtin):
                return found
            return replace(found, calculation=_reversal(node, found.counterexample) or "")
    records = inputs[0] if inputs else []
    if isinstance(node, nodes.Limit):
        few = records[: node.count + 1] if node.count < HANDFUL else [records[0], records[-1]]
        kept = f"which {node.count:,} of the {len(records):,} records come first is not promised"
        return Finding(findings.ORDER, few, _reversal(node, few) or kept)
    if len(inputs) == 1 and _reversal(node, records):
        few = shrink(records, partial(_reversal, node))
        return Finding(findings.ORDER, few, _reversal(node, few) or "")
    return unexplained(node, inputs, output, findings.ORDER)


def _reversal(node: Node, records: list[Any]) -> str | None:
    a, b = applied(node, (records,)), applied(node, (records[::-1],))
    if as_multisets(a, b).grade < Grade.DIFFERENT:
        return None
    if isinstance(node, nodes.Aggregate) and len(a) == len(b) == 1:
        a, b = a[0][1], b[0][1]
    return contrast(show(records, 160), a, show(records[::-1], 160), b, "gives")


def unexplained(
    node: Node, inputs: Inputs, output: list[Any] | None, cause: str | None = None
) -> Finding:
    """A best guess for a step that breaks no law here, yet gave other records on the workers."""
    local = applied(node, tuple(inputs))
    found = as_multisets(local, output or [])
    if not found.grade:
        found = as_sequences(local, output or [])
    mine, theirs = found.left[:1], found.right[:1]
    records = inputs[0] if inputs else []
    if isinstance(node, nodes.Aggregate) and mine:
        items = grouped(node, records).get(mine[0][0], [])
        theirs = [pair for pair in found.right if pair[0] == mine[0][0]][:1]
        records = [item.record for item in items]
        if theirs and _out_of_bound(node.aggregator, values_of(items), theirs[0][1]):
            cause = findings.OUT_OF_BOUND
    elif isinstance(node, nodes.Map) and output and len(output) == len(local) == len(records):
        triples = zip(records, local, output, strict=True)
        first = next((t for t in triples if as_sequences([t[1]], [t[2]]).grade), None)
        if first:
            records, mine, theirs = ([part] for part in first)
    if cause is None:
        cause = _likeliest_cause(node, inputs, found.left, found.right)
    words = contrast("one machine", mine, "the workers' run", theirs, "gives")
    return Finding(cause, records[:HANDFUL], words)


def _out_of_bound(fold: Fold, values: list[Any], result: Any) -> bool:
    mine = outcome(whole, fold, values)
    return outcome(fold.agrees, result, values) is False and (
        gap(fold, values, mine, result) is Grade.DIFFERENT
        and not any(is_users(strand) for strand, _ in strands(fold))
    )


def _likeliest_cause(node: Node, inputs: Inputs, mine: list[Any], theirs: list[Any]) -> str:
    if not steps.runs_users_code(node):
        return findings.ENGINE
    if unordered(mine) == unordered(theirs):
        return findings.ORDER  # each process loops over a set of strings in an order of its own
    if isinstance(node, nodes.MapPartitions):
        return findings.BOUNDARIES
    subjects = list(_functions(node, inputs))
    if any(purity.consults_chance(subject, records[:20]) for subject, records in subjects):
        return findings.CHANCE
    if merges_its_own_way(node):
        return findings.NOT_ASSOCIATIVE
    return findings.STATE if purity.holds_variables(node) else findings.CHANCE


def broken_law(node: Node, inputs: Inputs, output: list[Any] | None = None) -> Finding | None:
    """A reason for the step's result to depend on how its input is split, or on the run."""
    found = impurity(node, inputs, output) or boundaries(node, inputs)
    return found or (algebra(node, inputs, output) if combines(node) else None)

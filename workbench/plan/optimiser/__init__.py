"""Rewrites a plan so that it drops records as early as it can.

If the rewritten plan runs to its end, so would the plan as written, with the same answer. A moved
filter may meet records that it would never have seen, so a job that fails runs again as written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.core.calls import Call
from workbench.plan import nodes as n
from workbench.plan.optimiser import thinning
from workbench.plan.optimiser.moves import Move, Optimised
from workbench.plan.optimiser.passages import MOST_STEPS, Passages, with_inputs
from workbench.plan.optimiser.pushdown import push_filter
from workbench.plan.optimiser.safety import Safety
from workbench.plan.optimiser.skipping import skip_in_reader
from workbench.plan.strategies import Estimates, KeyFilter, broadcasts, builds_left
from workbench.plan.transform import transform

_SMALL_TABLE = 4 << 20


def optimised(ends: Sequence[n.Node], rewrite: bool = True) -> Optimised:
    plan, safety = Optimised({end: end for end in ends}, [], Estimates()), Safety()
    if rewrite and any(isinstance(node, n.Filter) for node in n.upstream(*ends)):
        _rewrite(plan, safety, push_filter)
        _rewrite(plan, safety, skip_in_reader)
        _thin_joins(plan, safety)
        _read_small_tables_whole(plan, safety)
    return plan


def _rewrite(
    plan: Optimised, safety: Safety, rule: Callable[[n.Filter, Passages, Optimised], n.Node]
) -> None:
    """Apply `rule` to each filter, from the sources on."""
    known, done = Passages(list(plan.ends.values()), safety), dict[n.Node, n.Node]()

    def rewrite(old: n.Node, new: n.Node) -> n.Node:
        if isinstance(new, n.Filter) and not new.trap and old not in known.frozen:
            new = rule(new, known, plan)
        if old in known.shared:
            known.shared.add(new)
        done[old] = new
        return new

    for end, node in plan.ends.items():
        plan.ends[end] = transform(node, rewrite, done)


def _thin_joins(plan: Optimised, safety: Safety) -> None:
    """From the last join back, so that a side which one join thinned can thin the next."""
    tried: set[Call] = set()
    for _ in range(MOST_STEPS):
        ends = list(plan.ends.values())
        joins = [one for one in n.upstream(*ends) if type(one) is n.Join and one.call not in tried]
        if not joins:
            return
        known, join = Passages(ends, safety), joins[-1]
        tried.add(join.call)
        if join not in known.frozen and (
            thinned := thinning.thinned_inputs(join, plan.estimates, known)
        ):
            side, node, places, _ = thinned
            for passed in places:
                sentence = (
                    f"Records whose keys are not on the {'left' if side else 'right'} of "
                    f"{join.call.label} are dropped early, before {passed[-1].label}."
                )
                plan.moves.append(Move(join.call, sentence, (join.call, *passed)))
            _swap(plan, {join: with_inputs(join, {side: node})})


def _read_small_tables_whole(plan: Optimised, safety: Safety) -> None:
    """A source that only becomes the table for a large one is not worth dealing out to tasks."""
    ends, guesses = list(plan.ends.values()), plan.estimates
    joins = [node for node in n.upstream(*ends) if isinstance(node, n.Join)]
    if not any(guesses[join].whole >= thinning.WORTHWHILE for join in joins):
        return
    known = Passages(ends, safety)
    # Whether all of a node's records go into broadcast tables, by quick steps.
    is_table = dict.fromkeys(ends, False)
    for node in reversed(n.upstream(*ends)):
        for side, source in enumerate(node.inputs):
            if isinstance(node, n.Join) and side != builds_left(node, guesses):
                goes = broadcasts(node, guesses=guesses) is not False
            else:
                quick = isinstance(node, KeyFilter) or known.is_safe(node)
                goes = is_table[node] and quick
            is_table[source] = is_table.get(source, True) and goes and node not in known.frozen
    swaps: dict[n.Node, n.Node] = {}
    for read in filter(is_table.get, is_table):
        if isinstance(read, n.Read) and read.partitions is None and read.source.paths():
            count = 1 if guesses[read].size < _SMALL_TABLE else read.source.most_splits()
            if count < read.source.default_partitions():
                swaps[read] = replace(read, partitions=int(count))
    _swap(plan, swaps)


def _swap(plan: Optimised, swaps: dict[n.Node, n.Node]) -> None:
    for end, node in plan.ends.items():
        plan.ends[end] = transform(node, swaps.setdefault, swaps)  # which keeps shared nodes so

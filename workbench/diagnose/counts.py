"""What a run counted at each step."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from workbench.core.calls import Call
from workbench.diagnose.skew.stages import in_a_round
from workbench.engine.measurements import MISSING, Measurements
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.stages import describe
from workbench.plan.strategies import KeyFilter


class StepCount(NamedTuple):
    step: str
    records_in: int | None
    """`None` for a source, and where a limit stopped the step before it."""
    records_out: int | None
    """`None` where a limit stopped the step early."""
    missing: int = 0
    """The records that a filter left out for a missing value; 0 where a limit stopped it."""


def stopped_early(plan: list[Node]) -> set[Node]:
    """The nodes of which a later limit needs only some records. How many they make is chance."""
    found: set[Node] = set()
    for node in reversed(plan):
        reads_all = isinstance(node, nodes.Aggregate | nodes.Sort | nodes.Repartition | nodes.Cache)
        if isinstance(node, nodes.Limit) or (node in found and not reads_all):
            found.update(node.inputs)
    return found


def step_counts(measured: Measurements) -> dict[Call, StepCount]:
    """The steps that ran, each after its inputs. A loop counts as one step.

    A filter that the optimiser split over several places has the totals of them all.
    """
    given = {node: sum(sizes) for node, sizes in measured.records_out.items()}
    for join in measured.joins:  # a table that is only broadcast is counted by its join
        given.setdefault(join.node.left, join.left_records)
        given.setdefault(join.node.right, join.right_records)
    plan = [node for node in nodes.upstream(*given) if not in_a_round(node)]
    early, own = stopped_early(plan), defaultdict[Call, list[Node]](list)
    for node in plan:
        if not isinstance(node, KeyFilter):
            own[node.call].append(node)

    def total(some: list[Node]) -> int | None:
        if not some or any(node in early or node not in given for node in some):
            return None
        return sum(given[node] for node in some)

    counts = {}
    for call, made in own.items():
        if not any(node in given for node in made):
            continue  # a cache holds its result
        used = dict.fromkeys(source for node in made for source in node.inputs)
        counts[call] = StepCount(
            describe(call),
            total([node for node in used if node not in made]),
            total([node for node in made if node not in used]),
            sum(measured.tallies.get(n, Counter())[MISSING] for n in made if n not in early),
        )
    return counts


def totals(measured: Measurements) -> Counter[Any]:
    """Each topic's tally over all the steps."""
    found = Counter[Any]()
    for tally in measured.tallies.values():
        found.update(tally)
    return found


def counters(measured: Measurements) -> dict[str, Any]:
    """The totals of `wb.increment`, in the order of their names."""
    topics = ((topic, n) for topic, n in totals(measured).items() if isinstance(topic, tuple))
    named = {topic[1]: n for topic, n in topics if topic[0] == "counter"}
    return {name: named[name] for name in sorted(named, key=str)}

"""What can be said of a plan's stages without running it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from workbench.core.calls import Call
from workbench.plan import nodes as n
from workbench.plan.strategies import broadcasts, builds_left, likely_strategy

RECORDS_PER_LIMITED_PARTITION = 100_000


def grouping_call(call: Call) -> Call:
    """The `group_by` before a `Grouped` step; any other call itself."""
    while call.owner == "Grouped" and call.parent:
        call = call.parent
    return call


def describe(call: Call) -> str:
    """A step in short, with the `group_by` that it completes."""
    calls = [call]
    while calls[-1].owner == "Grouped" and calls[-1].parent:
        calls.append(calls[-1].parent)
    return ".".join(one.label for one in reversed(calls))


def partition_counts(node: n.Node) -> dict[n.Node, int]:
    """Each node's partitions. An automatic join is counted as its size estimates suggest."""
    counts: dict[n.Node, int] = {}
    for one in n.upstream(node):
        inputs = [counts[source] for source in one.inputs]
        match one:
            case n.Read():
                count = one.partitions or one.source.default_partitions()
            case n.Aggregate(key=None):
                count = 1
            case n.Limit():
                count = limited_partitions(one.count, inputs[0])
            case n.Union():
                count = sum(inputs)
            case n.Join() if likely_strategy(one) == "broadcast":
                count = inputs[builds_left(one)]
            case _:
                count = getattr(one, "partitions", None) or max(inputs)
        counts[one] = count
    return counts


def partitions_of(node: n.Node) -> int:
    return partition_counts(node)[node]


def limited_partitions(records: int, available: int) -> int:
    return max(1, min(available, -(-records // RECORDS_PER_LIMITED_PARTITION)))


@dataclass(eq=False)
class Stage:
    """Steps that are fused into one task for each partition."""

    partitions: int
    inputs: list[Stage] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    """Its steps. One that shuffles is the last of its mappers' stage, and not of its reducers'."""
    starts_with: str = ""
    ends_with: str = "result"
    """How its records leave, in words."""
    shuffles: bool = False


def plan_stages(node: n.Node) -> list[Stage]:
    """The stages in the order in which they run."""
    counts, plan = partition_counts(node), n.upstream(node)
    uses = Counter(source for one in plan for source in one.inputs)
    open_stages: dict[n.Node, list[Stage]] = {}
    closed: list[Stage] = []

    def note(stages: list[Stage], call: Call) -> list[Stage]:
        for stage in stages:
            first = grouping_call(call).position
            stage.calls += [c for c in call.chain()[first:] if c not in stage.calls]
        return stages

    def close(stages: list[Stage], ending: str, shuffles: bool = False) -> list[Stage]:
        for stage in stages:
            stage.ends_with, stage.shuffles = ending, shuffles
        closed.extend(stages)
        return stages

    def opened(source: n.Node) -> list[Stage]:
        stages = open_stages[source]
        return [
            Stage(s.partitions, s.inputs[:], s.calls[:], s.starts_with) if uses[source] > 1 else s
            for s in stages
        ]

    for one in plan:
        inputs = [opened(source) for source in one.inputs]
        every = [stage for stages in inputs for stage in stages]
        if isinstance(one, n.Read):
            stages = note([Stage(counts[one])], one.call)
        elif isinstance(one, n.Join) and likely_strategy(one) == "broadcast":
            ending = "broadcast to every partition of the join"
            ending += ", if it proves small enough" * (broadcasts(one) is None)
            small = close(inputs[not builds_left(one)], ending)
            stages = note(inputs[builds_left(one)], one.call)
            for stage in stages:
                stage.inputs += small
        elif boundary := _boundary(one, counts[one]):
            ending, start, shuffles = boundary
            stages = [Stage(counts[one], close(note(every, one.call), ending, shuffles), [], start)]
        else:
            shown = any(one.call in before.calls for stage in every for before in stage.inputs)
            stages = every if shown else note(every, one.call)
        if uses[one] > 1 and not isinstance(one, n.Read) and stages[0].calls:
            before = close(stages, "stored, since several steps use it")
            stages = [Stage(counts[one], before, [], "load")]
        open_stages[one] = stages
    return closed + open_stages[node]


def _boundary(node: n.Node, count: int) -> tuple[str, str, bool] | None:
    """How a stage ends at `node`, how the next starts, and whether that is a shuffle."""
    reducers = f"{count} reducer{'s' * (count != 1)}"
    match node:
        case n.Aggregate(key=None):
            return "each partition's share goes to one task", "merge", False
        case n.Aggregate():
            combiner = "after a combiner" if node.combine else "with no combiner, as asked"
            if not node.aggregator.combines:
                combiner = "with no combiner, since it needs all of a key's values"
            how = f"by {node.partitioner!r}" if node.partitioner else "by hash"
            return f"shuffle {how} to {reducers}, {combiner}", "reduce", True
        case n.Sort():
            return f"shuffle by range to {reducers}", "merge the sorted runs", True
        case n.Join():
            hot = ", splitting hot keys" * (likely_strategy(node) == "skew")
            hot += ", unless one side proves small enough to broadcast" * (broadcasts(node) is None)
            return f"shuffle by key to {reducers}{hot}", "join", True
        case n.Repartition():
            return f"shuffle in order to {count} even partitions", "load", True
        case n.Limit():
            return f"stop after {node.count:,} records", "load", False
        case n.Sample():
            return (
                "stored and counted, so that any partitions give the same sample",
                "sample",
                False,
            )
        case n.Cache():
            return "cached on disk", "load", False
        case n.Iterate():
            return f"stored after each of up to {node.times:,} rounds", "load", False
    return None

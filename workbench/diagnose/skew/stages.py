"""The steps that run in the same tasks as a shuffle's mappers or reducers."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.engine.measurements import JoinLog, Measurements, ShuffleLog
from workbench.plan.nodes import (
    Aggregate,
    Cache,
    Join,
    Limit,
    Map,
    Node,
    PerRecord,
    Read,
    Repartition,
    Sample,
    Sort,
    upstream,
)
from workbench.plan.stages import RECORDS_PER_LIMITED_PARTITION
from workbench.plan.strategies import KeyFilter


def is_state(node: object) -> bool:
    """Whether `node` is a loop's state, as a round is given it."""
    return isinstance(node, Read) and node.round is not None


def in_a_round(node: Node) -> bool:
    """Whether a loop computes `node` anew in each round."""
    return any(map(is_state, upstream(node)))


def side_input(log: ShuffleLog, side: str) -> Node:
    return log.node.inputs[side == "right"]


def join_log(node: Node, measurements: Measurements) -> JoinLog | None:
    return next((join for join in measurements.joins if join.node is node), None)


def feeding(node: Node, measurements: Measurements) -> list[Node]:
    """The nodes that keep their partitions on the way to `node`, from the one that made them."""
    nodes = [node]
    while True:
        node = nodes[-1]
        join = join_log(node, measurements) if isinstance(node, Join) else None
        if isinstance(node, PerRecord | Sample):
            nodes.append(node.input)
        elif isinstance(node, KeyFilter):
            nodes.append(node.left)
        elif join and join.strategy == "broadcast":
            nodes.append(node.inputs[join.broadcast_side == "left"])
        else:
            return nodes[::-1]


def chunk_loads(log: ShuffleLog, side: str, measurements: Measurements) -> list[int]:
    """The most records that each mapper of one side handled at any of its steps."""
    loads = [mapper.records_in for mapper in log.mappers if mapper.side == side]
    for node in feeding(side_input(log, side), measurements):
        counts = measurements.records_out.get(node, ())
        if len(counts) == len(loads):
            loads = list(map(max, loads, counts))
    return loads


def follows_shuffle(log: ShuffleLog, side: str, measurements: Measurements) -> bool:
    """Whether one side's mappers are the reducers of an earlier shuffle."""
    first = feeding(side_input(log, side), measurements)[0]
    return any(other.node is first for other in measurements.shuffles)


def cut_short_by_limit(end: Node) -> list[Node]:
    """The shuffles and joins that a `limit` would stop before all of their keys were counted."""

    def runs_whole(node: Node) -> bool:
        return isinstance(node, Aggregate | Sort | Repartition | Cache)

    plan = upstream(end, stop=lambda node: isinstance(node, Cache))
    found: set[Node] = set()
    for limit in (node for node in plan if isinstance(node, Limit)):
        first, *later = steps = upstream(limit.input, stop=runs_whole)
        is_top_k = isinstance(first, Sort) and all(isinstance(node, Map) for node in later)
        if not is_top_k or limit.count > RECORDS_PER_LIMITED_PARTITION:
            found.update(node for node in steps if isinstance(node, Aggregate | Join | Sort))
    return [node for node in plan if node in found]


def sides(log: ShuffleLog) -> Sequence[str]:
    return ("left", "right") if log.kind == "join" else ("left",)

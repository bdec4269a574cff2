"""Which side of a join is its table, and whether that is broadcast."""

from __future__ import annotations

from workbench.engine.backends.bags import BagSource
from workbench.plan import nodes as n

BROADCAST_LIMIT = 96 << 20
"""The most memory that a side may take as Python objects for `strategy="auto"` to broadcast it."""

_USUAL_SWELLING, _WORST_SWELLING = 6, 24
"""The size of records as Python objects, over that as text."""


def estimated_size(node: n.Node) -> float:
    """A guess at the bytes of a node's records as text, good only for choosing a join's sides."""
    sizes: dict[n.Node, float] = {}
    for one in n.upstream(node):
        size = sum(sizes[source] for source in one.inputs)
        match one:
            case n.Read():
                size = one.source.size()
            case n.Aggregate():
                size = size / 10 if one.key else 0
            case n.Filter():
                size /= 2
            case n.Sample():
                size *= one.fraction
            case n.Limit():
                size = min(size, 200 * one.count)
        sizes[one] = size
    return sizes[node]


def builds_left(join: n.Join) -> bool:
    """Whether the left side is the smaller by enough to be the table. The right is by default."""
    left, right = estimated_size(join.left), estimated_size(join.right)
    return not join.lookup and right > 2 * left and (right > 1 << 16 or join.strategy == "skew")


def broadcasts(join: n.Join, limit: int = BROADCAST_LIMIT) -> bool | None:
    """`None` where the run must compute the table, to see whether it is within `limit`."""
    if join.strategy != "auto" or join.partitions or join.partitioner:
        return join.strategy == "broadcast"
    built, streamed = join.inputs if builds_left(join) else join.inputs[::-1]
    if not isinstance(built, n.Read) or isinstance(built.source, BagSource):
        return None
    size = estimated_size(built)
    if size * _WORST_SWELLING < limit:
        return True
    gains_little = size > 4 * BROADCAST_LIMIT or estimated_size(streamed) < 4 * size
    return False if size * _USUAL_SWELLING > BROADCAST_LIMIT and gains_little else None


def likely_strategy(join: n.Join) -> str:
    if join.strategy != "auto":
        return join.strategy
    if (verdict := broadcasts(join)) is None:
        smaller = estimated_size(join.left if builds_left(join) else join.right)
        verdict = smaller * _USUAL_SWELLING < BROADCAST_LIMIT
    return "broadcast" if verdict else "skew"

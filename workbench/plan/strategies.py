"""Which side of a join is its table, and whether that is broadcast."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from workbench.expr import tree
from workbench.expr.expression import tree_of
from workbench.expr.functions import Function, Present
from workbench.plan import nodes as n
from workbench.plan.cardinality import must_be_unique
from workbench.plan.pruning import Needs

BROADCAST_LIMIT = 96 << 20
"""The most memory that a side's records may take for `strategy="auto"` to broadcast them."""

_USUAL_SWELLING, _WORST_SWELLING = 6, 24
"""The size of records as Python objects, over that as text."""


@dataclass(frozen=True, eq=False, repr=False)
class KeyFilter(n.Join):
    """A semi join that only saves a later join work, so that a run may leave it out."""


class Estimate(NamedTuple):
    """A guess at a node's records, good only for choosing how to join them."""

    size: float
    """Their bytes as text."""
    kept: float = 1
    """The share of them that filters have left."""

    @property
    def whole(self) -> float:
        """Their bytes with no filter."""
        return self.size / (self.kept or 1)

    def times(self, share: float) -> Estimate:
        return Estimate(self.size * share, self.kept * share)


class Estimates(dict[n.Node, Estimate]):
    """Each node's, made when it is first asked for. A source is asked for its size once."""

    def __missing__(self, end: n.Node) -> Estimate:
        for node in n.upstream(end, stop=self.__contains__):
            if node not in self:
                self[node] = _estimate(node, [self[source] for source in node.inputs])
        return self[end]


def _estimate(node: n.Node, inputs: list[Estimate]) -> Estimate:
    whole = Estimate(sum(one.size for one in inputs), max((one.kept for one in inputs), default=1))
    match node:
        case n.Read():
            return Estimate(node.source.size())
        case n.Aggregate():
            return whole._replace(size=whole.size / 10 if node.key else 0)
        case n.Filter():
            return whole.times(_selectivity(tree_of(node.function)))
        case n.Sample():
            return whole.times(node.fraction)
        case n.Limit():
            return whole._replace(size=min(whole.size, 200 * node.count))
        case n.Join(how="semi"):
            return inputs[0].times(inputs[1].kept)
        case n.Join(how="anti"):
            return inputs[0]
        case n.Join(how="inner", lookup=False):
            # As if each record of the larger side had one partner, unless a filter took that.
            small, large = sorted(inputs, key=lambda one: one.whole)
            return Estimate(large.size * small.kept + small.size, large.kept * small.kept)
    return whole


def _selectivity(test: Function) -> float:
    """The textbook guess at the share of records that pass."""
    match test:
        case tree.And(operands=operands):
            return prod(map(_selectivity, operands))
        case tree.Or(operands=operands):
            return 1 - prod(1 - _selectivity(operand) for operand in operands)
        case tree.Call(operation=operator.not_, operands=(operand,)):
            return 1 - _selectivity(operand)
        case tree.Call(operation=operator.eq):
            return 1 / 10
        case tree.Call(operation=operator.ne | operator.is_not) | Present():
            return 9 / 10
        case tree.Call():
            return 1 / 3
    return 1 / 2


def estimated_size(node: n.Node) -> float:
    return Estimates()[node].size


def may_fit(node: n.Node, needs: Needs, limit: int, guesses: Estimates) -> bool:
    """Whether the `needs` of a node's records have a fair chance of taking under `limit` bytes."""
    size, kept = guesses[node]
    plan = n.upstream(node)
    sources = (one.source for one in plan if isinstance(one, n.Read))
    if not all(getattr(source, "size_is_known", True) for source in sources):
        return True
    if needs is not None:
        size *= min(1, len(needs) / len(node.fields)) if node.fields else 1 / 4
    is_reduced = kept < 1 or any(isinstance(one, n.Aggregate) for one in plan)
    return size * (kept / 16 if is_reduced else 1 / 2) <= limit


def can_swap(join: n.Join) -> bool:
    """Whether either side may be the table. Only a table shows at once that it repeats a key."""
    return not join.lookup and type(join) is not KeyFilter and join.validate in (None, "1:1")


def builds_left(join: n.Join, guesses: Estimates | None = None) -> bool:
    """Whether the left side is the smaller by enough to be the table. The right is by default."""
    if not can_swap(join):
        return must_be_unique(join.validate, left=True)
    guesses = Estimates() if guesses is None else guesses
    left, right = guesses[join.left].size, guesses[join.right].size
    return right > 2 * left and (right > 1 << 16 or join.strategy == "skew")


def broadcasts(
    join: n.Join, limit: int = BROADCAST_LIMIT, guesses: Estimates | None = None
) -> bool | None:
    """`None` where the run must compute the table, to see whether it is within `limit`."""
    if join.validate == "1:1":
        return False
    if join.strategy != "auto" or join.partitions or join.partitioner:
        return join.strategy == "broadcast"
    guesses = Estimates() if guesses is None else guesses
    built, streamed = join.inputs if builds_left(join, guesses) else join.inputs[::-1]
    if not isinstance(built, n.Read) or not getattr(built.source, "size_is_known", True):
        return None
    size = guesses[built].size
    if size * _WORST_SWELLING < limit:
        return True
    if built.fields is not None or not isinstance(streamed, n.Read):
        return None
    gains_little = size > 4 * BROADCAST_LIMIT or guesses[streamed].size < 4 * size
    return False if size * _USUAL_SWELLING > BROADCAST_LIMIT and gains_little else None


def likely_strategy(join: n.Join) -> str:
    if join.validate == "1:1":
        return "shuffle"
    if join.strategy != "auto" or isinstance(join, KeyFilter):
        return join.strategy.replace("auto", "broadcast")
    if (verdict := broadcasts(join)) is None:
        smaller = join.left if builds_left(join) else join.right
        swelling = _USUAL_SWELLING if smaller.fields is None else 1 / 2  # few fields, as columns
        verdict = estimated_size(smaller) * swelling < BROADCAST_LIMIT
    return "broadcast" if verdict else "skew"

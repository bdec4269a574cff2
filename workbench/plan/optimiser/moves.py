"""A rewritten plan, and the account of what was done to it."""

from __future__ import annotations

from typing import NamedTuple

from workbench.core.calls import Call
from workbench.plan import nodes as n
from workbench.plan.strategies import Estimates


class Move(NamedTuple):
    """One thing that the optimiser did."""

    step: Call
    """The filter that moved, or the join whose keys thin its other side."""
    sentence: str
    passed: tuple[Call, ...] = ()
    """The steps that get fewer records for it."""


class Optimised(NamedTuple):
    ends: dict[n.Node, n.Node]
    """For each end as written, the node to run. It is the same node if nothing before it moved."""
    moves: list[Move]
    estimates: Estimates

    @property
    def reorders(self) -> bool:
        """Whether a step may meet a record that the plan as written would not give it."""
        return any(move.passed for move in self.moves)

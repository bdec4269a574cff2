"""What a trace is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.core.keys import canonical, frozen
from workbench.core.wording import show
from workbench.plan.nodes import Aggregate, Node
from workbench.plan.stages import describe


@dataclass(eq=False, repr=False, slots=True)
class Item:
    """A record in one phase, or a `(key, value)` pair if `keyed`."""

    record: Any
    parents: Sequence[Item] = ()
    keyed: bool = False
    reducer: int | None = None
    """Where it is bound, once that is known."""
    group: Item | None = None
    """The group that it came out of, where only `parents` of that group went into it."""

    @property
    def key(self) -> Any:
        """A keyed item's key, in a form that is equal for the keys of one group."""
        return canonical(frozen(self.record[0]))

    def __repr__(self) -> str:
        return f"Item({show(self.record, 200)})"


@dataclass(frozen=True, eq=False, repr=False)
class Phase:
    name: str
    where: Literal["mapper", "reducer", "worker"]
    items: list[list[Item]]

    @property
    def machines(self) -> list[list[Any]]:
        """The records on each machine."""
        return [[item.record for item in machine] for machine in self.items]

    @property
    def size(self) -> int:
        return sum(map(len, self.items))

    def __repr__(self) -> str:
        return f"Phase({self.name!r}, {show(self.machines, 200)})"


@dataclass(eq=False)
class Job:
    """A shuffle or broadcast with the steps around it; without `node`, a chain with neither."""

    node: Node | None
    phases: list[Phase] = field(default_factory=list)
    fields: frozenset[Any] = frozenset()
    """The names that the chain's functions mention."""
    combined: bool = False
    left_mappers: int | None = None
    """In a join, how many of the mappers read the left side."""
    strategy: str | None = None
    copied: str | None = None
    """The side that a broadcast join copies: left or right."""
    top: int | None = None
    """For a sort that a limit follows, how many records each mapper sends."""
    round: int | None = None
    """In a loop, its round, counted from 1."""

    def phase(self, name: str) -> Phase:
        return next(phase for phase in self.phases if phase.name == name)

    @property
    def shuffles(self) -> bool:
        """False for a broadcast, and for an aggregate of everything, which goes to one task."""
        keyless = isinstance(self.node, Aggregate) and self.node.key is None
        return self.node is not None and not self.copied and not keyless

    @property
    def title(self) -> str:
        title = describe(self.node.call) if self.node else "no shuffle"
        return f"{title} in round {self.round}" if self.round else title

    @property
    def groups(self) -> list[Item]:
        """Each key's values where they meet."""
        meeting = (phase for phase in self.phases if phase.name in ("group", "look up"))
        return [item for phase in meeting for machine in phase.items for item in machine]


def behind(*items: Item) -> set[Item]:
    """`items` and everything that went into them."""
    found, pending = set(items), list(items)
    while pending:
        fresh = set(pending.pop().parents) - found
        found |= fresh
        pending += fresh
    return found | {item.group for item in found if item.group}

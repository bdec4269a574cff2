"""What a run measured, as plain data."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch
from workbench.core.errors import Location
from workbench.plan.nodes import Join, Node

if TYPE_CHECKING:
    from workbench.plan.optimiser.moves import Move


class KeyLoad(NamedTuple):
    """One key at one reducer. The counts are exact."""

    key: Any
    records_in: int
    """Before the combiner."""
    records_sent: int
    """What arrived at the reducer, with a skew join's copies."""
    mappers: int
    """How many mappers sent it, which is what a combiner would send."""
    left: int = 0
    """In a join, how many of `records_sent` came from the left side."""


@dataclass
class ReducerLoad:
    records: int = 0
    keys: int = 0
    bytes: int = 0
    seconds: float = 0.0
    """The whole task, with the steps fused after the reducer."""
    cpu_seconds: float = 0.0
    own_seconds: float = 0.0
    """Wall time, less the time spent waiting for a core or importing."""
    records_out: int = 0
    records_if_combined: int = 0
    """The sum of `KeyLoad.mappers` over all of its keys."""
    top_columns: Batch | None = field(default=None, repr=False)
    """`top_keys` as columns, which cost almost nothing to gather and send."""
    slow_keys: list[tuple[Any, float]] = field(default_factory=list)
    """The keys on which `map_groups` spent the most seconds, slowest first."""

    @cached_property
    def top_keys(self) -> list[KeyLoad]:
        """Its largest keys by `records_in`, largest first: all of them if there are `keys` here."""
        loads = map(KeyLoad._make, self.top_columns.rows() if self.top_columns else ())
        return sorted(loads, key=lambda load: -load.records_in)


@dataclass
class MapperLoad:
    records_in: int
    seconds: float
    """The whole task, with the steps fused before the shuffle."""
    cpu_seconds: float
    side: Literal["left", "right"] = "left"
    own_seconds: float = 0.0


@dataclass
class ShuffleLog:
    node: Node
    kind: Literal["group", "sort", "join", "repartition"]
    combined: bool
    mappers: list[MapperLoad]
    reducers: list[ReducerLoad]
    sent: NDArray[np.int64]
    """Records sent, mapper by reducer. A join's left mappers come first."""
    map_stages: list[int]
    traffic: list[list[list[tuple[Any, Any]]]] | None = None
    """With `Options.record_traffic`: `[mapper][reducer]` lists the `(key, value or state)` sent."""


@dataclass
class JoinLog:
    node: Join
    strategy: Literal["shuffle", "broadcast", "skew"]
    broadcast_side: Literal["left", "right"] | None = None
    left_records: int = 0
    right_records: int = 0
    left_unmatched: int = 0
    right_unmatched: int = 0
    records_out: int = 0
    split_keys: list[Any] = field(default_factory=list)
    multiplied: list[KeyLoad] = field(default_factory=list)
    """For a broadcast table with repeated keys, those that made the most records in some chunk."""


@dataclass(frozen=True)
class TaskLog:
    stage: int
    partition: int
    worker: str
    start: float
    """Seconds since the run began."""
    seconds: float
    attempts: int = 1
    """More than 1 where a worker was lost and the task was redone."""


@dataclass(frozen=True)
class Trapped:
    """A record that `on_error="trap"` set aside."""

    step: str
    record: Any
    error: BaseException
    location: Location | None = None

    @property
    def file(self) -> str | None:
        return self.location.file if self.location else None

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None


class LeftOutRow(NamedTuple):
    """A row of a file that is proved to be no record."""

    text: Any
    reason: str
    location: Location


@dataclass
class Measurements:
    seconds: float = 0.0
    stages: list[str] = field(default_factory=list)
    """Each stage's steps in words, in the order run."""
    tasks: list[TaskLog] = field(default_factory=list)
    shuffles: list[ShuffleLog] = field(default_factory=list)
    joins: list[JoinLog] = field(default_factory=list)
    moves: Sequence[Move] = ()
    """What the optimiser did. Nodes after a move are its own, with the `call` of the user's."""
    records_out: dict[Node, list[int]] = field(default_factory=dict)
    """How many records each node gave, by partition. Less than all of them before a `limit`."""
    trapped: list[Trapped] = field(default_factory=list)
    """The first `MAX_TRAPPED` of each task."""
    trapped_count: int = 0
    left_out: list[LeftOutRow] = field(default_factory=list)
    """The first `MAX_TRAPPED` of each task. `tallies` counts them all, under `LEFT_OUT`."""
    tallies: defaultdict[Node, Counter[Any]] = field(default_factory=lambda: defaultdict(Counter))
    """What each node's tasks counted, by topic. A task that was redone counts once."""


LEFT_OUT = "left out"
"""The topic of a source's rows that were no records."""
MISSING = "missing"
"""The topic of the records that a filter left out for a missing value."""
MAX_TRAPPED = 100_000
MAX_CULPRITS = 10

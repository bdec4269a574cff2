"""From a plan to the jobs of its trace."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from workbench.core.calls import Call
from workbench.core.errors import RecordError
from workbench.diagnose import loops
from workbench.diagnose.trace import narrowing, one_key
from workbench.diagnose.trace.items import Job
from workbench.diagnose.trace.narrowing import Narrowed
from workbench.diagnose.trace.phases import Tracer
from workbench.plan.nodes import Node
from workbench.plan.optimiser import optimised
from workbench.plan.strategies import KeyFilter
from workbench.plan.transform import transform


@dataclass(frozen=True)
class Recording:
    """A plan, the part of it that is traced, and what happened there."""

    whole: Node
    narrowed: Narrowed
    jobs: list[Job]
    rounds: dict[Call, int]
    sample: int | None
    moves: Sequence[str] = ()
    """What the optimiser moved, a sentence each."""

    @classmethod
    def of(cls, end: Node, key: tuple[Any, ...], sample: int | None) -> Recording:
        """Trace the plan that a run would use. `key` holds the key to follow, if there is one."""
        plan = optimised([end])
        # As in a run, a moved filter that fails is given another try where it was written.
        if plan.reorders:
            with suppress(RecordError):
                moved = transform(plan.ends[end], _without_key_filter)
                filters = (m for m in plan.moves if m.passed and m.step not in m.passed)
                return cls._made(moved, key, sample, [move.sentence for move in filters])
        return cls._made(end, key, sample, ())

    @classmethod
    def _made(
        cls, end: Node, key: tuple[Any, ...], sample: int | None, moves: Sequence[str]
    ) -> Recording:
        end, rounds = loops.unrolled(end)
        narrowed = one_key.to_key(end, key[0], sample) if key else _sample(end, sample)
        return cls(end, narrowed, _jobs(narrowed, rounds), rounds, sample, moves)

    def changed(self, shuffle: Node, options: dict[str, Any]) -> Recording:
        """The same records, with other options for one shuffle."""

        def change(old: Node, new: Node) -> Node:
            is_it = old.call is shuffle.call and type(old) is type(shuffle)
            return replace(new, **options) if is_it else new

        whole = transform(self.whole, change)
        if self.narrowed.followed:  # where a key goes may depend on all the others
            narrowed = one_key.to_key(whole, self.narrowed.followed[1], self.sample)
        else:
            narrowed = self.narrowed._replace(end=transform(self.narrowed.end, change))
        return replace(self, whole=whole, narrowed=narrowed, jobs=_jobs(narrowed, self.rounds))


def _without_key_filter(_: Node, node: Node) -> Node:
    """A filter on a large join's keys saves work, and is no phase of MapReduce."""
    return node.left if isinstance(node, KeyFilter) else node


def _jobs(narrowed: Narrowed, rounds: dict[Call, int]) -> list[Job]:
    jobs = Tracer(narrowed).jobs
    for job in jobs:
        job.round = rounds.get(job.node.call) if job.node else None
    if narrowed.followed:
        one_key.keep_only(jobs, *narrowed.followed)
    return jobs


def _sample(end: Node, size: int | None) -> Narrowed:
    narrowed = narrowing.to_sample(end, size)
    rest = loops.unfinished(narrowed.end)
    if not (narrowed.label and rest):
        return narrowed
    # Later rounds would read all of the large input, and might never settle on a part of it.
    end = transform(narrowed.end, lambda old, new: loops.stopped(new) if old in rest else new)  # type: ignore[arg-type]
    label = f"{narrowed.label} Of a loop, only the first {loops.UNROLLED_ROUNDS} rounds are run."
    return Narrowed(end, label, sampled=True)

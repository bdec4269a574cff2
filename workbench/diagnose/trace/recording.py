"""From a plan to the jobs of its trace."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from workbench.core.calls import Call
from workbench.diagnose import loops
from workbench.diagnose.trace import narrowing, one_key
from workbench.diagnose.trace.items import Job
from workbench.diagnose.trace.narrowing import Narrowed
from workbench.diagnose.trace.phases import Tracer
from workbench.plan.nodes import Node
from workbench.plan.transform import transform


@dataclass(frozen=True)
class Recording:
    """A plan, the part of it that is traced, and what happened there."""

    whole: Node
    narrowed: Narrowed
    rounds: dict[Call, int]
    sample: int | None

    @classmethod
    def of(cls, end: Node, key: tuple[Any, ...], sample: int | None) -> Recording:
        """`key` holds the key to follow, if there is one."""
        end, rounds = loops.unrolled(end)
        narrowed = one_key.to_key(end, key[0], sample) if key else _sample(end, sample)
        return cls(end, narrowed, rounds, sample)

    @cached_property
    def jobs(self) -> list[Job]:
        jobs = Tracer(self.narrowed).jobs
        for job in jobs:
            job.round = self.rounds.get(job.node.call) if job.node else None
        if self.narrowed.followed:
            one_key.keep_only(jobs, *self.narrowed.followed)
        return jobs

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
        return replace(self, whole=whole, narrowed=narrowed)


def _sample(end: Node, size: int | None) -> Narrowed:
    narrowed = narrowing.to_sample(end, size)
    rest = loops.unfinished(narrowed.end)
    if not (narrowed.label and rest):
        return narrowed
    # Later rounds would read all of the large input, and might never settle on a part of it.
    end = transform(narrowed.end, lambda old, new: loops.stopped(new) if old in rest else new)  # type: ignore[arg-type]
    label = f"{narrowed.label} Of a loop, only the first {loops.UNROLLED_ROUNDS} rounds are run."
    return Narrowed(end, label, sampled=True)

"""Real records on their way through every phase."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Final

from workbench.core.arguments import one_of, partition_count, whole_number
from workbench.core.errors import UsageError, brief
from workbench.core.keys import canonical, frozen
from workbench.core.wording import counted, show
from workbench.diagnose import loops
from workbench.diagnose.trace import narrowing
from workbench.diagnose.trace.items import Item, Job, Phase, behind
from workbench.diagnose.trace.recording import Recording
from workbench.diagnose.trace.runs import cancelled_by
from workbench.display import html, trace_page
from workbench.display.displayed import Displayed
from workbench.display.html import Html
from workbench.engine.options import Options
from workbench.partitioners import Custom, Partitioner
from workbench.plan import nodes

if TYPE_CHECKING:
    import ipywidgets
    import pandas as pd

    from workbench.api.pipe import Pipe


class _Absent(enum.Enum):
    NOT_GIVEN = 0

    def __repr__(self) -> str:
        return self.name


NOT_GIVEN: Final[Any] = _Absent.NOT_GIVEN
"""The default where `None` is a key like any other."""

STRATEGIES = ("broadcast", "shuffle", "skew")
_STEPPED_ITEMS = 40


def trace(
    pipe: Pipe[Any],
    key: Any = NOT_GIVEN,
    sample: int | None = None,
    large: bool = False,
    options: Options | None = None,
) -> Trace:
    """Trace `pipe` on all of a small input; else on a sample, or on the records of one key."""
    if sample is not None and whole_number("sample", sample, 1) > narrowing.MAX_SAMPLE:
        raise UsageError(f"sample can be at most {narrowing.MAX_SAMPLE:,} records, not {sample:,}.")
    with cancelled_by((options or Options()).cancel):
        return Trace(Recording.of(pipe.node, () if key is NOT_GIVEN else (key,), sample), large)


class Trace(Displayed):
    """A small run, phase by phase. Holds every record of every phase.

    `jobs` has the phases of each shuffle, and `phases` those of the first by name. `label` says
    which part of a large input was traced, and `sampled` whether the results are a sample's.
    `large` shows it in large type.
    """

    def __init__(self, recording: Recording, large: bool = False) -> None:
        self._recording, self.large = recording, large
        self.label, self.sampled = recording.narrowed.label, recording.narrowed.sampled
        self.jobs = recording.jobs

    @property
    def phases(self) -> dict[str, Phase]:
        return {phase.name: phase for phase in self.jobs[0].phases}

    @property
    def outputs(self) -> list[Item]:
        return [item for machine in self.jobs[-1].phases[-1].items for item in machine]

    def collect(self) -> list[Any]:
        """The records that the traced run gave."""
        return [item.record for item in self.outputs]

    def inputs_of(self, output: Any) -> list[Any]:
        """The records read that are behind an output, given as the record or as its key."""
        lit = self._lit(output)
        read = (item for job in self.jobs for machine in job.phases[0].items for item in machine)
        return [item.record for item in read if item in lit and not item.parents]

    def _lit(self, output: Any) -> set[Item]:
        if isinstance(output, Item):
            return behind(output)
        wanted = canonical(frozen(output))
        chosen = [item for item in self.outputs if canonical(frozen(item.record)) == wanted]
        if not chosen:
            keyed = {group for job in self.jobs for group in job.groups if group.key == wanted}
            chosen = [item for item in self.outputs if not keyed.isdisjoint(behind(item))]
        if not chosen:
            raise UsageError(
                f"{brief(output)} is neither an output of this trace nor a key of one."
            )
        return behind(*chosen)

    def with_options(
        self,
        *,
        combine: bool | None = None,
        partitioner: Any = None,
        partitions: int | None = None,
        strategy: str | None = None,
        job: int = 0,
    ) -> Trace:
        """The same records traced again, with other options for one job's shuffle."""
        if partitioner is not None and not callable(partitioner):
            raise UsageError(f"{brief(partitioner)} is not a partitioner or a function (key, n).")
        if partitioner is not None and not isinstance(partitioner, Partitioner):
            partitioner = Custom(partitioner)
        given = {
            "combine": combine,
            "partitioner": partitioner,
            "partitions": partition_count(partitions),
            "strategy": None if strategy is None else one_of("strategy", strategy, STRATEGIES),
        }
        changes = {name: value for name, value in given.items() if value is not None}
        chosen = self._job(job)
        allowed = options_of(replace(chosen, strategy=strategy or chosen.strategy))
        if refused := [name for name in changes if name not in allowed]:
            raise UsageError(f"{chosen.title} has no {refused[0]} to change.")
        if chosen.node is None:
            return self
        return Trace(self._recording.changed(chosen.node, changes), self.large)

    def _job(self, index: int) -> Job:
        if whole_number("job", index) >= len(self.jobs):
            raise UsageError(f"This trace has {counted(len(self.jobs), 'job')}, counted from 0.")
        return self.jobs[index]

    def to_pandas(self) -> pd.DataFrame:
        """A row for each record in each phase: `job`, `phase`, `machine` and `record`."""
        import pandas as pd

        rows = [
            (number, phase.name, f"{phase.where} {index}", record)
            for number, job in enumerate(self.jobs)
            for phase in job.phases
            for index, machine in enumerate(phase.machines)
            for record in machine
        ]
        return pd.DataFrame(rows, columns=["job", "phase", "machine", "record"])

    @property
    def sentence(self) -> str:
        read = sum(not i.parents for job in self.jobs for m in job.phases[0].items for i in m)
        broadcasts = sum(job.copied is not None for job in self.jobs)
        shuffles = sum(job.shuffles for job in self.jobs)
        through = counted(shuffles, "shuffle") if shuffles else "no shuffle"
        through += f" and {counted(broadcasts, 'broadcast')}" if broadcasts else ""
        return (
            f"{counted(read, 'record')} in, {through}, {counted(len(self.outputs), 'record')} out."
        )

    def _remarks(self) -> list[str]:
        more = bool(loops.unfinished(self._recording.narrowed.end))
        rest = (
            f"A loop's rounds after the first {loops.UNROLLED_ROUNDS}, and a loop within a loop, "
            "are drawn as one step."
        )
        lost = self._recording.narrowed.followed is not None and not self.outputs
        notes = [self.label, "Nothing of it is in the answer." * lost, rest * more]
        return [*filter(None, notes), *self._recording.moves]

    def parts(
        self, phase: str | None = None, output: Any = NOT_GIVEN, job: int | None = None
    ) -> Iterator[Html]:
        lit = None if output is NOT_GIVEN else self._lit(output)
        yield html.text(*[html.badge("sample", "warn")] * self.sampled, self.sentence)
        yield from map(html.note, self._remarks())
        if lit is not None:
            shown = show(output.record if isinstance(output, Item) else output)
            inputs = counted(len(self.inputs_of(output)), "input record")
            yield html.text("Lit up: ", html.code(shown), f", from {inputs}.")
        every = job is None and phase is None
        for one in self.jobs if every else [self._job(job or 0)]:
            if len(self.jobs) > 1:
                yield html.heading(f"Job {self.jobs.index(one) + 1}: ", html.code(one.title))
            if phase is None:
                yield from trace_page.rows(one, one.phases, lit)
            else:
                names = [other.name for other in one.phases]
                at = names.index(one_of("phase", phase, names))
                yield from trace_page.rows(
                    one, one.phases[max(at - 1, 0) : at + 1], lit, _STEPPED_ITEMS
                )

    def html(
        self, *, phase: str | None = None, output: Any = NOT_GIVEN, job: int | None = None
    ) -> Html:
        """The static form: every phase, or one under the phase before. `output` is lit up."""
        size = trace_page.LARGE if self.large else ""
        return html.block(html.tag("div", *self.parts(phase, output, job), style=size))

    def _repr_html_(self) -> str:
        return str(self.html())

    def widget(self) -> ipywidgets.Widget:
        """The controls and the picture as one widget, to place in a layout of your own."""
        from workbench.display.trace_controls import TraceControls

        return TraceControls(self).with_picture()

    def _ipython_display_(self) -> None:
        from workbench.display.trace_controls import TraceControls

        TraceControls(self).display()

    def __repr__(self) -> str:
        lines = [f"Trace: {self.sentence}", *self._remarks()]
        for number, job in enumerate(self.jobs, 1):
            lines += [f"Job {number}: {job.title}"] * (len(self.jobs) > 1)
            lines += trace_page.lines(job)
        return "\n".join(lines)


def options_of(job: Job) -> tuple[str, ...]:
    """The options of a job's shuffle that can be changed."""
    node = job.node
    if isinstance(node, nodes.Aggregate):
        routing = ("partitioner", "partitions") if node.key else ()
        return (*routing, "combine") if node.aggregator.combines else routing
    if isinstance(node, nodes.Join):
        return ("strategy", *("partitioner", "partitions") * (job.strategy != "broadcast"))
    return ("partitions",) if node else ()

"""A chain's answer, with what was measured while it was computed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from workbench.core.errors import Location, UsageError, brief
from workbench.core.wording import counted, show
from workbench.diagnose.skew.stages import cut_short_by_limit, in_a_round
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.display.shuffle import JoinSummary, Shuffle
from workbench.engine import Result, execute
from workbench.engine.measurements import Measurements, Trapped
from workbench.engine.options import Options

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from workbench.api.pipe import Pipe
    from workbench.display.advice import Advice
    from workbench.display.beside import SideBySide
    from workbench.display.projection import Projection
    from workbench.engine.driver.planner import Planner

T = TypeVar("T")

SHOWN_RECORDS = 10
SHOWN_TRAPPED = 5
SHOWN_SHUFFLES = 6


def run(pipe: Pipe[T], options: Options) -> Run[T]:
    """Run `pipe` with measurements on."""

    def whole(job: Planner) -> Result:
        for node in cut_short_by_limit(pipe.node):
            job.keep(node)
        return job.result(pipe.node)

    result, measurements = execute([pipe.node], whole, replace(options, measure=True))
    return Run(pipe, result, measurements)


class Run(Displayed, Generic[T]):
    """The answer, each shuffle and its skew. Holds the result, and the largest keys' counts."""

    def __init__(self, pipe: Pipe[T], result: Result, measurements: Measurements) -> None:
        self.pipe, self.result, self.measurements = pipe, result, measurements

    def collect(self) -> list[T]:
        """The records that this run gave."""
        return self.result.rows()

    def to_pandas(self) -> pd.DataFrame:
        return self.result.to_pandas()

    @property
    def seconds(self) -> float:
        return self.measurements.seconds

    @property
    def trapped(self) -> list[Trapped]:
        """The records set aside by `on_error="trap"`, each with its step, error, file and line."""
        return self.measurements.trapped

    @cached_property
    def shuffles(self) -> list[Shuffle]:
        logs = enumerate(self.measurements.shuffles, 1)
        return [Shuffle(log, self.measurements, number) for number, log in logs]

    def _one_a_step(self) -> list[Shuffle]:
        """The shuffles, with each of a loop's only in its worst round."""
        worst: dict[object, Shuffle] = {}
        for shuffle in sorted(self.shuffles, key=lambda s: (not s.skew.cause, -s.largest_load)):
            node = shuffle.log.node
            step = (node.call.position, node.call.site, shuffle.title, shuffle.log.kind)
            worst.setdefault(step if in_a_round(node) else node, shuffle)
        return sorted(worst.values(), key=lambda shuffle: shuffle.number)

    @cached_property
    def skewed(self) -> list[Shuffle]:
        """The skewed shuffles. One that a loop repeats is listed once, in its worst round."""
        return [shuffle for shuffle in self._one_a_step() if shuffle.skew.cause]

    @cached_property
    def joins(self) -> list[JoinSummary]:
        """Each join, with its unmatched records counted."""
        logs = self.measurements.joins
        return [JoinSummary(log, self.measurements) for log in logs if not log.node.lookup]

    def advise(self) -> Advice:
        """The remedies that would lower a skewed shuffle's largest load, best first."""
        from workbench.display.advice import Advice

        return Advice(self)

    def scale(self, workers: Iterable[int] | int = (8, 32, 128, 1000)) -> Projection:
        """Project from the measured keys what more machines would gain."""
        from workbench.display.projection import Projection

        return Projection(self.measurements, workers)

    def beside(
        self, other: Run[Any], *, names: tuple[str, str] = ("before", "after")
    ) -> SideBySide:
        """This run's shuffles next to another's."""
        from workbench.display.beside import SideBySide

        if not isinstance(other, Run):
            raise UsageError(f"beside takes a run, such as pipe.run(), not {brief(other)}.")
        return SideBySide(self, other, names)

    def save_report(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one self-contained page with the code, results and pictures."""
        from workbench.display.report import save

        save(self, path, overwrite)

    def plot_timeline(self) -> Figure:
        """When each task ran, and on which worker."""
        from workbench.display.plots.timeline import timeline_figure

        return timeline_figure(self.measurements.tasks, self.measurements.stages)

    @property
    def summary(self) -> str:
        """The outcome, in a sentence."""
        skewed = sum(shuffle.skew.cause is not None for shuffle in self.shuffles)
        shuffles = counted(len(self.shuffles), "shuffle") if self.shuffles else "no shuffle"
        sentence = f"{counted(len(self.result), 'record')}, with {shuffles}."
        if skewed:
            which = (
                "It is" if len(self.shuffles) == 1 else f"{skewed} {'are' if skewed > 1 else 'is'}"
            )
            sentence += f" {which} skewed: advise() says what would help."
        elif any(join.multiplies_unevenly for join in self.joins):
            sentence += " A join is skewed: it multiplies records."
        return sentence

    @property
    def recoveries(self) -> list[str]:
        """A sentence for each task that was redone. Which others died with a worker is chance."""
        return [
            f"A worker was lost, so chunk {task.partition} of stage {task.stage + 1} was redone "
            "from its input. Its records count once, and the answer is unchanged."
            for task in self.measurements.tasks
            if task.attempts > 1
        ]

    def _shown_shuffles(self) -> list[Shuffle]:
        skewed_first = sorted(self._one_a_step(), key=lambda shuffle: shuffle.skew.cause is None)
        return sorted(skewed_first[:SHOWN_SHUFFLES], key=lambda shuffle: shuffle.number)

    def _shown_joins(self) -> list[JoinSummary]:
        """Of a loop's joins, those of its first round."""
        first: dict[object, JoinSummary] = {}
        for join in self.joins:
            node = join.log.node
            first.setdefault((node.call.site, join.title) if in_a_round(node) else node, join)
        return list(first.values())[:SHOWN_SHUFFLES]

    def _left_out(self) -> list[str]:
        counts = {
            "shuffles": (len(self._shown_shuffles()), len(self.shuffles)),
            "joins": (len(self._shown_joins()), len(self.joins)),
        }
        return [
            f"Shown: {shown} of {total:,} {name}; .{name} has them all."
            for name, (shown, total) in counts.items()
            if shown < total
        ]

    def _trapped_sentence(self) -> str:
        count = self.measurements.trapped_count
        listing = "them" if count == len(self.trapped) else f"{len(self.trapped):,} of them"
        return f"{counted(count, 'record')} set aside; .trapped lists {listing}."

    def _trapped_rows(self) -> tuple[list[str], list[list[Any]]]:
        rows = [
            [
                t.step,
                show(t.record),
                f"{type(t.error).__name__}: {t.error}",
                str(Location(os.path.basename(t.file), t.line)) if t.file else None,
            ]
            for t in self.trapped[:SHOWN_TRAPPED]
        ]
        width = 4 if any(row[3] for row in rows) else 3
        return ["step", "record", "error", "where"][:width], [row[:width] for row in rows]

    def parts(self, records: int = SHOWN_RECORDS) -> Iterator[Part]:
        yield html.text(self.summary)
        if len(self.result):
            yield html.table(self.result.head(records), limit=None, total=len(self.result))
        if self.measurements.trapped_count:
            yield html.text(html.badge("trapped", "warn"), self._trapped_sentence())
            yield html.grid(*self._trapped_rows())
        for join in self._shown_joins():
            yield html.heading("Join: ", html.code(join.title))
            yield html.text(join.sentence)
        for shuffle in self._shown_shuffles():
            yield from shuffle.parts()
        yield from map(html.note, self._left_out())
        for sentence in self.recoveries[:SHOWN_TRAPPED]:
            yield html.text(html.badge("redone", "good"), sentence)
        yield self.plot_timeline

    def __repr__(self) -> str:
        lines = [f"Run: {self.summary}"]
        if len(self.result):
            lines.append(html.text_table(self.result.head(SHOWN_RECORDS)))
        if self.measurements.trapped_count:
            lines += [self._trapped_sentence(), html.text_grid(*self._trapped_rows())]
        lines += map(repr, [*self._shown_joins(), *self._shown_shuffles()])
        return "\n".join([*lines, *self._left_out(), *self.recoveries[:SHOWN_TRAPPED]])

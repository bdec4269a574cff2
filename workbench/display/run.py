"""A chain's answer, with what was measured while it was computed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from workbench.core.errors import Location, UsageError, brief
from workbench.core.wording import clip, counted, show
from workbench.diagnose import counts
from workbench.diagnose.fingerprint import fingerprint
from workbench.diagnose.skew.stages import cut_short_by_limit, in_a_round
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.display.load_bars import KeyColours, key_colours
from workbench.display.shuffle import JoinSummary, Shuffle
from workbench.engine.driver.job import execute
from workbench.engine.driver.result import Result
from workbench.engine.measurements import LEFT_OUT, LeftOutRow, Measurements, Trapped
from workbench.engine.options import Options
from workbench.plan.nodes import Node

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
SHOWN_COUNTERS = 20


class _Remark(NamedTuple):
    """A sentence about a run, with a table of examples if there are any."""

    badge: str
    sentence: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()

    def markup(self) -> html.Html:
        badge = html.badge(self.badge, "plain" if self.badge == "counters" else "warn")
        table = html.grid(self.header, self.rows) if self.rows else ""
        return html.join([html.text(badge, self.sentence), table])

    def __str__(self) -> str:
        return f"{self.sentence}\n{html.text_grid(self.header, self.rows)}".rstrip()


def _place(location: Location | None) -> str | None:
    """Without the folder, which differs between machines."""
    return str(Location(os.path.basename(location.file), location.line)) if location else None


def run(pipe: Pipe[T], options: Options) -> Run[T]:
    """Run `pipe` with measurements on."""

    def whole(job: Planner) -> Result:
        end = job.plan.ends[pipe.node]
        for node in cut_short_by_limit(end):
            job.keep(node)
        result = job.result(pipe.node)
        # The answer is counted under the chain as written, which did not run if a filter moved.
        counted_out = job.runner.measurements.records_out
        counted_out.setdefault(end, counted_out.pop(pipe.node, [len(result)]))
        return result

    result, measurements = execute([pipe.node], whole, replace(options, measure=True))
    return Run(pipe, result, measurements)


def answer(result: Result, node: Node, records: int = SHOWN_RECORDS) -> html.Html:
    """The first records of a result, and the fingerprint of them all."""
    digits = fingerprint(result.partitions, ordered=node.ordered)
    return html.table(result.head(records), limit=None, total=len(result), fingerprint=digits)


class Run(Displayed, Generic[T]):
    """The answer, each shuffle and its skew. Holds the result, and the largest keys' counts."""

    def __init__(self, pipe: Pipe[T], result: Result, measurements: Measurements) -> None:
        self.pipe, self.result, self.measurements = pipe, result, measurements

    def collect(self) -> list[T]:
        """The records that this run gave."""
        return self.result.rows()

    def to_pandas(self, *, key: Sequence[str] | None = None) -> pd.DataFrame:
        return self.result.to_pandas(key)

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the whole answer, the same on any machine."""
        return fingerprint(self.result.partitions, ordered=self.pipe.node.ordered)

    @cached_property
    def steps(self) -> list[counts.StepCount]:
        """The records into and out of each step, and those it left out for a missing value."""
        return list(counts.step_counts(self.measurements).values())

    @property
    def counters(self) -> dict[str, Any]:
        """The totals of `wb.increment`, by name."""
        return counts.counters(self.measurements)

    @property
    def left_out(self) -> list[LeftOutRow]:
        """The rows of files that are no records, each with its `text`, `reason` and `location`."""
        return self.measurements.left_out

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
        return [Shuffle(log, self, number) for number, log in logs]

    @cached_property
    def key_colours(self) -> list[KeyColours]:
        """The colours of each shuffle's keys. A key has the same one in every chart."""
        return key_colours((shuffle.log, shuffle.skew.keys) for shuffle in self.shuffles)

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

    def plot_answer(self) -> Figure:
        """The first records as a picture, for where text would be compared by nbval."""
        from workbench.display.plots.style import text_figure

        table = html.text_table(self.result.head(SHOWN_RECORDS))
        return text_figure("The answer", f"{self.summary}\n{table}")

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

    def _not_shown(self) -> list[str]:
        shares = {
            "shuffles": (len(self._shown_shuffles()), len(self.shuffles)),
            "joins": (len(self._shown_joins()), len(self.joins)),
        }
        return [
            f"Shown: {shown} of {total:,} {name}; .{name} has them all."
            for name, (shown, total) in shares.items()
            if shown < total
        ]

    def _trapped(self) -> Iterator[_Remark]:
        if count := self.measurements.trapped_count:
            listing = "them" if count == len(self.trapped) else f"{len(self.trapped):,} of them"
            rows = [
                [t.step, show(t.record), f"{type(t.error).__name__}: {t.error}", _place(t.location)]
                for t in self.trapped[:SHOWN_TRAPPED]
            ]
            width = 4 if any(row[3] for row in rows) else 3
            sentence = f"{counted(count, 'record')} set aside; .trapped lists {listing}."
            header = ["step", "record", "error", "where"][:width]
            yield _Remark("trapped", sentence, header, [row[:width] for row in rows])

    def _remarks(self) -> Iterator[_Remark]:
        if count := counts.totals(self.measurements)[LEFT_OUT]:
            rows = [[_place(r.location), r.reason, r.text] for r in self.left_out[:SHOWN_TRAPPED]]
            what = "1 row of the input is no record"
            what = what if count == 1 else f"{count:,} rows of the input are no records"
            yield _Remark("left out", f"{what}; see .left_out.", ["where", "reason", "row"], rows)
        for step in self.steps:
            if step.missing:
                records = counted(step.missing, "record")
                yield _Remark("missing", f"{step.step} left out {records} for a missing value.")
        if counters := self.counters:
            listed = [[name, total] for name, total in counters.items()][:SHOWN_COUNTERS]
            sentence = f"{counted(len(counters), 'counter')}, in .counters."
            yield _Remark("counters", sentence, ["counter", "total"], listed)

    def remarks(self) -> Iterator[html.Html]:
        """What the run left out, and what it counted."""
        return (remark.markup() for remark in self._remarks())

    def _step_table(self) -> tuple[list[str], list[list[str]]]:
        rows = [
            [clip(step, 60), *(html.Figures("–" if n is None else f"{n:,}") for n in (into, out))]
            for step, into, out, _ in self.steps
        ]
        return ["step", "records in", "records out"], rows

    def parts(self, records: int = SHOWN_RECORDS) -> Iterator[Part]:
        yield html.text(self.summary)
        if total := len(self.result):
            head = self.result.head(records)
            yield html.table(head, limit=None, total=total, fingerprint=self.fingerprint)
        yield from (remark.markup() for remark in self._trapped())
        yield from self.remarks()
        yield html.grid(*self._step_table())
        yield from (html.note(move.sentence) for move in self.measurements.moves)
        for join in self._shown_joins():
            yield html.heading("Join: ", html.code(join.title))
            yield html.text(join.sentence)
        for shuffle in self._shown_shuffles():
            yield from shuffle.parts()
        yield from map(html.note, self._not_shown())
        for sentence in self.recoveries[:SHOWN_TRAPPED]:
            yield html.text(html.badge("redone", "good"), sentence)
        yield self.plot_timeline

    def __repr__(self) -> str:
        lines = [f"Run: {self.summary}"]
        if len(self.result):
            lines.append(html.text_table(self.result.head(SHOWN_RECORDS)))
            lines.append(html.FINGERPRINT + self.fingerprint)
        lines += map(str, [*self._trapped(), *self._remarks()])
        lines.append(html.text_grid(*self._step_table()))
        lines += (move.sentence for move in self.measurements.moves)
        lines += map(repr, [*self._shown_joins(), *self._shown_shuffles()])
        return "\n".join([*lines, *self._not_shown(), *self.recoveries[:SHOWN_TRAPPED]])

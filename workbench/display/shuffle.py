"""One shuffle, and one join, of a run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from workbench.core.arguments import whole_number
from workbench.core.errors import UsageError
from workbench.core.wording import counted, listed, percent
from workbench.diagnose.skew import loads, stages
from workbench.diagnose.skew.causes import Skew, diagnose, diagnose_broadcast, worst_pairing
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.engine.measurements import JoinLog, Measurements, ShuffleLog
from workbench.plan.stages import describe

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from workbench.display.load_bars import KeyColours
    from workbench.display.run import Run

HOT_KEYS = 10


class Shuffle(Displayed):
    """What crossed from the mappers to the reducers."""

    def __init__(self, log: ShuffleLog, run: Run[Any], number: int) -> None:
        self.log, self.number = loads.with_keys_as_written(log), number
        self._run, self._measurements = run, run.measurements

    @property
    def colours(self) -> KeyColours:
        return self._run.key_colours[self.number - 1]

    @property
    def title(self) -> str:
        """The steps that caused it, as code."""
        return describe(self.log.node.call)

    @property
    def mappers(self) -> int:
        return len(self.log.mappers)

    @property
    def reducers(self) -> int:
        return len(self.log.reducers)

    @property
    def records_in(self) -> int:
        """The records that the mappers gave, before the combiner."""
        return loads.records_in(self.log)

    @property
    def records_sent(self) -> int:
        return int(self.log.sent.sum())

    @property
    def largest_load(self) -> int:
        """The records that the busiest reducer received."""
        return max(loads.reducer_loads(self.log), default=0)

    @property
    def largest_chunk(self) -> int:
        """The records that the busiest mapper handled."""
        return max((size for side in self._chunks() for size in side), default=0)

    def _chunks(self) -> list[list[int]]:
        sides = stages.sides(self.log)
        return [stages.chunk_loads(self.log, side, self._measurements) for side in sides]

    @property
    def matrix(self) -> pd.DataFrame:
        """Records sent: a row for each mapper, a column for each reducer."""
        import pandas as pd

        return pd.DataFrame(self.log.sent, copy=True).rename_axis(index="mapper", columns="reducer")

    @property
    def partitions(self) -> pd.DataFrame:
        """A row for each reducer: its `records`, `keys`, `bytes` and `seconds`."""
        import pandas as pd

        rows = [(r.records, r.keys, r.bytes, r.seconds) for r in self.log.reducers]
        frame = pd.DataFrame(rows, columns=["records", "keys", "bytes", "seconds"])
        return frame.rename_axis(index="reducer")

    @property
    def hot_keys(self) -> list[tuple[Any, int]]:
        """The largest keys as `(key, records before the combiner)`. The counts are exact."""
        return [(load.key, load.records_in) for load in loads.ranked_keys(self.log)[:HOT_KEYS]]

    def keys_of(self, reducer: int) -> pd.DataFrame:
        """One reducer's largest keys, with their records before and after the combiner."""
        import pandas as pd

        if whole_number("reducer", reducer) >= self.reducers:
            raise UsageError(f"The reducers are 0 to {self.reducers - 1}, not {reducer}.")
        keys = self.log.reducers[reducer].top_keys
        return pd.DataFrame(
            {
                "key": pd.Series([load.key for load in keys], dtype=object),
                "records_in": pd.Series([load.records_in for load in keys], dtype="int64"),
                "records_sent": pd.Series([load.records_sent for load in keys], dtype="int64"),
            }
        )

    @cached_property
    def skew(self) -> Skew:
        return diagnose(self.log, self._measurements)

    @property
    def summary(self) -> str:
        """What was sent, in a sentence."""
        before, sent = self.records_in, self.records_sent
        keys = loads.key_count(self.log) if self.log.combined or sent >= before else 0
        what = counted(sent, "record") + (f" with {counted(keys, 'key')}" if keys else "")
        sentence = (
            f"{counted(self.mappers, 'mapper')} sent {what} to {counted(self.reducers, 'reducer')}"
        )
        if sent < before and self.log.combined:
            return f"{sentence}, combined from {before:,} ({percent(1 - sent / before)} fewer)."
        if sent < before:
            return f"{sentence}: only those of their {before:,} that could be within the limit."
        if sent > before:
            return f"{sentence}, {sent - before:,} of them copies for split keys."
        return f"{sentence}."

    def plot(self) -> Figure:
        """All of this shuffle's pictures as one."""
        from workbench.display.plots.shuffle import overview

        return overview(self.log, self.colours)

    def plot_load(self, selected: int | None = None) -> Figure:
        """Each reducer's load, split by its largest keys. `selected` marks one reducer."""
        from workbench.display.plots.shuffle import load_figure

        return load_figure(self.log, self.colours, selected)

    def plot_matrix(self) -> Figure:
        """Records sent from each mapper to each reducer, and the combiner's effect."""
        from workbench.display.plots.shuffle import matrix_figure

        return matrix_figure(self.log, self.colours)

    def plot_keys(self) -> Figure:
        """Key frequency by rank."""
        from workbench.display.plots.shuffle import keys_figure

        return keys_figure(self.log, self.colours)

    def plot_chunks(self) -> Figure:
        """The records that each mapper handled."""
        from workbench.display.plots.shuffle import chunks_figure

        return chunks_figure(self._chunks())

    def verdict(self) -> html.Html:
        """The skew's sentence, after a badge that names its cause."""
        skew = self.skew
        word = skew.cause or ("absorbed" if skew.absorbed else "no skew")
        return html.text(html.badge(word, "warn" if skew.cause else "good"), skew.sentence)

    def words(self) -> html.Html:
        heading = html.heading(f"Shuffle {self.number}: ", html.code(self.title))
        return html.join([heading, self.verdict(), html.note(self.summary)])

    def parts(self) -> Iterator[Part]:
        yield self.words()
        if any(finding.at_mappers for finding in self.skew.findings):
            yield self.plot_chunks
        yield self.plot

    def __repr__(self) -> str:
        return f"Shuffle {self.number}: {self.title}\n  {self.skew.sentence}\n  {self.summary}"


class JoinSummary:
    """How many records a join matched. An inner join drops the unmatched ones."""

    def __init__(self, log: JoinLog, measurements: Measurements) -> None:
        self.log, self._measurements = log, measurements
        self.title, self.how, self.strategy = log.node.call.label, log.node.how, log.strategy
        self.left_records, self.right_records = log.left_records, log.right_records
        self.left_unmatched, self.right_unmatched = log.left_unmatched, log.right_unmatched
        self.records_out, self.split_keys = log.records_out, log.split_keys

    @cached_property
    def skew(self) -> Skew:
        """The skew of its shuffle or, where it was broadcast, of the chunks that it made."""
        for shuffle in self._measurements.shuffles:
            if shuffle.node is self.log.node:
                return diagnose(shuffle, self._measurements)
        return diagnose_broadcast(self.log, self._measurements)

    @property
    def multiplies_unevenly(self) -> bool:
        """Whether it is skewed with no shuffle to say so."""
        return self.strategy == "broadcast" and self.skew.cause is not None

    @property
    def sentence(self) -> str:
        method = {
            "shuffle": "Both sides were shuffled",
            "broadcast": f"The {self.log.broadcast_side} side was broadcast",
            "skew": "Both sides were shuffled"
            + (f", with {listed(self.split_keys)} split over reducers" if self.split_keys else ""),
        }[self.strategy]
        left = _unmatched("left", self.left_unmatched, self.left_records, self.how, "anti")
        right = _unmatched("right", self.right_unmatched, self.right_records, self.how)
        matches = f"{left} {right}"
        if (
            self.left_records
            and self.right_records
            and not self.left_unmatched + self.right_unmatched
        ):
            matches = "Every record has a match."
        sentence = f"{method}, giving {counted(self.records_out, 'record')}. {matches}"
        if any(self.log.node.call in move.passed for move in self._measurements.moves):
            sentence += (
                " A later filter ran first, so these counts are of what it left, and a record "
                "whose partner it dropped has no match."
            )
        if self.multiplies_unevenly:
            sentence += f" {self.skew.sentence}"
        elif self.records_out > 2 * (self.left_records + self.right_records):
            sentence += " Keys repeat on both sides, so the join multiplies records."
            sentence += worst_pairing(self.log.multiplied)
        return sentence

    def __repr__(self) -> str:
        return f"Join: {self.title}\n  {self.sentence}"


def _unmatched(side: str, unmatched: int, total: int, how: str, *also_kept_by: str) -> str:
    if not unmatched:
        return f"Every {side} record has a match." if total else f"The {side} side is empty."
    fate = "kept" if how in (side, "outer", *also_kept_by) else "left out"
    verb = "has" if unmatched == 1 else "have"
    return f"{unmatched:,} of {counted(total, f'{side} record')} {verb} no match ({fate})."

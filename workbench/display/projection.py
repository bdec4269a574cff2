"""What a run would gain from more machines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from workbench.core.arguments import whole_number
from workbench.core.errors import UsageError
from workbench.core.wording import counted, percent, show
from workbench.diagnose.skew.projection import project
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.display.html import Figures
from workbench.engine.measurements import Measurements
from workbench.plan.stages import describe

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_WORKERS = 100_000
MAX_COUNTS = 1_000
_CAVEAT = (
    "This is a projection from the measured keys, with one mapper and one reducer on each machine. "
    "It counts the busiest machine's records, and leaves out start-up and network time."
)


class Projection(Displayed):
    """A projection, not a measurement, of the speed-up on each number of `workers`.

    `key` sets the `ceiling` that no number of machines can pass; `ceiling` is `None` if none does.
    """

    def __init__(self, measurements: Measurements, workers: Iterable[int] | int) -> None:
        self.workers = _counts(workers)
        logs = measurements.shuffles
        each = [project(log, measurements, self.workers) for log in logs]
        work = sum(shuffle.work for shuffle in each)
        by_count = [sum(s.busiest[i] for s in each) for i in range(len(self.workers))]
        self.largest_loads = [
            round(max((s.busiest[i] for s in each), default=0)) for i in range(len(self.workers))
        ]
        self.speedups = [
            work / busiest if work else float(count)
            for count, busiest in zip(self.workers, by_count, strict=True)
        ]
        self.key: Any = None
        self.ceiling: float | None = None
        if not work:
            self.sentence = "Nothing is shuffled, so no key limits the projected speed-up."
            return
        most, gain = max(zip(self.workers, self.speedups, strict=True))
        reach = f"{counted(most, 'machine')} would be {_times(gain)} as fast as one"
        worst, log = max(zip(each, logs, strict=True), key=lambda pair: pair[0].key_load)
        if not worst.key_load:
            self.sentence = f"Projected: {reach}. No key has to meet whole in one place."
            return
        self.key, self.ceiling = worst.key, work / sum(shuffle.key_load for shuffle in each)
        where = f" in {describe(log.node.call)}" if len(logs) > 1 else ""
        self.sentence = (
            f"Projected: {reach}. The key {show(worst.key, 40)} sets the ceiling at "
            f"{_times(self.ceiling)}: its {counted(round(worst.key_load), 'record')}{where} "
            "must meet in one place."
        )

    def to_pandas(self) -> pd.DataFrame:
        """A row for each number of `workers`, with its projected `largest_load` and `speedup`."""
        import pandas as pd

        columns = {"largest_load": self.largest_loads, "speedup": self.speedups}
        return pd.DataFrame({"workers": self.workers, **columns})

    def plot(self) -> Figure:
        from workbench.display.plots.lettering import key_name
        from workbench.display.plots.what_if import scale_figure

        return scale_figure(self.workers, self.speedups, self.ceiling, key_name(self.key))

    def _table(self) -> tuple[list[str], list[list[Figures]]]:
        rows = [
            list(
                map(
                    Figures,
                    (f"{count:,}", f"{load:,}", _times(gain), percent(min(gain / count, 1))),
                )
            )
            for count, load, gain in zip(
                self.workers, self.largest_loads, self.speedups, strict=True
            )
        ]
        return ["machines", "largest load", "speed-up", "machines in use"], rows

    def parts(self) -> Iterator[Part]:
        yield html.text(self.sentence)
        yield self.plot
        yield html.grid(*self._table())
        yield html.note(_CAVEAT)

    def __repr__(self) -> str:
        return "\n".join([self.sentence, html.text_grid(*self._table()), _CAVEAT])


def _times(gain: float) -> str:
    return f"{gain:.1f}×" if gain < 100 else f"{gain:,.0f}×"


def _counts(workers: Iterable[int] | int) -> list[int]:
    given = workers if isinstance(workers, Iterable) and not isinstance(workers, str) else [workers]
    counts = [
        whole_number("workers", n, 1) for n, _ in zip(given, range(MAX_COUNTS + 1), strict=False)
    ]
    if not 0 < len(counts) <= MAX_COUNTS or max(counts) > MAX_WORKERS:
        raise UsageError(
            f"workers takes 1 to {MAX_COUNTS:,} numbers of machines, each at most {MAX_WORKERS:,}."
        )
    return counts

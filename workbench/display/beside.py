"""Two runs, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.core.errors import UsageError
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.display.html import Figures
from workbench.display.shuffle import Shuffle

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from workbench.display.run import Run

Pair: TypeAlias = tuple[Shuffle | None, Shuffle | None]

_SHOWN_PAIRS = 6
_MEASURES: dict[str, Callable[[Shuffle], str]] = {
    "reducers": lambda shuffle: f"{shuffle.reducers:,}",
    "records in": lambda shuffle: f"{shuffle.records_in:,}",
    "records sent": lambda shuffle: f"{shuffle.records_sent:,}",
    "largest load": lambda shuffle: f"{shuffle.largest_load:,}",
    "over the mean": lambda shuffle: f"{shuffle.skew.ratio:.1f}×",
    "largest chunk": lambda shuffle: f"{shuffle.largest_chunk:,}",
    "skew": lambda shuffle: shuffle.skew.cause or ("absorbed" if shuffle.skew.absorbed else "none"),
}


class SideBySide(Displayed):
    """The shuffles of two runs in `pairs`. `None` stands for one that a run does not have."""

    def __init__(self, before: Run[Any], after: Run[Any], names: tuple[str, str]) -> None:
        if not isinstance(names, tuple | list) or len(names) != 2:
            raise UsageError("names takes two names, one for each run.")
        self.before, self.after, self.names = before, after, list(map(str, names))
        self.pairs = _paired(before.shuffles, after.shuffles)

    @property
    def sentence(self) -> str:
        first, second = self.names
        if not self.pairs:
            return "Neither run shuffles."
        changes = (
            ("largest load", [_most(run, "largest_load") for run in (self.before, self.after)]),
            ("largest chunk", [_most(run, "largest_chunk") for run in (self.before, self.after)]),
        )
        if not self.before.shuffles or not self.after.shuffles:
            return f"Only one run shuffles ({first if self.before.shuffles else second})."
        for name, (old, new) in changes:
            if old != new:
                verb = "falls" if new < old else "rises"
                return f"The {name} {verb} from {old:,} records ({first}) to {new:,} ({second})."
        return f"The largest load is {changes[0][1][0]:,} records in both runs."

    def plot(self, pair: int | None = None) -> Figure:
        """The loads of one of `pairs`; by default the one whose largest load changed most."""
        from workbench.display.plots.shuffle import beside_figure

        chosen = (
            max(self.pairs, key=_change, default=(None, None)) if pair is None else self.pairs[pair]
        )
        before, after = (shuffle.log if shuffle else None for shuffle in chosen)
        colours = next((shuffle.colours for shuffle in chosen if shuffle), {})
        return beside_figure(before, after, self.names, colours)

    def _table(self, pair: Pair) -> tuple[list[str], list[list[str]]]:
        rows = [
            [name, *(Figures(measure(shuffle) if shuffle else "–") for shuffle in pair)]
            for name, measure in _MEASURES.items()
        ]
        return ["", *self.names], rows

    def parts(self) -> Iterator[Part]:
        yield html.text(self.sentence)
        for index, pair in enumerate(self.pairs[:_SHOWN_PAIRS]):
            yield html.heading(html.code(_title(pair)))
            yield partial(self.plot, index)
            yield html.grid(*self._table(pair))

    def __repr__(self) -> str:
        shown = self.pairs[:_SHOWN_PAIRS]
        tables = (f"{_title(pair)}\n{html.text_grid(*self._table(pair))}" for pair in shown)
        return "\n".join([self.sentence, *tables])


def _most(run: Run[Any], measure: str) -> int:
    return max((int(getattr(shuffle, measure)) for shuffle in run.shuffles), default=0)


def _change(pair: Pair) -> int:
    old, new = (shuffle.largest_load if shuffle else 0 for shuffle in pair)
    return abs(new - old)


def _title(pair: Pair) -> str:
    return next(shuffle.title for shuffle in reversed(pair) if shuffle)


def _paired(before: list[Shuffle], after: list[Shuffle]) -> list[Pair]:
    """Pairs by kind and order, since a remedy may add a repartition or take a join's away."""
    pairs: list[Pair] = []
    for kind in dict.fromkeys(shuffle.log.kind for shuffle in (*before, *after)):
        old, new = ([s for s in run if s.log.kind == kind] for run in (before, after))
        pairs += zip_longest(old, new)
    return pairs

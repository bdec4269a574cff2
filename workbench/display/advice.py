"""What would help a skewed run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from workbench.diagnose.skew.remedies import MULTIPLYING, Adviser, Remedy
from workbench.display import html
from workbench.display.displayed import Displayed, Part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from workbench.display.run import Run


class Advice(Displayed, Sequence[Remedy]):
    """A list of remedies, each shuffle's best first. `notes` says what no remedy can change."""

    def __init__(self, run: Run[Any]) -> None:
        self._remedies: list[Remedy] = []
        self._titles: dict[int, str] = {}
        self._by_hand = False
        notes: list[str] = []
        for shuffle in run.skewed:
            index = shuffle.number - 1
            adviser = Adviser(run.pipe, run.measurements, index, shuffle.skew)
            self._titles[index] = shuffle.title
            self._remedies += adviser.remedies()
            notes += adviser.notes()
            self._by_hand |= adviser.only_by_hand
        notes += [MULTIPLYING for join in run.joins if join.multiplies_unevenly]
        self.notes = list(dict.fromkeys(notes))

    def __len__(self) -> int:
        return len(self._remedies)

    @overload
    def __getitem__(self, index: int) -> Remedy: ...
    @overload
    def __getitem__(self, index: slice) -> list[Remedy]: ...
    def __getitem__(self, index: int | slice) -> Remedy | list[Remedy]:
        return self._remedies[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Advice) and self._remedies == list(other)

    @property
    def sentence(self) -> str:
        if not self._titles and not self.notes:
            return "No shuffle is skewed, so there is nothing to remedy."
        if not self:
            return (
                "No remedy can be applied here."
                if self._by_hand
                else "No change of setting would help."
            )
        count = "One change" if len(self) == 1 else f"{len(self)} changes"
        return f"{count} would help, with the same answer. A remedy's .pipe has it applied."

    def plot(self, shuffle: int | None = None) -> Figure:
        """Each remedy's predicted largest load, for one shuffle; by default the first skewed."""
        from workbench.display.plots.what_if import remedies_figure

        index = next((r.shuffle for r in self), 0) if shuffle is None else shuffle
        chosen = [remedy for remedy in self if remedy.shuffle == index]
        return remedies_figure([(r.title, r.current_load, r.predicted_load) for r in chosen])

    def parts(self) -> Iterator[Part]:
        yield html.text(self.sentence)
        yield from map(html.text, self.notes)
        for index in dict.fromkeys(remedy.shuffle for remedy in self):
            yield html.heading(f"Shuffle {index + 1}: ", html.code(self._titles[index]))
            for place, remedy in enumerate(self):
                if remedy.shuffle == index:
                    name = html.tag("b", remedy.title)
                    yield html.text(html.badge(f"[{place}]"), name, " ", html.code(remedy.change))
                    yield html.note(remedy.sentence)
            yield partial(self.plot, index)

    def __repr__(self) -> str:
        remedies = (f"[{place}] {remedy!r}" for place, remedy in enumerate(self))
        return "\n".join([self.sentence, *self.notes, *remedies])

"""Charts of a lesson's results, in the look of the workbench's own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 620


def bars(pairs: Iterable[tuple[Any, float]], title: str) -> Figure:
    """A bar for each `(name, number)` pair. Its text form has the numbers, which nbval compares.

    >>> bars([("whale", 1200), ("sea", 2 / 3)], "Words")
    <Figure: Words: whale 1,200; sea 0.6667>
    """
    from workbench.display.plots import style

    numbers = list(pairs)
    texts = [f"{n:,.0f}" if abs(n) >= 1000 else f"{n:.4g}" for _, n in numbers]
    listing = "; ".join(f"{name} {text}" for (name, _), text in zip(numbers, texts, strict=True))
    height = 19 * len(numbers) + 10
    figure = style.figure(f"{title}: {listing}", WIDTH, height + 36)
    axes = style.panel(figure, 150, 30, WIDTH - 210, height)
    axes.barh(range(len(numbers)), [number for _, number in numbers], color=style.BLUE)
    for row, (name, number) in enumerate(numbers):
        axes.text(0, row, **style.label(f"{name}  ", ha="right", va="center"))
        axes.text(max(number, 0), row, **style.label(f" {texts[row]}", va="center"))
    axes.set(xticks=[], yticks=[], ylim=(len(numbers) - 0.4, -0.6))
    axes.spines["bottom"].set_visible(False)
    style.caption(axes, title)
    return figure


def curves(
    series: Mapping[str, Iterable[tuple[float, float]]],
    title: str,
    *,
    x: str = "",
    y: str = "",
    log: bool = False,
) -> Figure:
    """A line for each named list of `(x, y)` pairs. `log` makes the y axis logarithmic."""
    from workbench.display.plots import style

    figure = style.figure(title, WIDTH + 120, 250)
    axes = style.panel(figure, 66, 30, WIDTH - 90, 175)
    colours = list(zip(series, cycle(style.COLOURS)))
    for name, colour in colours:
        points = sorted(series[name])
        axes.plot([x for x, _ in points], [y for _, y in points], ".-", color=colour, ms=4, lw=1.3)
    if log:
        axes.set_yscale("log")
    axes.locator_params(axis="x", integer=True)
    if len(series) > 1:
        style.legend(axes, colours)
    style.caption(axes, title, x, y)
    return figure

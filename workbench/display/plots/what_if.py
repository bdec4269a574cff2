"""Pictures of predictions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from workbench.core.wording import clip
from workbench.display.plots import style
from workbench.display.plots.style import BLUE, FAINT, INK, RED, label, short


def remedies_figure(remedies: Sequence[tuple[str, int, int]]) -> Figure:
    """For each remedy's name, the largest load as it is and as predicted."""
    height = 30 * max(len(remedies), 1)
    picture = style.figure("Largest load with each remedy", height=height + 44)
    axes = style.panel(picture, 200, 30, 440, height)
    style.caption(axes, "Largest load, in records")
    axes.spines["bottom"].set_visible(False)
    if not remedies:
        style.say_empty(axes, "No remedies")
        return picture
    names, now, predicted = zip(*remedies, strict=True)
    rows, most = np.arange(len(remedies)), max(now)
    style.boxes(axes, 0, now, rows - 0.34, rows + 0.34, facecolors=FAINT)
    style.boxes(axes, 0, predicted, rows - 0.34, rows + 0.34, facecolors=BLUE)
    for row, name in enumerate(names):
        axes.text(-most * 0.015, row, **label(clip(name, 28), ha="right", va="center"))
        axes.text(predicted[row] + most * 0.012, row, **label(f"{predicted[row]:,}", va="center"))
    axes.set(xlim=(0, most), ylim=(len(remedies) - 0.5, -0.5), xticks=[], yticks=[])
    measured = f"now: {most:,}" if len(set(now)) == 1 else "now"
    entries = [("predicted", BLUE), (measured, FAINT)]
    style.legend(axes, entries, loc="center left", bbox_to_anchor=(1, 0.5))
    return picture


def scale_figure(
    machines: Sequence[int], speedups: Sequence[float], ceiling: float | None, key: str
) -> Figure:
    """Projected speed-up against the ideal, under the ceiling that `key` sets."""
    picture = style.figure("Projected speed-up by number of machines")
    axes = style.panel(picture, 62, 28, 450, 205)
    style.caption(axes, "Speed-up over one machine: a projection", "machines", "times as fast")
    counts, gains = zip(
        *sorted({1: 1.0, **dict(zip(machines, speedups, strict=True))}.items()), strict=True
    )
    most = max(counts[-1], 2)
    (ideal,) = axes.loglog([1, most], [1, most], color=INK, linewidth=1, linestyle=(0, (2, 2)))
    (line,) = axes.loglog(counts, gains, color=BLUE, linewidth=2, marker="o", markersize=5)
    entries: list[tuple[str, Line2D]] = [("projected", line), ("with an even load", ideal)]
    if ceiling is not None and ceiling < most:
        entries.append((f"ceiling: {key}", axes.axhline(ceiling, color=RED, linewidth=1, zorder=1)))
    if len(counts) <= 9:
        for count, gain in zip(counts[1:], gains[1:], strict=True):
            axes.text(count, gain / most**0.04, **label(f"{short(round(gain, 1))}×", va="top"))
        axes.set_xticks(counts)
    axes.set(xlim=(most**-0.03, most**1.09), ylim=(most**-0.12, most**1.05))
    axes.yaxis.set_major_locator(LogLocator(base=10 if most >= 100 else 2))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(short))
        axis.set_minor_locator(NullLocator())
    axes.grid(color=FAINT)
    style.legend(axes, entries)
    return picture

"""A result as a bar chart, a histogram or a line."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from datetime import date
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from workbench.core.errors import UsageError
from workbench.core.missing import is_missing
from workbench.core.wording import bare
from workbench.display.axis_values import any_order, is_number
from workbench.display.plots import style
from workbench.display.plots.lettering import key_name

MAX_BARS = 25
MAX_POINTS = 4000
WIDTH = 620


class Series(NamedTuple):
    """A column of a result."""

    name: str
    values: Sequence[Any]


def bar(names: Series, heights: Series, keep_order: bool) -> Figure:
    """The first records where their order means something, else the largest."""
    pairs = _pairs(names, heights)
    if keep_order:
        shown, which = pairs[:MAX_BARS], "first"
    else:
        shown, which = heapq.nlargest(MAX_BARS, pairs, key=itemgetter(1)), "largest"
    title = f"{heights.name} by {names.name}"
    if len(shown) < len(pairs):
        title += f": the {which} {len(shown)} of {len(pairs):,}"
    tall = 18 * len(shown) + 8
    figure = style.figure(f"Bar chart of {title}", WIDTH, tall + 36)
    labels = [key_name(name, 24) for name, _ in shown]
    margin = min(190, 24 + 9 * max(map(len, labels)))
    axes = style.panel(figure, margin, 30, WIDTH - margin - 20, tall)
    values = np.array([float(value) for _, value in shown])
    places = np.arange(len(shown))
    style.boxes(axes, 0, values, places - 0.38, places + 0.38, facecolors=style.BLUE)
    low, high = min(values.min(), 0), max(values.max(), 0)
    room = (high - low) or 1
    for_figures = max(0.16, 0.021 * len(f"{high:,.0f}"[:19]))
    axes.set(
        xlim=(low, high + room * for_figures), ylim=(len(shown) - 0.4, -0.6), yticks=[], xticks=[]
    )
    axes.spines["bottom"].set_visible(False)
    axes.spines["left"].set_position("zero")
    for place, (name, (_, value)) in enumerate(zip(labels, shown, strict=True)):
        axes.text(low - room * 0.015, place, **style.label(name, ha="right", va="center"))
        figures = f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{float(value):,.5g}"
        axes.text(max(float(value), 0) + room * 0.01, place, **style.label(figures, va="center"))
    _title(axes, title)
    return figure


def histogram(column: Series) -> Figure:
    values = np.array([value for value in column.values if is_number(value)], float)
    if not len(values):
        raise _no_numbers(column)
    low, high = values.min(), values.max()
    if (values == values.round()).all() and max(-low, high) < 2**50:
        step = np.ceil((high - low + 1) / 50)  # whole widths, or some bins would hold more integers
        counts, edges = np.histogram(values, np.arange(low - 0.5, high + step, step))
    else:
        counts, edges = np.histogram(values, min(50, 4 + int(len(values) ** 0.5)))
    figure, axes = _plain(f"Histogram of {column.name}: {len(values):,} values")
    gap = (edges[1] - edges[0]) * 0.05
    style.boxes(axes, edges[:-1] + gap, edges[1:] - gap, 0, counts, facecolors=style.BLUE)
    axes.set(xlim=(edges[0], edges[-1]), ylim=(0, counts.max() * 1.05))
    style.count_axis(axes.yaxis)
    return figure


def line(across: Series, up: Series, keep_order: bool) -> Figure:
    """Points go in rising order; only text may keep the order that the table has."""
    pairs = [pair for pair in _pairs(across, up) if not is_missing(pair[0])]
    if not pairs:
        raise UsageError(f"{across.name} has no values to plot.")
    dated = all(isinstance(x, date) for x, _ in pairs)
    scaled = dated or all(is_number(x) for x, _ in pairs)
    if scaled:
        pairs.sort(key=itemgetter(0))
    elif not keep_order:
        pairs.sort(key=lambda pair: any_order(pair[0]))
    title = f"{up.name} by {across.name}"
    if len(pairs) > MAX_POINTS:
        title += f": the highs and lows of {len(pairs):,} points"
    heights = np.array([y for _, y in pairs], float)
    kept = _extremes(heights)
    figure, axes = _plain(f"Line of {title}")
    xs = [pairs[i][0] for i in kept] if scaled else kept
    axes.plot(xs, heights[kept], color=style.BLUE, marker="o" if len(kept) <= 60 else "", ms=4)
    if dated:
        locator = AutoDateLocator(maxticks=8)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif all(isinstance(x, int) for x, _ in pairs):
        axes.locator_params(axis="x", integer=True)
    elif not scaled:
        axes.set_xticks([])
        for i in style.index_ticks(len(pairs), 6):
            look = style.label(key_name(pairs[i][0], 12), ha="center", va="top")
            axes.text(i, -0.03, transform=axes.get_xaxis_transform(), **look)
    return figure


def _extremes(heights: Any) -> list[int]:
    """Few enough positions to draw quickly, among which is every peak that a pixel could show."""
    if len(heights) <= MAX_POINTS:
        return list(range(len(heights)))
    runs = np.array_split(np.arange(len(heights)), MAX_POINTS // 2)
    return sorted({int(run[pick(heights[run])]) for run in runs for pick in (np.argmin, np.argmax)})


def _pairs(labels: Series, numbers: Series) -> list[tuple[Any, Any]]:
    both = zip(labels.values, numbers.values, strict=True)
    pairs = [pair for pair in both if is_number(pair[1])]
    if not pairs:
        raise _no_numbers(numbers)
    return pairs


def _no_numbers(column: Series) -> UsageError:
    return UsageError(f"{column.name} holds no numbers. Choose another column, or count by it.")


def _plain(title: str) -> tuple[Figure, Axes]:
    figure = style.figure(title, WIDTH, 290)
    axes = style.panel(figure, 64, 30, WIDTH - 90, 220)
    axes.grid(axis="y", color=style.FAINT)
    _title(axes, title)
    return figure, axes


def _title(axes: Axes, title: str) -> None:
    look = style.label(bare(title, 70), fontweight="bold", fontsize=style.FONT_SIZE + 1, va="top")
    axes.figure.text(0.01, 0.99, **look)

"""Pictures of one shuffle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from workbench.core.keys import canonical
from workbench.core.wording import counted, percent
from workbench.diagnose.skew import loads
from workbench.display.load_bars import KeyColours, segments
from workbench.display.plots import style
from workbench.display.plots.lettering import key_name
from workbench.display.plots.style import COLOURS, FAINT, GREY, INK, label, short
from workbench.engine.measurements import ShuffleLog

_HEAT = LinearSegmentedColormap.from_list(
    "heat", ["#56b4e944", "#3d9bd6b0", "#1670adff"]
).with_extremes(bad="#80808014")


def overview(log: ShuffleLog, colours: KeyColours) -> Figure:
    """The load of each reducer, who sent what to whom, key frequency, and the work done."""
    picture = style.figure("Load by reducer and key, records by mapper and reducer", 860, 500)
    draw_load(style.panel(picture, 62, 28, 330, 185), log, colours)
    if log.combined or log.sent.sum() != loads.records_in(log):
        draw_before_after(style.panel(picture, 640, 28, 210, 185), log, colours)
    else:
        _draw_work(style.panel(picture, 660, 28, 190, 185), log)
    draw_matrix(style.panel(picture, 62, 290, 330, 165), log)
    draw_keys(style.panel(picture, 540, 290, 310, 165), log, colours)
    return picture


def load_figure(log: ShuffleLog, colours: KeyColours, selected: int | None = None) -> Figure:
    """Each reducer's load, split by its largest keys. `selected` marks one reducer."""
    picture = style.figure("Load by reducer and key")
    draw_load(style.panel(picture, 62, 28, 500, 205), log, colours, selected)
    return picture


def matrix_figure(log: ShuffleLog, colours: KeyColours) -> Figure:
    """Records sent from each mapper to each reducer, and their total before and after."""
    picture = style.figure("Records sent by mapper and reducer")
    draw_matrix(style.panel(picture, 62, 28, 390, 205), log)
    draw_before_after(style.panel(picture, 540, 28, 210, 205), log, colours)
    return picture


def keys_figure(log: ShuffleLog, colours: KeyColours) -> Figure:
    """How many records the largest keys have, by rank."""
    picture = style.figure("Key frequency by rank")
    draw_keys(style.panel(picture, 62, 28, 680, 205), log, colours)
    return picture


def chunks_figure(sides: Sequence[Sequence[int]]) -> Figure:
    """The records that each mapper handled, given for each side of the shuffle."""
    picture = style.figure("Records in each input chunk", height=190)
    axes = style.panel(picture, 62, 28, 600, 118)
    style.caption(axes, "Records in each input chunk", "mapper", "records")
    fills = [colour for side, colour in zip(sides, COLOURS, strict=False) for _ in side]
    _plain_bars(axes, [size for side in sides for size in side], fills)
    if len(sides) > 1:
        style.legend(axes, list(zip(("left", "right"), COLOURS, strict=False)))
    return picture


def _plain_bars(axes: Axes, sizes: Sequence[int], fills: str | list[str]) -> None:
    places, half = np.arange(len(sizes)), max(0.4, len(sizes) / axes.bbox.width)
    style.boxes(axes, places - half, places + half, 0, sizes, facecolors=fills)
    _frame_bars(axes, sizes)


def _draw_work(axes: Axes, log: ShuffleLog) -> None:
    """What the loads led to: a join may multiply its records, and some records are costly."""
    if log.kind == "join":
        style.caption(axes, "Output of each reducer", "reducer", "records made")
        sizes = [reducer.records_out for reducer in log.reducers]
    else:
        seconds = [max(reducer.own_seconds, 0) for reducer in log.reducers]
        unit, scale = ("milliseconds", 1e3) if max(seconds) > 0.02 else ("microseconds", 1e6)
        style.caption(axes, "Time of each reducer", "reducer", unit)
        sizes = [round(spent * scale) for spent in seconds]
    if not log.sent.any():
        return style.say_empty(axes, "No records")
    _plain_bars(axes, sizes, GREY)


def beside_figure(
    before: ShuffleLog | None, after: ShuffleLog | None, names: Sequence[str], colours: KeyColours
) -> Figure:
    """Two shuffles' loads on one scale, with the same colours for the same keys."""
    picture = style.figure("Load by reducer in two runs", 860)
    logs = [log for log in (before, after) if log]
    top = max((size for log in logs for size in loads.reducer_loads(log)), default=0)
    for left, log, name in zip((62, 410), (before, after), names, strict=True):
        axes = style.panel(picture, left, 28, 275, 205)
        if log:
            _draw_bars(axes, log, colours)
            axes.set_ylim(0, max(top, 1) * 1.1)
        else:
            style.say_empty(axes, "No shuffle")
        style.caption(axes, key_name(name, 30), "reducer", "records" * (left == 62))
    if logs:
        style.legend(axes, _legend_entries(logs[0], colours))
    return picture


def _legend_entries(log: ShuffleLog, colours: KeyColours) -> list[tuple[str, Any]]:
    entries: list[tuple[str, Any]] = [(key_name(key), colour) for key, colour in colours.items()]
    if colours and (others := loads.key_count(log) - len(colours)) > 0:
        entries.append((counted(others, "other key"), GREY))
    return [*entries, ("mean load", Line2D([], [], color=INK, linestyle=(0, (2, 1.5))))]


def draw_load(
    axes: Axes, log: ShuffleLog, colours: KeyColours, selected: int | None = None
) -> None:
    style.caption(axes, "Load of each reducer, by key", "reducer", "records received")
    if not any(loads.reducer_loads(log)):
        return style.say_empty(axes, "No records")
    _draw_bars(axes, log, colours)
    if selected is not None:
        half = max(0.5, len(log.reducers) / 150)
        axes.axvspan(selected - half, selected + half, color="#e69f0038", lw=0, zorder=0)
    style.legend(axes, _legend_entries(log, colours))


def _draw_bars(axes: Axes, log: ShuffleLog, colours: KeyColours) -> None:
    sizes = loads.reducer_loads(log)
    count, largest = len(sizes), max(max(sizes), 1)
    few = count <= 64
    boxes: list[tuple[int, float, float, str]] = []
    dots: list[tuple[int, float, str]] = []
    for index, reducer in enumerate(log.reducers):
        low = 0.0
        for _, records, colour in segments(reducer, colours, largest * (0.02 if few else 1)):
            gap = largest * 0.006 * (few and records > largest * 0.02)
            gap *= low + records < reducer.records
            boxes.append((index, low, low + records - gap, colour))
            low += records
            if few and colour != GREY and records < largest * 0.01:
                # Too thin to see, as after a combiner: a dot shows where the key went.
                below = sum(dot[0] == index for dot in dots)
                dots.append((index, largest * (0.04 + 0.065 * below), colour))
    if boxes:
        # Coloured segments go last and keep a width, so that one spike among 500 bars shows.
        boxes.sort(key=lambda box: box[3] != GREY)
        middles, lows, highs, fills = map(np.array, zip(*boxes, strict=True))
        half = np.where(fills == GREY, 0.4 if few else 0.5, max(0.4, count / 250))
        style.boxes(axes, middles - half, middles + half, lows, highs, facecolors=fills.tolist())
    if dots:
        across, up, tints = zip(*dots, strict=True)
        axes.scatter(across, up, c=tints, s=34, edgecolors="white", linewidths=0.8, zorder=3)
    _frame_bars(axes, sizes)


def _frame_bars(axes: Axes, sizes: Sequence[int]) -> None:
    """Scales for a bar a task, a line at the mean, and the largest bar's number."""
    count, largest = len(sizes), max(max(sizes), 1)
    axes.axhline(sum(sizes) / count, color=INK, linestyle=(0, (4, 3)), linewidth=1)
    busiest = sizes.index(max(sizes))
    number = f"{max(sizes):,}"
    room = count * 4 * (1 + len(number)) / axes.bbox.width  # keeps it clear of the edges
    place = min(max(busiest, room - 0.5), count - room - 0.5)
    axes.text(place, largest * 1.015, **label(number, ha="center", va="bottom"))
    margin = max(0.6, count / 80, (4 - count) / 2 + 0.5)
    axes.set(xlim=(-margin, count - 1 + margin), ylim=(0, largest * 1.12))
    axes.set_xticks(style.index_ticks(count, int(axes.bbox.width) // (22 if count <= 20 else 40)))
    style.count_axis(axes.yaxis)
    axes.grid(axis="y", color=FAINT)


def draw_matrix(axes: Axes, log: ShuffleLog) -> None:
    style.caption(axes, "Records sent, mapper to reducer", "reducer", "mapper")
    if not log.sent.any():
        return style.say_empty(axes, "No records")
    mappers, reducers = log.sent.shape
    largest = int(log.sent.max())
    cells = np.ma.masked_equal(_pooled(_pooled(log.sent, 80).T, 125).T, 0)
    image = axes.imshow(
        cells,
        cmap=_HEAT,
        vmin=0,
        vmax=largest,
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, reducers - 0.5, mappers - 0.5, -0.5),
    )
    axes.spines[:].set_visible(False)
    axes.set_xticks(style.index_ticks(reducers, 12 if reducers <= 20 else 8))
    axes.set_yticks(style.index_ticks(mappers, 8))
    if lefts := sum(mapper.side == "left" for mapper in log.mappers) % mappers:
        axes.axhline(lefts - 0.5, color=style.ORANGE, linewidth=2)
        axes.set_ylabel("mapper: left, then right")
    if mappers <= 8 and reducers <= 8:
        axes.hlines(np.arange(mappers - 1) + 0.5, -0.5, reducers - 0.5, color="#ffffff55", lw=0.6)
        axes.vlines(np.arange(reducers - 1) + 0.5, -0.5, mappers - 0.5, color="#ffffff55", lw=0.6)
        for (row, column), sent in np.ndenumerate(log.sent):
            if sent:
                ink = "white" if sent > 0.5 * largest else INK
                look = label(short(int(sent)), color=ink, fontsize=8, ha="center", va="center")
                axes.text(column, row, **look)
        return None
    scale = axes.inset_axes((1.025, 0, 0.025, 1))
    axes.figure.colorbar(image, cax=scale, ticks=[0, largest], format=FuncFormatter(short))
    scale.spines[:].set_visible(False)
    scale.tick_params(colors=INK, labelsize=style.FONT_SIZE, length=0)


def _pooled(cells: Any, most: int) -> Any:
    """At most `most` rows, each the largest of those it stands for, so that no hot one is lost."""
    starts = np.unique(np.linspace(0, len(cells), most, endpoint=False).astype(int))
    return np.maximum.reduceat(cells, starts)


def draw_before_after(axes: Axes, log: ShuffleLog, colours: KeyColours) -> None:
    before, after = loads.records_in(log), int(log.sent.sum())
    names = ["before", "after"] if log.combined else ["from mappers", "sent"]
    title = "Effect of the limit" if after < before else "No combiner"
    style.caption(axes, "Effect of the combiner" if log.combined else title)
    style.boxes(axes, [-0.3, 0.7], [0.3, 1.3], 0, [before, after], facecolors=GREY)
    candidates = loads.measured_keys(log)[:200]
    coloured = [load for load in candidates if canonical(load.key) in colours]
    fills = [colours[canonical(load.key)] for load in coloured]
    for place, measure in enumerate(("records_in", "records_sent")):
        edges = np.cumsum([0, *(getattr(load, measure) for load in coloured)])
        style.boxes(axes, place - 0.3, place + 0.3, edges[:-1], edges[1:], facecolors=fills)
    top = max(before, after, 1)
    for place, count in enumerate((before, after)):
        axes.text(place, count + top * 0.015, **label(f"{count:,}", ha="center", va="bottom"))
    saved = f"{percent(1 - after / before)} fewer records" if after < before else "records"
    axes.set_xlabel(saved)
    axes.set(xlim=(-0.6, 1.6), ylim=(0, top * 1.12), yticks=[])
    axes.set_xticks([0, 1], names)
    axes.spines["left"].set_visible(False)


def draw_keys(axes: Axes, log: ShuffleLog, colours: KeyColours) -> None:
    keys, total = loads.ranked_keys(log), loads.key_count(log)
    which = f"the largest {len(keys):,} of {total:,} keys" if len(keys) < total else ""
    if not log.combined and log.sent.sum() < loads.records_in(log):
        which = f"the {counted(total, 'key')} sent"
    style.caption(axes, "Key frequency by rank", f"rank, for {which or counted(total, 'key')}")
    if not keys:
        return style.say_empty(axes, "No keys")
    axes.set_ylabel("records")
    counts = np.array([load.records_in for load in keys])
    ranks = np.arange(1, len(keys) + 1)
    fills = [colours.get(canonical(load.key), GREY) for load in keys[:40]]
    if len(keys) <= 40:
        style.boxes(axes, ranks - 0.4, ranks + 0.4, 0, counts, facecolors=fills)
        axes.set(xlim=(0.4, max(len(keys), 4) + 0.6), ylim=(0, counts[0] * 1.2))
        axes.set_xticks([t or 1 for t in style.index_ticks(len(keys) + 1, 9)])
        style.count_axis(axes.yaxis)
    else:
        axes.loglog(ranks, counts, color=GREY, linewidth=2)
        axes.scatter(ranks[:10], counts[:10], c=fills[:10], s=26, zorder=3, linewidths=0)
        axes.set_ylim(10 ** np.floor(np.log10(counts[-1])) * 0.8, counts[0] * 3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(numticks=6))
            axis.set_major_formatter(FuncFormatter(short))
            axis.set_minor_locator(NullLocator())
    axes.grid(axis="y", color=FAINT)
    share = percent(counts[0] / loads.records_in(log))
    top = f"largest: {key_name(keys[0].key)}, {share}"
    axes.text(0.99, 0.99, **label(top, ha="right", va="top", transform=axes.transAxes))

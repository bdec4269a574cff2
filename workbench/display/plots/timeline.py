"""When each task ran, and on which worker."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from workbench.core.wording import clip
from workbench.display.plots import style
from workbench.display.plots.style import FAINT, RED, label
from workbench.engine.measurements import TaskLog

_STAGE_COLOURS = (style.SKY, style.ORANGE, "#2bb38c", style.PINK, style.GREY)
_NAMED_STAGES = 6


def straggler(tasks: Sequence[TaskLog]) -> TaskLog | None:
    """The task that held its stage up the longest, if any took twice its stage's median."""
    by_stage: dict[int, list[float]] = {}
    for task in tasks:
        by_stage.setdefault(task.stage, []).append(task.seconds)
    usual = {stage: statistics.median_low(times) for stage, times in by_stage.items()}
    slow = [task for task in tasks if task.seconds > 2 * usual[task.stage] + 0.02]
    return max(slow, key=lambda task: task.seconds - usual[task.stage], default=None)


def timeline_figure(tasks: Sequence[TaskLog], stages: Sequence[str]) -> Figure:
    """A bar for each task in its worker's row. The straggler and redone tasks are marked."""
    workers = {name: row for row, name in enumerate(dict.fromkeys(t.worker for t in tasks))}
    entries: list[tuple[str, Any]] = [
        (f"{stage + 1}. {_shortened(words)}", _colour(stage))
        for stage, words in enumerate(stages[:_NAMED_STAGES])
    ]
    if len(stages) > _NAMED_STAGES:
        entries.append((f"and {len(stages) - _NAMED_STAGES:,} more stages", "none"))
    slowest = straggler(tasks)
    if slowest:
        words = f"straggler: partition {slowest.partition} of stage {slowest.stage + 1}"
        entries.append((words, Patch(fill=False, edgecolor=RED, linewidth=2)))
    redone = [task for task in tasks if task.attempts > 1]
    if redone:
        hatched = Patch(fill=False, edgecolor=style.INK, hatch="////")
        entries.append(("redone after its worker was lost", hatched))

    height = min(240, 32 * max(len(workers), 1))
    picture = style.figure("Timeline of tasks by worker", 860, height + 84 + 19 * len(entries))
    axes = style.panel(picture, 62, 28, 780, height)
    if not tasks:
        style.caption(axes, "Tasks by worker")
        style.say_empty(axes, "No tasks")
        return picture
    begin = min(task.start for task in tasks)  # before it, workers may have been starting
    end = max(max(task.start + task.seconds for task in tasks) - begin, 1e-6)
    unit, scale = ("seconds", 1) if end >= 2 else ("milliseconds", 1000)
    style.caption(axes, "Tasks by worker", f"{unit} since the first task", "worker")

    def bars(chosen: Sequence[TaskLog], **look: Any) -> None:
        rows = np.array([workers[task.worker] for task in chosen])
        starts = np.array([task.start for task in chosen]) - begin
        widths = np.maximum(np.array([task.seconds for task in chosen]) - end / 800, end / 800)
        style.boxes(
            axes, starts * scale, (starts + widths) * scale, rows - 0.36, rows + 0.36, **look
        )

    bars(tasks, facecolors=[_colour(task.stage) for task in tasks])
    if redone:
        bars(redone, facecolors="none", edgecolors="#ffffffaa", hatch="////")
    if slowest:
        bars([slowest], facecolors="none", edgecolors=RED, linewidths=2.2)
    for task in tasks if len(workers) <= 12 else ():
        if task.seconds > end / 30:
            look = label(str(task.partition), color="#0c141b", ha="center", va="center", fontsize=8)
            middle = task.start - begin + task.seconds / 2
            axes.text(middle * scale, workers[task.worker], **look)
    axes.set(xlim=(0, end * scale * 1.01), ylim=(len(workers) - 0.5, -0.5))
    axes.set_yticks(style.index_ticks(len(workers), 10))
    axes.grid(axis="x", color=FAINT)
    style.legend(axes, entries, loc="upper left", bbox_to_anchor=(0, -42 / height), borderaxespad=0)
    return picture


def _shortened(stage: str) -> str:
    """A stage's steps, each cut alike so that the last still shows."""
    steps = stage.split(" > ")
    return clip(" > ".join(clip(step, max(14, 104 // len(steps) - 3)) for step in steps), 110)


def _colour(stage: int) -> str:
    return _STAGE_COLOURS[stage % len(_STAGE_COLOURS)]

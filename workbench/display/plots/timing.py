"""How long the same work took in different ways."""

from __future__ import annotations

from collections.abc import Mapping

from matplotlib.figure import Figure

from workbench.display.plots import style

_BRIEF = 0.05


def plot_times(seconds: Mapping[str, float]) -> Figure:
    """A bar for each way, with its time."""
    height = 22 * len(seconds)
    brief = len(seconds) > 1 and min(seconds.values()) < _BRIEF
    picture = style.figure("The time that each run took", width=480, height=height + 8 + 20 * brief)
    axes = style.panel(picture, 120, 4, 290, height)
    longest = max(*seconds.values(), 1e-6)
    axes.set(xlim=(0, longest), ylim=(len(seconds) - 0.5, -0.5))
    axes.set_axis_off()
    colours = (style.BLUE, style.GREY)
    for row, (name, spent) in enumerate(seconds.items()):
        style.boxes(axes, 0, spent, row - 0.3, row + 0.3, facecolors=colours[row % 2])
        amount = f"{spent:,.1f} s" if spent >= 1 else f"{spent * 1000:.3g} ms"
        axes.text(-0.02 * longest, row, **style.label(name, ha="right", va="center"))
        axes.text(spent + 0.02 * longest, row, **style.label(amount, va="center"))
    if brief:
        remark = "On so little work, the workers' time is mostly that of handing it out."
        axes.text(-0.39 * longest, len(seconds), **style.label(remark, va="center"))
    return picture

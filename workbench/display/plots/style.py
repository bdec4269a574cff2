"""One look for every figure: colour-blind-safe, and legible on a light or a dark page."""

from __future__ import annotations

import io
import threading
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from workbench.display.load_bars import COLOURS as COLOURS
from workbench.display.load_bars import GREY as GREY
from workbench.display.plots.lettering import lettering

INK: Final = "#7a7a7a"
"""Text and axes. The background is clear, and this grey is as far from white as from black."""
FAINT: Final = "#8888882e"
BLUE, ORANGE, GREEN, PINK, SKY, RED = COLOURS
FONT_SIZE: Final = 9
DPI: Final = 100
PIXEL_RATIO: Final = 1.5
"""Pixels of a PNG for each pixel of the page, so that it is sharp on dense screens."""

_drawing = threading.Lock()  # matplotlib is not thread-safe, and the builder runs in threads


def png(drawn: Figure) -> bytes:
    out = io.BytesIO()
    with _drawing:
        drawn.savefig(
            out,
            format="png",
            dpi=drawn.dpi * PIXEL_RATIO,
            transparent=True,
            pil_kwargs={"compress_level": 3},
        )
    return out.getvalue()


def page_width(drawn: Figure) -> int:
    return round(drawn.get_figwidth() * drawn.dpi)


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        data = {"image/png": png(self), "text/plain": repr(self)}
        return data, {"image/png": {"width": page_width(self)}}

    def __repr__(self) -> str:
        return f"<Figure: {self.get_label()}>"


def figure(description: str, width: int = 760, height: int = 280) -> Picture:
    """An empty figure of that size in pixels. `description` is its alternative text."""
    picture = Picture(figsize=(width / DPI, height / DPI), dpi=DPI, facecolor="none")
    picture.set_layout_engine("none")
    FigureCanvasAgg(picture)
    picture.set_label(description)
    return picture


def panel(on: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes at a place in pixels, which draws in half the time that a layout engine takes."""
    across, down = on.get_size_inches() * DPI
    axes = on.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))
    axes.set_facecolor("none")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(INK)
    axes.tick_params(which="both", colors=INK, labelsize=FONT_SIZE, length=3)
    axes.set_axisbelow(True)
    return axes


def label(text: str, **changes: Any) -> dict[str, Any]:
    """Arguments for `Axes.text` or `annotate` that draw users' text as it is, in any script."""
    drawable, families = lettering(text)
    look = {"color": INK, "fontsize": FONT_SIZE, "parse_math": False, "usetex": False}
    return {"s": drawable, "fontfamily": families, **look, **changes}


def caption(axes: Axes, title: str, x: str = "", y: str = "") -> None:
    look = label(title, fontsize=FONT_SIZE + 1, fontweight="bold" if title.isascii() else "normal")
    axes.set_title(look.pop("s"), loc="left", y=1.02, **look)
    axes.set_xlabel(x, color=INK, fontsize=FONT_SIZE)
    axes.set_ylabel(y, color=INK, fontsize=FONT_SIZE)


def short(number: float, _position: object = None) -> str:
    """A count in few characters.

    >>> short(950), short(12_500), short(3_000_000)
    ('950', '12.5k', '3M')
    """
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.3g}"


def count_axis(axis: Any, most: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(short))


def index_ticks(count: int, most: int) -> list[int]:
    """At most about `most` round numbers among `range(count)`."""
    step = next(s * 10**p for p in range(9) for s in (1, 2, 5) if count <= most * s * 10**p)
    return list(range(0, count, step))


def boxes(
    axes: Axes, left: ArrayLike, right: ArrayLike, low: ArrayLike, high: ArrayLike, **look: Any
) -> None:
    """Many rectangles as one artist: a patch each would take seconds."""
    x0, x1, y0, y1 = np.broadcast_arrays(*map(np.atleast_1d, (left, right, low, high)))
    corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float).transpose(2, 0, 1)
    axes.add_collection(PolyCollection(list(corners), **{"linewidths": 0, **look}), autolim=False)


def legend(axes: Axes, entries: Sequence[tuple[str, Any]], **place: Any) -> None:
    """A legend of (text, colour or artist), to the right of `axes` unless placed."""
    handles = [Patch(color=look, lw=0) if isinstance(look, str) else look for _, look in entries]
    box = axes.legend(
        handles,
        ["-"] * len(entries),
        frameon=False,
        handlelength=1.1,
        handletextpad=0.5,
        fontsize=FONT_SIZE,
        **(place or {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}),
    )
    for drawn, (text, _) in zip(box.get_texts(), entries, strict=True):
        look = label(text)
        drawn.set(text=look.pop("s"), **look)


def text_figure(description: str, text: str) -> Picture:
    """Lines of text in a fixed width, as a picture."""
    lines = [line[:120] for line in text.splitlines()]
    picture = figure(description, 900, 18 * len(lines) + 8)
    for number, line in enumerate(lines):
        look = label(line, va="top", **({"fontfamily": "monospace"} if line.isascii() else {}))
        picture.text(0.005, 1 - (number + 0.2) / (len(lines) + 0.4), **look)
    return picture


def say_empty(axes: Axes, message: str) -> None:
    axes.text(0.5, 0.5, **label(message, ha="center", va="center", transform=axes.transAxes))
    axes.set(xticks=[], yticks=[])

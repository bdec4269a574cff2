"""Tables of records whose headers say what each column holds, and can be pressed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any

from workbench.builder.model.columns import BARS, Column, Profile
from workbench.builder.panel import div, element, span
from workbench.core.missing import is_missing
from workbench.core.wording import bare, percent
from workbench.display import html
from workbench.display.axis_values import is_number
from workbench.display.html import Html

MAX_COLUMNS = 60


def sheet(
    columns: Sequence[Column],
    rows: Sequence[Any],
    header: Callable[[int, Column], Html],
    *,
    label: str,
    new: Collection[Column] = (),
    gone: Collection[Column] = (),
    gone_rows: Collection[int] = (),
    reveal: Column | None = None,
) -> Html:
    """`new` columns are tinted, what is `gone` is struck out, and `reveal` is scrolled to."""
    shown = list(columns[:MAX_COLUMNS])
    cells = [[column.of(row) for row in rows] for column in shown]
    classes = [
        " wb-number" * _numeric(values) + " wb-new" * (c in new) + " wb-gone" * (c in gone)
        for c, values in zip(shown, cells, strict=True)
    ]
    head = (
        element("th", header(i, c), css=classes[i], scope="col", data_reveal=c == reveal)
        for i, c in enumerate(shown)
    )
    body = (
        html.tag("tr", *map(_cell, values, classes), css="wb-gone" * (number in gone_rows))
        for number, values in enumerate(zip(*cells, strict=True))
    )
    table = element(
        "table",
        html.tag("thead", html.tag("tr", *head)),
        html.tag("tbody", *body),
        aria_label=label,
    )
    more = f"The first {MAX_COLUMNS} of {len(columns):,} fields." * (len(columns) > MAX_COLUMNS)
    return html.join([div("wb-sheet wb-scroll", table), div("wb-soft", more)])


def _numeric(values: list[Any]) -> bool:
    present = [value for value in values if not is_missing(value)]
    return bool(present) and all(map(is_number, present))


def _cell(value: Any, css: str) -> Html:
    text = str(value) if isinstance(value, Decimal) else bare(value, 120)
    return html.tag("td", text, css=css + " wb-missing" * is_missing(value))


def described(column: Column, found: Profile) -> Html:
    """A header's content: the name, the type, the share missing and the spread."""
    gaps = percent(found.missing).replace("under ", "<").replace("over ", ">")
    return html.join(
        [
            span("wb-name", column.name),
            span("wb-soft", found.type),
            _spark(found.bars),
            span("wb-gaps" if found.missing else "wb-soft", f"{gaps} missing"),
        ]
    )


def _spark(bars: Sequence[int]) -> Html:
    tallest = max(bars, default=1)
    heights = (max(1, round(14 * count / tallest)) if count else 0 for count in bars)
    outline = "".join(f"M{5 * i} 14h4v-{height}h-4z" for i, height in enumerate(heights))
    path = element("path", d=outline)
    return element("svg", path, css="wb-spark", viewBox=f"0 0 {5 * BARS} 14", aria_hidden=True)


def byte_size(size: float) -> str:
    """A size as people say it.

    >>> byte_size(512), byte_size(8_258_759)
    ('512 bytes', '8.26 MB')
    """
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale * 0.9995:
            return f"{size / scale:.3g} {unit}"
    return f"{size:.0f} bytes"

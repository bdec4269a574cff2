"""Pieces of HTML in one look. Users' text is escaped; `Html` marks what is markup already.

JupyterLab's HTML export prints as text any element but div, span, pre, code, b, table, tr, td and a
few more. So outputs use only those, and carry their styles in attributes, which it drops quietly.
"""

from __future__ import annotations

import base64
import html
import json
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from workbench.batch.table import cells, shared_names
from workbench.core.wording import bare, counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_COLUMNS = 40
FINGERPRINT = "Fingerprint of the answer: "
_RIGHT_TO_LEFT = re.compile("{0}(?:[^&]*{0})?".format("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"))

# Text takes the page's colour and the rest is translucent, so that any theme suits it.
_CODE = "font-family:var(--jp-code-font-family,monospace);background:#8882;border-radius:4px"
_PARAGRAPH = "margin:4px 0;max-width:60em;overflow-wrap:anywhere"
_LOOKS = {
    "wb": "line-height:1.45;min-width:0;max-width:100%",
    "wb-head": "margin:12px 0 4px;overflow-wrap:anywhere",
    "wb-text": _PARAGRAPH,
    "wb-note": f"{_PARAGRAPH};opacity:.72;font-size:.92em",
    "wb-badge": "font-size:.88em;white-space:nowrap",
    "wb-scroll": "overflow-x:auto",
    "wb-table": "border-collapse:collapse;margin:4px 0;table-layout:auto;font-size:.95em;"
    "color:inherit;font-variant-numeric:tabular-nums",
    "wb-row": "background:none;border-bottom:1px solid #8884",
    "wb-cell": "padding:3px 10px;text-align:left;white-space:pre;max-width:none",
    "wb-number": "text-align:right",
    "wb-long": "white-space:pre-wrap;min-width:22em;overflow-wrap:anywhere",
    "wb-missing": "opacity:.55;font-style:italic",
    "wb-inline-code": f"{_CODE};font-size:.95em;font-weight:400;color:inherit;padding:1px 4px",
    "wb-code": f"{_CODE};font-size:.95em;margin:4px 0;padding:8px 10px;overflow-x:auto",
    "wb-columns": "display:flex;flex-wrap:wrap;gap:4px 28px",
}
STYLE = f"<style>{''.join(f'.wb .{name}{{{look}}}' for name, look in _LOOKS.items())}</style>"
"""The same looks as a style sheet, for widgets that write their own elements."""
_TONES = {
    "plain": "136,136,136,0.2",
    "good": "0,158,115,0.25",
    "warn": "230,159,0,0.33",
    "bad": "213,94,0,0.33",
}


class Html(str):
    """Markup, which the functions here pass through unescaped."""


def escape(text: object) -> Html:
    """`text` as markup that shows it as it is."""
    if isinstance(text, Html):
        return text
    # A lone surrogate cannot be saved, and JupyterLab typesets what lies between two dollars.
    safe = html.escape(str(text).encode(errors="backslashreplace").decode())
    if not safe.isascii():  # or a count beside an Arabic key would be drawn within its quotes
        safe = _RIGHT_TO_LEFT.sub(r'<span dir="auto">\g<0></span>', safe)
    return Html(safe.replace("$", "<span>$</span>"))


def join(parts: Iterable[object]) -> Html:
    return Html("".join(map(escape, parts)))


def tag(name: str, *parts: object, css: str = "", style: str = "") -> Html:
    """An element around `parts`, with the classes `css` and their looks.

    >>> tag("b", "<i>")
    '<b>&lt;i&gt;</b>'
    """
    looks = filter(None, [*map(_LOOKS.get, css.split()), style])
    given = {"style": ";".join(looks), "class": css}
    attributes = "".join(f' {key}="{html.escape(value)}"' for key, value in given.items() if value)
    return Html(f"<{name}{attributes}>{join(parts)}</{name}>")


def block(*parts: object) -> Html:
    """A whole output, which the other pieces go inside."""
    return tag("div", *parts, css="wb tex2jax_ignore mathjax_ignore")


def heading(*parts: object) -> Html:
    return tag("div", tag("b", *parts), css="wb-head")


def text(*parts: object) -> Html:
    return tag("div", *parts, css="wb-text")


def note(*parts: object) -> Html:
    return tag("div", *parts, css="wb-note")


def badge(label: str, tone: str = "plain") -> Html:
    """A small label whose `tone` is plain, good, warn or bad."""
    look = f"background-color:rgba({_TONES[tone]});border-radius:9px;padding:1px 8px"
    return join([tag("b", label, css=f"wb-badge wb-{tone}", style=look), " "])


def code(source: str) -> Html:
    """Code within a line."""
    return tag("code", source, css="wb-inline-code")


def code_block(source: str) -> Html:
    return tag("pre", source, css="wb-code")


def columns(*parts: object) -> Html:
    """`parts` side by side, as far as the page is wide enough."""
    return tag("div", *(tag("div", part, style="min-width:0") for part in parts), css="wb-columns")


def grid(header: Sequence[object], rows: Iterable[Sequence[Any]]) -> Html:
    """A table of any values under `header`. A cell may be `Html`."""
    rows = list(rows)
    numeric = [_all_numbers([row[i] for row in rows]) for i in range(len(header))]
    head = (
        tag("td", tag("b", name), css="wb-cell" + " wb-number" * right)
        for name, right in zip(header, numeric, strict=True)
    )
    body = (tag("tr", *map(_cell, row, numeric), css="wb-row") for row in rows)
    top = tag("tr", *head, css="wb-row", style="border-bottom-color:#888")
    whole = tag("table", top, *body, css="wb-table")
    return tag("div", whole, css="wb-scroll")


class Figures(str):
    """A number that is already written out, such as `1,200` or `17%`, to align as one."""


def _all_numbers(values: list[Any]) -> bool:
    present = [value for value in values if value is not None]
    return bool(present) and all(isinstance(value, numbers.Number | Figures) for value in present)


def _cell(value: Any, numeric: bool) -> Html:
    shown = value if isinstance(value, Html) else bare(value, 300)
    marks = {
        "wb-cell": True,
        "wb-number": numeric,
        "wb-missing": value is None,
        "wb-long": len(shown) > 48,
    }
    return tag("td", shown, css=" ".join(name for name, holds in marks.items() if holds))


def tabulate(records: Sequence[Any]) -> tuple[list[str], list[list[Any]]]:
    """A header and rows: a column for each field, each part of a tuple, or the whole record.

    >>> tabulate([("a", 1), ("b", 2)])
    (['key', 'value'], [['a', 1], ['b', 2]])
    """
    if names := shared_names(records):
        return list(map(bare, names)), [list(map(row.get, names)) for row in map(cells, records)]
    return ["record"], [[record] for record in records]


def table(
    records: Sequence[Any],
    *,
    limit: int | None = 10,
    total: int | None = None,
    fingerprint: str = "",
) -> Html:
    """The first `limit` records, with a note where there are more. `total` counts them all."""
    shown = records[:limit]
    if not shown:
        return note("No records.")
    header, rows = tabulate(shown)
    parts = [grid(header[:MAX_COLUMNS], [row[:MAX_COLUMNS] for row in rows])]
    total = len(records) if total is None else total
    notes = [f"The first {len(shown):,} of {counted(total, 'record')}."] * (total > len(shown))
    if len(header) > MAX_COLUMNS:
        notes.append(f"The first {MAX_COLUMNS} of {counted(len(header), 'field')}.")
    if fingerprint:
        notes.append(FINGERPRINT + fingerprint)
    return join([*parts, note(" ".join(notes)) if notes else ""])


def text_grid(header: Sequence[object], rows: Iterable[Sequence[Any]]) -> str:
    """`grid` as plain text."""
    lines = [list(map(str, header)), *([bare(value, 60) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def text_table(records: Sequence[Any], *, limit: int | None = 10) -> str:
    """`table` as plain text.

    >>> print(text_table([{"word": "whale", "n": 2}]))
    word   n
    whale  2
    """
    return text_grid(*tabulate(records[:limit])) if records else "No records."


def png(figure: Figure) -> bytes:
    """`figure` with a clear background. Its width on a page is `page_width(figure)`."""
    from workbench.display.plots import style

    return style.png(figure)


def page_width(figure: Figure) -> int:
    from workbench.display.plots import style

    return style.page_width(figure)


def image(figure: Figure, description: str = "") -> Html:
    """`figure` inside HTML, for widgets and saved pages. Not for a repr: nbval would compare it."""
    data = base64.b64encode(png(figure)).decode()
    alt = html.escape(description or str(figure.get_label()))
    return Html(
        f'<img src="data:image/png;base64,{data}" width="{page_width(figure)}" alt="{alt}"'
        ' style="max-width:100%;height:auto">'
    )


def show_html(markup: str, plain: str) -> None:
    """Add an output of HTML to the running cell."""
    from IPython.display import display

    display({"text/html": str(markup), "text/plain": plain}, raw=True)  # type: ignore[no-untyped-call]


def show_style(rules: str) -> None:
    """Add a style sheet to the page, as a script, which an export that sanitises leaves out."""
    from IPython.display import display

    script = (
        f"element.appendChild(document.createElement('style')).textContent = {json.dumps(rules)}"
    )
    display({"application/javascript": script, "text/plain": ""}, raw=True)  # type: ignore[no-untyped-call]


def figure_output(figure: Figure) -> tuple[dict[str, Any], dict[str, Any]]:
    """The data and the metadata of a PNG output, which nbval does not compare."""
    label = figure.get_label() or "Figure"
    data = {"image/png": base64.b64encode(png(figure)).decode(), "text/plain": f"<{label}>"}
    return data, {"image/png": {"width": page_width(figure)}}


def show_figure(figure: Figure) -> None:
    """Add `figure` to the running cell."""
    from IPython.display import display

    data, metadata = figure_output(figure)
    display(data, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]

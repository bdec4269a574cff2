"""What the displayed objects share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TYPE_CHECKING, TypeAlias

from workbench.display import html
from workbench.display.html import Html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Part: TypeAlias = "Html | Callable[[], Figure]"
"""Markup, or a picture that is drawn only if it is shown."""


class Displayed(ABC):
    """Shown as HTML that is the same in every run, with its pictures as separate PNG outputs."""

    @abstractmethod
    def parts(self) -> Iterable[Part]: ...

    @abstractmethod
    def __repr__(self) -> str: ...

    def html(self) -> Html:
        """The whole view with its pictures inside, for a widget or a saved page."""
        return embedded(self.parts())

    def _repr_html_(self) -> str:
        return str(html.block(*(part for part in self.parts() if isinstance(part, Html))))

    def _ipython_display_(self) -> None:
        plain = repr(self)
        for is_markup, parts in groupby(self.parts(), lambda part: isinstance(part, Html)):
            if is_markup:
                html.show_html(html.block(*parts), plain)
                plain = ""
            else:
                for draw in (part for part in parts if not isinstance(part, Html)):
                    html.show_figure(draw())


def embedded(parts: Iterable[Part]) -> Html:
    shown = (p if isinstance(p, Html) else html.tag("div", html.image(p())) for p in parts)
    return html.block(*shown)

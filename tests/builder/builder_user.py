"""Works a builder through its widgets, with no browser."""

import html
import json
import re

import ipywidgets as widgets

import workbench as wb
from workbench.builder.panel import Panel


def plain(markup):
    markup = re.sub(r"<style>.*?</style>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


class User:
    """Sees only what is on show, and waits for the builder after each thing that it does."""

    def __init__(self, pipe=None, variables=None, **named):
        self.variables = named if variables is None else variables
        self.builder = wb.Workbench(pipe, variables=self.variables)
        self.session, self.state = self.builder.session, self.builder.session.state
        self.wait()

    def wait(self):
        assert self.session.wait(120)

    def shown(self, widget=None):
        widget = widget or self.builder
        if "wb-hidden" not in widget._dom_classes:
            yield widget
            for child in getattr(widget, "children", ()):
                yield from self.shown(child)

    @property
    def markup(self):
        shown = [w for w in self.shown() if isinstance(w, Panel | widgets.HTML)]
        return "".join(w.html if isinstance(w, Panel) else w.value for w in shown)

    @property
    def text(self):
        return plain(self.markup)

    def press(self, label, wait=True, times=1):
        """Press the first button with this label, or with a first line that is."""
        for widget in self.shown():
            if isinstance(widget, widgets.Button) and widget.description == label:
                assert not widget.disabled
                widget.click()
                return wait and self.wait()
            buttons = re.findall(
                r"<button([^>]*)>(.*?)</button>", getattr(widget, "html", ""), re.S
            )
            for attributes, inner in buttons:
                names = [plain(inner), plain(inner.partition("</span>")[0])]
                names += map(html.unescape, re.findall(r'aria-label="([^"]*)"', attributes))
                action = re.search(r'data-action="([^"]*)"', attributes)
                if label in names and action and "disabled=" not in attributes:
                    for _ in range(times):
                        widget.press(*json.loads(html.unescape(action[1])))
                    return wait and self.wait()
        raise AssertionError(f"No button {label!r} in: {self.text}")

    def box(self, label):
        boxes = [w for w in self.shown() if isinstance(w, widgets.ValueWidget)]
        found = [box for box in boxes if box.description == label]
        assert found, f"No box {label!r} among {[box.description for box in boxes]}"
        return found[-1]

    def fill(self, label, value, wait=True):
        box = self.box(label)
        setattr(box, "label" if isinstance(box, widgets.Dropdown) else "value", value)
        return wait and self.wait()

    def add(self, title, entries=None):
        self.press("Add step")
        tiles = self.builder._palette._tiles
        name = re.search(
            rf'&quot;([\w.]+)&quot;\]"><span class="wb-name">{title}</span>', tiles.html
        )
        tiles.press("add", name[1])
        self.wait()
        for label, value in (entries or {}).items():
            self.fill(label, value)

    def rows(self, label):
        table = re.search(
            rf'<table aria-label="{label}">.*?<tbody>(.*?)</tbody>', self.markup, re.S
        )
        assert table, self.text
        rows = re.findall(r"<tr.*?</tr>", table[1], re.S)
        return [list(map(plain, re.findall(r"<td.*?</td>", row, re.S))) for row in rows]

    @property
    def methods(self):
        return [step.method for step in self.state.steps]

    def collect(self):
        return self.builder.pipe.collect()

"""The screens for choosing a source, and a step to add."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import ipywidgets as widgets

from workbench.builder.model import catalog, inputs, palette
from workbench.builder.model.hints import parsing
from workbench.builder.model.saving import opened
from workbench.builder.model.steps import Step, Steps
from workbench.builder.panel import button, div, element, icon, span
from workbench.builder.session import Session
from workbench.builder.tabs.tables import byte_size
from workbench.builder.widgets import control, on_enter, push_button, row, show_if, stack
from workbench.display import html
from workbench.display.html import Html

_WAYS = ("Data sets", "File", "Paste", "Variable")


def _tile(action: tuple[object, ...], title: object, words: str) -> Html:
    plain = words.replace("`", "")
    return button(action, span("wb-name", title), span("wb-soft", plain), css="wb-tile")


def _title(text: str, can_close: bool) -> Html:
    return div(
        "wb-line",
        span("wb-title wb-grow", text, role="heading", aria_level=3),
        button(("close",), "Back") if can_close else "",
    )


class Palette:
    """Every step, with its line of help."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._head = session.panel(close=session.show_step)
        self._tiles = session.panel(add=self._add)
        self._search = control(
            widgets.Text,
            "Find a step",
            "wb-wide",
            placeholder="type to search; Enter adds the first",
        )
        self._search.observe(session.action(lambda _change: None), "value")
        on_enter(self._search, session.action(self._add_first))
        self.widget = stack(self._head, row(self._search, css="wb-search"), self._tiles)

    def _matches(self) -> dict[str, list[palette.Choice]]:
        typed = self._search.value.strip()
        return {"Matches": palette.matches(typed)} if typed else palette.sections()

    def _add_first(self) -> None:
        self._session.wants_focus = True
        if choices := self._matches().get("Matches"):
            self._add(choices[0].name)

    def _add(self, name: str) -> None:
        if self._is_open:  # unless it is the second half of a double click
            choices = (one for section in palette.sections().values() for one in section)
            steps, state = (
                next(one for one in choices if one.name == name).steps,
                self._session.state,
            )
            sample = self._session.previews.sample(state.built.up_to(state.selected))
            log = parsing(sample) if name == "Pipe.parse" else None
            self._session.add((log[1],) if log else steps)

    @property
    def _is_open(self) -> bool:
        return self._session.screen == "palette" and bool(self._session.state.steps)

    def draw(self) -> None:
        if not self._is_open:
            self._search.value = ""
            return
        after = catalog.form_of(self._session.state.step.name).title
        self._head.show(_title(f"Add a step after {after}", True))
        self._tiles.show(div("wb-limited", *self._sections()))

    def _sections(self) -> Iterator[Html]:
        for title, forms in self._matches().items():
            yield div("wb-caps", title if forms else "No step matches")
            yield div("wb-tiles", *(_tile(("add", f.name), f.title, f.help) for f in forms))


class Sources:
    """The bundled data, files, pasted text and variables; and the gallery, when all is empty."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._way, self._folder = _WAYS[0], "."
        self._upload: inputs.Upload | None = None
        self._head = session.panel(close=session.show_step, way=self._choose_way)
        pick, variables = self._while_open, session.state.variables
        self._body = session.panel(
            dataset=pick(lambda name: self._use((Step(name),))),
            variable=pick(lambda name: self._use(inputs.from_variable(name, variables))),
            recipe=pick(lambda index: self._open(inputs.from_recipe(inputs.GALLERY[index]))),
            folder=self._enter,
            file=pick(self._read),
            upload=self._receive,
        )
        self._path = control(
            widgets.Text, "File, folder or pattern", "wb-typed wb-grow", placeholder="logs/*.jsonl"
        )
        read = session.action(pick(lambda: self._read(self._path.value.strip())))
        on_enter(self._path, read)
        self._file = row(self._path, push_button("Read", read, "wb-primary"))
        self._text = control(widgets.Textarea, "Text", "wb-wide", placeholder="name,score\nAda,3")
        kinds = {"a table": "csv", "lines of text": "txt", "JSON": "json", "a saved chain": "py"}
        self._kind = control(widgets.Dropdown, "It is", "wb-short", options=list(kinds.items()))
        use = push_button("Use this text", session.action(pick(self._use_text)), "wb-primary")
        self._paste = row(self._text, self._kind, use)
        self.widget = stack(self._head, self._file, self._paste, self._body)
        self._drawn: object = None

    @property
    def _is_open(self) -> bool:
        return self._session.screen == "sources" or not self._session.state.steps

    def _while_open(self, act: Callable[..., None]) -> Callable[..., None]:
        """So that a double click picks once."""
        return lambda *arguments: act(*arguments) if self._is_open else None

    def _choose_way(self, way: str) -> None:
        self._way, self._drawn = way, None

    def _enter(self, folder: str) -> None:
        inputs.listing(folder)
        self._folder = os.path.normpath(folder)

    def _use(self, steps: Steps) -> None:
        self._session.state.set_source(steps)
        self._session.show_step()

    def _open(self, steps: Steps) -> None:
        self._session.state.open(steps)
        self._session.show_step()

    def _read(self, path: str) -> None:
        if path.endswith(".py"):
            text = Path(path).read_text(encoding="utf-8")
            self._open(opened(text, self._session.state.variables))
        elif path:
            self._use(inputs.from_file(path))

    def _use_text(self) -> None:
        if self._kind.value == "py":
            self._open(opened(self._text.value, self._session.state.variables))
        else:
            self._use(inputs.from_text(self._text.value, self._kind.value))

    def _receive(self, name: str, offset: int, size: int, piece: bytes) -> None:
        if offset == 0 and self._upload:
            self._upload.abandon()
        if offset == 0:
            self._upload = inputs.Upload(name)
        upload, self._upload = self._upload, None  # a piece that fails ends the upload
        if upload is None:
            raise OSError(f"{name} could not be stored.")
        upload.add(piece)
        if offset + len(piece) < size:
            self._upload = upload
        elif (path := upload.finish()).endswith(".py"):
            self._enter(inputs.UPLOADS)  # code runs only when it is picked
        else:
            self._read(path)

    def draw(self) -> None:
        empty, visible = not self._session.state.steps, self._is_open
        drawn, self._drawn = self._drawn, (visible, empty, self._way, self._folder)
        if not visible or drawn == self._drawn:
            return
        ways = (
            button(("way", way), way, aria_pressed=way == self._way or "false") for way in _WAYS
        )
        title = _title("Start from some data" if empty else "Change the source", not empty)
        self._head.show(div("wb-stack wb-column", title, div("wb-line", *ways)))
        show_if(self._file, self._way == "File")
        show_if(self._paste, self._way == "Paste")
        self._body.show(*self._choices(), *self._gallery() * empty)

    def _choices(self) -> Iterator[Html]:
        if self._way == "Data sets":
            tiles = (_tile(("dataset", f.name), f.title, f.help) for f in catalog.datasets())
            yield div("wb-tiles", *tiles)
        elif self._way == "File":
            yield from self._browser()
        elif self._way == "Paste":
            yield html.note(f"Data is kept in the folder {inputs.UPLOADS}, so that it lasts.")
        elif found := inputs.usable(self._session.state.variables):
            yield div("wb-tiles", *(_tile(("variable", n), n, words) for n, words in found.items()))
        else:
            yield html.note("The notebook has no DataFrame, list, Dask bag or chain yet.")

    def _browser(self) -> Iterator[Html]:
        folder = self._folder if os.path.isdir(self._folder) else "."
        paths = inputs.listing(folder)
        yield div(
            "wb-line",
            span("wb-mono wb-grow", "The notebook's folder" if folder == "." else folder),
            button(("folder", os.path.join(folder, os.pardir)), icon("up"), " Parent folder"),
            button(("file", folder), "Read all of this folder") if folder != "." else "",
            element("button", "Upload…", css="wb-button", type="button", data_upload=True),
        )
        yield div("wb-tiles wb-limited wb-files", *map(_entry, paths))
        if not paths:
            yield html.note("This folder is empty.")
        if len(paths) == inputs.MAX_LISTED:
            yield html.note(f"The first {len(paths)} entries. Type a name or a pattern above.")

    def _gallery(self) -> list[Html]:
        tiles = (_tile(("recipe", i), r.title, r.shows) for i, r in enumerate(inputs.GALLERY))
        return [div("wb-caps", "Or open a ready chain"), div("wb-tiles wb-gallery", *tiles)]


def _entry(path: Path) -> Html:
    if not path.is_file():
        return _tile(("folder", str(path)), html.join([icon("folder"), " ", path.name]), "folder")
    words = (
        "Python: run it as a saved chain"
        if path.suffix == ".py"
        else byte_size(path.stat().st_size)
    )
    return _tile(("file", str(path)), html.join([icon("file"), " ", path.name]), words)

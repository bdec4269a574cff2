"""What the builder's views share: the state, its previews and runs, and what is on screen."""

from __future__ import annotations

import importlib
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from workbench.api.pipe import Pipe
from workbench.builder.model.background import Lane
from workbench.builder.model.building import Problem
from workbench.builder.model.messages import worded
from workbench.builder.model.preview import Previews
from workbench.builder.model.runner import Runner
from workbench.builder.model.state import State
from workbench.builder.model.steps import Steps
from workbench.builder.model.suggestions import as_fields
from workbench.builder.panel import Panel
from workbench.core.errors import UsageError
from workbench.display.run import Run

Screen = Literal["step", "palette", "sources"]


class Message(NamedTuple):
    text: str
    is_error: bool = False


def _load_plots() -> None:
    """Import matplotlib while the workers are busy, so that the first picture is quick."""
    importlib.import_module("workbench.display.plots.shuffle")


class Session:
    def __init__(self, variables: Mapping[str, Any], pipe: Pipe[Any] | None) -> None:
        self.state = State(variables, pipe)
        self.previews = Previews(self.redraw, self.report)
        self.runner = Runner(self.redraw, self._ran, self.report)
        self.lanes = [self.previews.lane, self.runner.lane]
        self._warming = self.lane()
        self.screen: Screen = "step"
        self.tab = "Preview"
        self.message: Message | None = None
        self.wants_focus = False
        """Set it to put the cursor in the first box of the screen."""
        self.views: list[Callable[[], None]] = []
        self.lock = threading.RLock()

    def lane(self) -> Lane:
        self.lanes.append(Lane(self.report))
        return self.lanes[-1]

    def redraw(self) -> None:
        """Bring every view up to date, from any thread."""
        with self.lock:
            self.previews.follow(self.state.built)
            for draw in self.views:
                draw()

    def refresh(self, cell: str = "") -> None:
        """Catch up with the variables and files. `cell` is code that has just been run."""
        with self.lock:
            self.state.refresh(set(re.findall(r"\w+", cell)))
            self.redraw()

    def report(self, error: Exception) -> None:
        self.message = Message(worded(error), is_error=True)
        self.redraw()

    def action(self, act: Callable[..., object]) -> Callable[..., None]:
        """`act` as a callback that redraws, and shows the errors that ipywidgets would swallow."""

        def callback(*arguments: Any) -> None:
            with self.lock:
                self.message = None
                try:
                    self.state.refresh(names=())
                    act(*arguments)
                    self.redraw()
                except Exception as error:
                    self.report(error)

        return callback

    def panel(self, **actions: Callable[..., object]) -> Panel:
        return Panel({name: self.action(act) for name, act in actions.items()})

    def on_step(self, act: Callable[..., object]) -> Callable[..., None]:
        """`act(index, ...)` as an action that takes a step's identity, and selects that step.

        It does nothing if the step has gone, as after the first half of a double click on Remove.
        """

        def acting(identity: int, *arguments: Any) -> None:
            if (index := self.state.index(identity)) is not None:
                self.state.select(index)
                act(index, *arguments)

        return acting

    def show(self, screen: Screen, *, focus: bool = False) -> None:
        self.screen, self.tab, self.wants_focus = screen, "Preview", focus

    def show_step(self, index: int | None = None, *, focus: bool = False) -> None:
        """Turn to a step's form and its preview."""
        if index is not None:
            self.state.select(index)
        self.show("step", focus=focus)

    def add(self, steps: Steps) -> None:
        """Add steps after the selected one, and turn to the first."""
        state = self.state
        link = state.built.links.get(state.block(state.selected)[-1])
        sample = self.previews.sample(link)
        if sample and (naming := as_fields(sample.columns, steps[0])):
            state.add(naming, *steps)
            state.select(state.selected + 1)
        else:
            state.add(*steps)
        self.show_step(focus=True)

    @property
    def problem(self) -> Problem | None:
        """The first step that fails: on the sample, in the last run, or as it is built."""
        built = self.state.built
        # A field may be absent from the sample alone; a run of everything settles it.
        sampled = None if self.runner.current(built) else self.previews.problem(built)
        return self.runner.problem(built) or sampled or built.problem

    @property
    def pipe(self) -> Pipe[Any] | None:
        with self.lock:
            old = self.state.built
            self.state.refresh()
            if (built := self.state.built) is not old and self.views:
                self.redraw()
        if built.problem:
            at, error = built.problem
            raise UsageError(f"The chain stops at step {at}: {worded(error)}") from error
        return built.longest.result if built.longest else None

    def run(self, *, before: Run[Any] | None = None, lose_worker: bool = False) -> None:
        self.state.refresh()
        self.previews.forget_failures()
        if problem := self.state.built.problem:
            self.show_step(problem.at)
            self.message = Message("Finish this step, or switch it off, before you run.", True)
        elif last := self.state.built.longest:
            self.runner.start(last.result, self.state.built, before=before, lose_worker=lose_worker)
            self._warming.start(lambda _cancel: _load_plots())
            self.screen = "step"
            if self.tab in ("Preview", "Code"):
                self.tab = "Result"
        else:
            self.message = Message("Choose some data to start from, then run.")

    def cancel(self) -> None:
        if self.runner.progress is not None:
            self.runner.cancel()
            self.message = Message("The run was cancelled.")

    def _ran(self) -> None:
        """A run that fails turns to the step at fault."""
        with self.lock:
            if problem := self.runner.problem(self.state.built):
                self.show_step(problem.at)
            self.refresh()  # a file may have changed while it ran

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until nothing is being computed. One lane's end may start another."""
        while busy := next((lane for lane in self.lanes if lane.busy), None):
            if not busy.wait(timeout):
                return False
        return True

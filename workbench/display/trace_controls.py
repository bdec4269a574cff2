"""The widgets that steer a trace."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from workbench.core.errors import WorkbenchError
from workbench.core.wording import show
from workbench.display import html
from workbench.display.trace import NOT_GIVEN, STRATEGIES, Trace, options_of
from workbench.partitioners import Balanced, Hash, Partitioner, Range

ALL = "all"
_LISTED_OUTPUTS = 200
_HIDE_OUTPUT = (
    '<style class="wb-stepped">.jp-OutputArea-child:has(.wb-stepped)+.jp-OutputArea-child'
    "{display:none}</style>"
)
# Reopened without their kernel, the controls would show an error in their place.
_HIDE_DEAD_CONTROLS = (
    ".jp-OutputArea-child:has(+* .wb-phase) .jp-OutputArea-output.jupyter-widgets:not(:has(*))"
    "{display:none}"
)


def _control(kind: Any, description: str, width: str, **options: Any) -> Any:
    style = {"description_width": "initial"}
    layout = widgets.Layout(width=width, margin="2px 16px 2px 0")
    return kind(description=description, style=style, layout=layout, **options)


class TraceControls:
    """Steps through the phases, changes the shuffle's options, and lights up an output."""

    def __init__(self, trace: Trace) -> None:
        self.trace = copy.copy(trace)
        self._draw: Callable[[str], None] = lambda markup: None
        self._filling = False
        self._own = [getattr(job.node, "partitioner", None) for job in trace.jobs]
        jobs = [(f"{index + 1}. {job.title}", index) for index, job in enumerate(trace.jobs)]
        self.job = _control(widgets.Dropdown, "Job", "200px", options=jobs)
        self.phase = widgets.ToggleButtons(style={"button_width": "auto"})
        self.back, self.next = (
            widgets.Button(description=name, layout={"width": "auto"}) for name in ("Back", "Next")
        )
        self.back.layout.margin, self.next.layout.margin = "0 2px 0 0", "0 16px 0 2px"
        self.next.button_style = "primary"
        self.combine = _control(widgets.Checkbox, "Combiner", "auto", indent=False)
        self.partitioner = _control(widgets.Dropdown, "Partitioner", "190px")
        self.reducers = _control(widgets.BoundedIntText, "Reducers", "130px", min=1, max=10_000)
        self.strategy = _control(widgets.Dropdown, "Join", "140px", options=STRATEGIES)
        self.output = _control(widgets.Dropdown, "Light up", "260px")
        self.large = _control(
            widgets.Checkbox, "Large type", "auto", indent=False, value=trace.large
        )
        self.problem = widgets.HTML()
        self.job.layout.display = None if len(jobs) > 1 else "none"
        settings = [self.job, self.strategy, self.combine, self.partitioner, self.reducers]
        wrap = {"flex_flow": "row wrap"}
        self.box = widgets.VBox(
            [
                widgets.HBox([self.back, self.next, self.phase], layout=wrap),
                widgets.HBox([*settings, self.output, self.large], layout=wrap),
                self.problem,
            ]
        )
        self._fill()
        self.back.on_click(lambda _: self._step(-1))
        self.next.on_click(lambda _: self._step(1))
        self._on(self.job, lambda _: self._fill())
        self._on(self.phase, lambda _: None)
        self._on(self.output, lambda _: None)
        self._on(self.large, lambda on: setattr(self.trace, "large", on))
        self._on(self.combine, lambda on: self._retrace(combine=on))
        self._on(self.strategy, lambda name: self._retrace(strategy=name))
        self._on(self.reducers, lambda count: self._retrace(partitions=count))
        self._on(self.partitioner, lambda name: self._retrace(partitioner=self._choices()[name]))

    def _on(self, control: Any, act: Callable[[Any], None]) -> None:
        def changed(change: Any) -> None:
            if not self._filling:
                self.problem.value = ""
                act(change["new"])
                self._draw(self.markup())

        control.observe(changed, "value")

    def _choices(self) -> dict[str, Partitioner]:
        own = self._own[self.job.value]
        standard = {_name(choice): choice for choice in (Hash(), Range(), Balanced())}
        return standard | ({_name(own): own} if own else {})

    def _fill(self) -> None:
        """Set every control from the trace, keeping the phase and the lit output."""
        job, phase, output = self.trace.jobs[self.job.value], self.phase.value, self.output.label
        self._filling = True
        self.phase.options = names = [ALL, *(phase.name for phase in job.phases)]
        self.phase.value = phase if phase in names else ALL
        self.combine.value = job.combined
        self.partitioner.options = list(self._choices())
        self.partitioner.value = _name(getattr(job.node, "partitioner", None) or Hash())
        self.reducers.value = len(job.phases[-2].items)
        self.strategy.value = job.strategy
        self.strategy.layout.display = None if job.strategy else "none"
        for name, control in zip(
            ("combine", "partitioner", "partitions"),
            (self.combine, self.partitioner, self.reducers),
            strict=True,
        ):
            control.disabled = name not in options_of(job)
        labels = [show(item.record, 60) for item in self.trace.outputs[:_LISTED_OUTPUTS]]
        self.output.options = [("nothing", -1), *zip(labels, range(len(labels)), strict=True)]
        self.output.value = labels.index(output) if output in labels else -1
        self._filling = False

    def _retrace(self, **options: Any) -> None:
        try:
            self.trace = self.trace.with_options(job=self.job.value, **options)
        except WorkbenchError as error:
            self.problem.value = html.block(html.text(html.badge("not changed", "bad"), error))
        self._fill()

    def _step(self, by: int) -> None:
        """Move a phase, on into the next job, and from either end to the view of them all."""
        places = [(index, p.name) for index, job in enumerate(self.trace.jobs) for p in job.phases]
        places.append((self.job.value, ALL))
        job, phase = places[(places.index((self.job.value, self.phase.value)) + by) % len(places)]
        self.job.value = job
        self.phase.value = phase

    def markup(self) -> str:
        output = self.trace.outputs[self.output.value] if self.output.value >= 0 else NOT_GIVEN
        if self.phase.value == ALL:
            return str(self.trace.html(output=output))
        return str(self.trace.html(phase=self.phase.value, output=output, job=self.job.value))

    def with_picture(self) -> widgets.Widget:
        self.picture = widgets.HTML(self.markup())
        self._draw = lambda markup: setattr(self.picture, "value", markup)
        return widgets.VBox([self.box, self.picture])

    def display(self) -> None:
        """Show the controls above an ordinary output of the whole trace, which outlives the kernel.

        That output never changes, so nbval passes a notebook however the controls were left. Once
        they are used, a picture in the widget takes its place on the page.
        """
        picture = widgets.HTML()
        self._draw = lambda markup: setattr(picture, "value", _HIDE_OUTPUT + markup)
        view = widgets.VBox([self.box, picture])._repr_mimebundle_()
        display({**view, "text/plain": "Run this cell for the controls."}, raw=True)  # type: ignore[no-untyped-call]
        html.show_html(self.markup(), repr(self.trace))
        html.show_style(_HIDE_DEAD_CONTROLS)


def _name(partitioner: Partitioner) -> str:
    return repr(partitioner).removesuffix("()")

"""Makes a chain of steps, as far as they allow."""

from __future__ import annotations

import ast
import linecache
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import workbench
from workbench.api.pipe import Pipe
from workbench.builder.model.catalog import form_of
from workbench.builder.model.steps import Code, Step, Steps, input_of
from workbench.core import calls
from workbench.core.errors import UsageError
from workbench.plan.nodes import Read


class Unfinished(UsageError):
    """A step still lacks something. That is a prompt, not a fault."""

    def __init__(self, prompt: str, about: Step | None = None) -> None:
        super().__init__(prompt)
        self.example = form_of(about.name).example if about else ""


class Problem(NamedTuple):
    at: int
    """The step's index."""
    error: Exception


@dataclass(frozen=True, eq=False)
class Link:
    """A step and what it gave. It is reused while it, and all before it, stay the same."""

    step: Step
    before: Link | None
    result: Any
    used: Mapping[str, Any] = field(default_factory=dict)
    """The notebook's variables that it read."""

    @property
    def gives_pipe(self) -> bool:
        return isinstance(self.result, Pipe)

    @property
    def input(self) -> Link | None:
        """The last link before this one that gives records rather than groups."""
        link = self.before
        while link and not link.gives_pipe:
            link = link.before
        return link


@dataclass(frozen=True, eq=False)
class Built:
    links: Mapping[int, Link]
    """By index, for the steps that are switched on and come before any problem."""
    problem: Problem | None = None

    @property
    def longest(self) -> Link | None:
        """The last link that gives a chain."""
        return next((link for link in reversed([*self.links.values()]) if link.gives_pipe), None)

    def up_to(self, index: int) -> Link | None:
        return next((self.links[i] for i in range(index, -1, -1) if i in self.links), None)


def build(
    steps: Steps, variables: Mapping[str, Any], old: Built | None = None, *, fresh: bool = False
) -> Built:
    """With `fresh`, steps that read a variable are made again: it may have changed in place."""
    known = {(link.step, link.before): link for link in old.links.values()} if old else {}
    links: dict[int, Link] = {}
    last: Link | None = None
    for index, step in enumerate(steps):
        if not step.enabled:
            continue
        if last and not last.gives_pipe and not step.takes_groups:
            break
        try:
            link = known.get((step, last))
            if link is None or _stale(link, variables, fresh):
                link = _link(step, last, variables, reuse=link is None)
        except Exception as error:  # the user's own code may raise anything
            return Built(links, Problem(index, error))
        links[index] = last = link
    if last and not last.gives_pipe:
        return Built(links, Problem(max(links), Unfinished("Choose what to make of each group.")))
    return Built(links)


def _stale(link: Link, variables: Mapping[str, Any], fresh: bool) -> bool:
    if not fresh:
        return any(variables.get(name) is not value for name, value in link.used.items())
    node = link.result.node if link.step.is_source else None
    return bool(link.used) or (isinstance(node, Read) and node.source.fields() != node.fields)


def _link(step: Step, before: Link | None, variables: Mapping[str, Any], reuse: bool) -> Link:
    receiver = before.result if before else None
    if reuse and step.made is not None and input_of(step.made.call) is receiver:
        return Link(step, before, step.made)
    if step.takes_groups and isinstance(receiver, Pipe):
        raise UsageError("This step works on groups. Put a Group by before it.")
    noted = _Noted(variables)
    return Link(step, before, _call(step, receiver, noted), noted.used)


class _Noted(Mapping[str, Any]):
    """Variables that remember which of them were read."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables
        self.used: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        self.used[name] = self._variables[name]
        return self.used[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)


def _call(step: Step, receiver: Any, variables: Mapping[str, Any]) -> Any:
    if prompt := form_of(step.name).lacks(step.arguments):
        raise Unfinished(prompt, step)
    scope = ChainMap[str, Any](step.captured, variables)  # type: ignore[arg-type]

    def value(given: Any) -> Any:
        if isinstance(given, Step):
            return _call(given, None, scope) if given.made is None else given.made
        return evaluated(given, scope) if isinstance(given, Code) else given

    args, kwargs = step.spread()
    args = [*([] if receiver is None else [receiver]), *map(value, args)]
    kwargs = {key: value(given) for key, given in kwargs.items()}
    with calls.variables(scope):
        return step.function(*args, **kwargs)


def evaluated(code: Code, variables: Mapping[str, Any]) -> Any:
    """The value of typed Python, in which `wb` and `agg` need no import."""
    text = code.text.strip()
    file = f"<builder {hash(text):x}>"
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError as error:
        raise UsageError(f"{text} is not Python: {error.msg}.") from None
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    scope = {"__name__": "__main__", "wb": workbench, "agg": workbench.agg}
    scope |= {name: variables[name] for name in names - scope.keys() if name in variables}
    # The Code tab finds a lambda's source here.
    linecache.cache[file] = (len(text), None, [f"{text}\n"], file)
    try:
        with calls.variables(variables):
            return eval(compile(tree, file, "eval", dont_inherit=True), scope)
    except NameError as error:
        raise UsageError(
            f"The notebook has no variable named {error.name}. Text needs quotes here."
        ) from None

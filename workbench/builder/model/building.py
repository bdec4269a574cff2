"""Makes a chain of steps, as far as they allow."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import workbench
from workbench.api.pipe import Pipe
from workbench.api.today import today
from workbench.builder.model.catalog import form_of
from workbench.builder.model.columns import Headings
from workbench.builder.model.steps import Code, Joined, Step, Steps, input_of
from workbench.builder.model.versions import Version, Versions
from workbench.core import calls
from workbench.core.errors import UsageError
from workbench.core.wording import clip
from workbench.plan.nodes import Node, upstream

_KEEP_SHAPE = {
    f"Pipe.{name}"
    for name in (
        "filter",
        "drop_missing",
        "distinct",
        "sort_by",
        "limit",
        "sample",
        "repartition",
        "cache",
    )
}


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
    """A step and what it gave. It is reused while it, what it reads and all before it stay so."""

    step: Step
    before: Link | None
    result: Any
    used: Mapping[str, Any] = field(default_factory=dict)
    """The notebook's variables that it read."""
    version: Version = ()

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

    @property
    def nodes(self) -> list[Node]:
        """What it adds to the plan, a joined chain included."""
        if not self.gives_pipe:
            return []
        start = self.input.result.node if self.input else None
        return [n for n in upstream(self.result.node, stop=lambda n: n is start) if n is not start]

    @property
    def headings(self) -> Headings:
        """From the grouping that gave its records their shape, if one did."""
        link: Link | None = self
        while link and link.step.name in _KEEP_SHAPE:
            link = link.before
        value = "count" if link and link.step.name == "Grouped.count" else "value"
        gives_records = link and link.step.method in ("limit", "assign")
        if not link or not link.step.takes_groups or gives_records:
            return Headings()
        while link.before and link.step.takes_groups:
            link = link.before
        keys = link.step.key_names
        is_named = all(isinstance(key, str) and key != "_" for key in keys)
        return Headings([key.replace("`", "") for key in keys] if is_named else (), value)

    def version_now(self, variables: Mapping[str, Any], versions: Versions) -> Version:
        used = {name: variables.get(name) for name in self.used}
        return versions.of_step(self.step, used, self.nodes)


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

    def changed_since(self, other: Built) -> list[str]:
        """What makes its answer another than `other`'s. Nothing, again, once an edit is undone."""
        steps = [[link.step for link in built.links.values()] for built in (self, other)]
        if steps[0] != steps[1]:
            return ["the chain"]
        pairs = zip(self.links.values(), other.links.values(), strict=True)
        names = [name for a, b in pairs for name, _ in set(a.version) ^ set(b.version)]
        if named := sorted(set(filter(None, names))):
            return named
        if names:
            return ["a function, or a variable that it reads,"]
        return ["the chain"] * ((self.problem is None) != (other.problem is None))


def build(
    steps: Steps, variables: Mapping[str, Any], versions: Versions, old: Built | None = None
) -> Built:
    """The links of `old` are reused where they can be."""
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
            if link is None or link.version != link.version_now(variables, versions):
                link = _link(step, last, variables, versions)
        except Exception as error:  # the user's own code may raise anything
            return Built(links, Problem(index, error))
        links[index] = last = link
    if last and not last.gives_pipe:
        return Built(links, Problem(max(links), Unfinished("Choose what to make of each group.")))
    return Built(links)


def _link(
    step: Step, before: Link | None, variables: Mapping[str, Any], versions: Versions
) -> Link:
    receiver = before.result if before else None
    used = {name: variables.get(name) for name in step.made_from}
    as_opened = step.made_from == {name: versions.of_value(value) for name, value in used.items()}
    if step.made is not None and as_opened and input_of(step.made.call) is receiver:
        link = Link(step, before, today(step.made), used)
    elif step.takes_groups and isinstance(receiver, Pipe):
        raise UsageError("This step works on groups. Put a Group by before it.")
    else:
        noted = _Noted(variables)
        link = Link(step, before, _call(step, receiver, noted), noted.used)
    return replace(link, version=link.version_now(variables, versions))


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
    if form_of(step.name).has_blanks(step.arguments):
        raise Unfinished("Fill in the empty boxes to see this step's records.")
    scope = step.scope(variables)
    args, kwargs = step.spread()
    args = [*([] if receiver is None else [receiver]), *(value_of(one, scope) for one in args)]
    kwargs = {key: value_of(given, scope) for key, given in kwargs.items()}
    with calls.variables(scope):
        return step.function(*args, **kwargs)


def value_of(argument: Any, variables: Mapping[str, Any]) -> Any:
    """What a step's function is given for an argument."""
    if isinstance(argument, Step):
        is_made = argument.made is not None and not argument.made_from
        return argument.made if is_made else _call(argument, None, variables)
    if isinstance(argument, Joined):
        made = None
        for step in argument.steps:
            is_made = step.is_source and not step.made_from and step.made is not None
            made = today(step.made) if is_made else _call(step, made, variables)
        return made
    value = _evaluated(argument, variables) if isinstance(argument, Code) else argument
    return today(value) if isinstance(value, Pipe) else value


def _evaluated(code: Code, variables: Mapping[str, Any]) -> Any:
    """The value of typed Python, or the function that it defines. `wb` and `agg` need no import."""
    text = code.text.strip()
    file, mode = f"<builder {hash(text):x}>", "exec" if code.is_definition else "eval"
    try:
        tree = ast.parse(text, mode=mode)
    except SyntaxError as error:
        raise UsageError(f"{clip(text, 80)} is not Python: {error.msg}.") from None
    scope = {"__name__": "__main__", "wb": workbench, "agg": workbench.agg}
    scope |= {name: variables[name] for name in sorted(code.names) if name in variables}
    # The Code tab finds a function's source here.
    linecache.cache[file] = (len(text), None, [f"{line}\n" for line in text.split("\n")], file)
    try:
        with calls.variables(variables):
            value = eval(compile(text, file, mode, dont_inherit=True), scope)
    except NameError as error:
        raise UsageError(
            f"The notebook has no variable named {error.name}. Text needs quotes here."
        ) from None
    return scope[tree.body[0].name] if isinstance(tree, ast.Module) else value  # type: ignore[attr-defined]

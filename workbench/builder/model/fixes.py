"""The one-click edits that answer an error."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from difflib import SequenceMatcher
from functools import partial
from operator import is_
from typing import Any, NamedTuple

from workbench.api.pipe import Pipe
from workbench.builder.model.building import Problem, Unfinished
from workbench.builder.model.catalog import form_of
from workbench.builder.model.fields import mentions, renamed
from workbench.builder.model.preview import Previews
from workbench.builder.model.spelling import spelled
from workbench.builder.model.state import State
from workbench.builder.model.steps import FLOWS, Code, Step, Steps, leaves, make, with_leaves
from workbench.builder.model.suggestions import filling
from workbench.core.errors import Fix, RecordError, UnknownFieldError
from workbench.core.missing import is_missing

MAX_IN_A_ROW = 3
"""A step with several faults takes a fix for each."""
MAX_REMOVED = 3
"""How many of the last removals are tried as the cause of an unknown field."""


class Offer(NamedTuple):
    title: str
    steps: Steps
    at: int
    """Where the step at fault is among them."""


def working(
    state: State, problem: Problem, previews: Previews, cancel: threading.Event
) -> list[Offer]:
    """The fixes after which the step works on the sample, or can be made to by further ones."""

    def works(before: State, cause: Problem, offer: Offer, left: int) -> bool:
        trial = before.trying(offer.steps)
        found = previews.trial(trial.built, offer.at, cancel)
        if found is None or isinstance(found.error, Unfinished):
            return found is None
        if (lacked := _unknown(found)) and lacked == _unknown(cause):
            return False
        further = (one for one in fixes(trial, found) if one.title != offer.title)
        return left > 0 and any(works(trial, found, one, left - 1) for one in further)

    return [
        offer for offer in fixes(state, problem) if works(state, problem, offer, MAX_IN_A_ROW - 1)
    ]


def _unknown(problem: Problem) -> object:
    return problem.error.name if isinstance(problem.error, UnknownFieldError) else None


def fixes(state: State, problem: Problem) -> list[Offer]:
    """The error's own fixes, then the general ones for its kind."""
    index, error = problem
    own: list[Fix] = [] if _is_in_joined_chain(state, problem) else [*getattr(error, "fixes", ())]
    general: Iterator[Offer] = iter(())
    if isinstance(error, UnknownFieldError):
        # Its nearest name may be far off, so only the fix that makes the name a text is kept.
        own = [fix for fix in own if any(repr(error.name) in new for new in fix.replace.values())]
        general = _for_field(state, index, error)
    elif isinstance(error, RecordError):
        general = _for_record(state, index, error)
    offers = [*filter(None, (_offer(state, index, fix) for fix in own)), *general]
    return list({offer.title: offer for offer in offers}.values())


def _is_in_joined_chain(state: State, problem: Problem) -> bool:
    """Such an error shows at the join, but its fixes are for steps that the builder lacks."""
    link, label = state.built.links.get(problem.at), getattr(problem.error, "step", None)
    if link is None or link.result.call.label == label:
        return False
    call = link.result.call
    others = (value for value in (*call.args, *call.kwargs.values()) if isinstance(value, Pipe))
    return any(step.label == label for other in others for step in other.call.chain())


def _offer(state: State, index: int, fix: Fix) -> Offer | None:
    """`fix` as an edit of the chain; `None` if no step has what it would change."""
    if fix.position is None:  # a grouping's error may be about its keys or its aggregators
        targets = [i for i in state.block(index) if i <= index]
    else:
        targets = [i for i, position in _positions(state, index) if position == fix.position]
    steps = list(state.steps)
    for i in targets:
        steps[i] = _with_texts(steps[i], lambda text: fix.replace.get(text, text))
    takers = [i for i in targets if fix.options.keys() <= steps[i].parameters.keys()]
    if fix.options and takers:
        link = state.built.links.get(i := takers[-1])
        steps[i] = _with_options(
            steps[i], fix, link.result.call.kwargs if link else steps[i].arguments
        )
    elif fix.options and targets:  # an aggregator's, which names the text that it moves
        moved = {value for value in fix.options.values() if isinstance(value, str)}

        def mended(value: Any) -> Any:
            fits = isinstance(value, Step) and fix.options.keys() <= value.parameters.keys()
            is_meant = fits and any(one in moved for one in leaves(value) if isinstance(one, str))
            return _with_options(value, fix, {}) if is_meant else value

        steps[targets[-1]] = with_leaves(steps[targets[-1]], mended)
    return None if steps == list(state.steps) else Offer(fix.label, tuple(steps), index)


def _with_options(step: Step, fix: Fix, given: Any) -> Step:
    """A dict of types or a list of missing values is added to, not replaced."""
    for name, value in fix.options.items():
        old = given.get(name)
        if isinstance(old, dict) and isinstance(value, dict):
            value = old | value
        elif name == "missing" and isinstance(old, list | tuple) and isinstance(value, list):
            value = list(dict.fromkeys([*old, *value]))
        elif value is None and step.parameters[name].default is not None:
            value = Code("None")  # which a bare None would leave out
        step = step.with_argument(name, value)
    return step


def _positions(state: State, last: int) -> Iterator[tuple[int, int]]:
    """The index and the place in its chain of each step that is on. A whole job starts anew."""
    position = -1
    for index, step in enumerate(state.steps[: last + 1]):
        if step.enabled:
            position = 0 if step.name in FLOWS else position + 1
            yield index, position


def _for_field(state: State, index: int, error: UnknownFieldError) -> Iterator[Offer]:
    steps, name = state.steps, str(error.name)
    for i, step in enumerate(steps[:index]):
        if not step.enabled and not step.takes_groups:
            on = (
                replace(one, enabled=True) if j in state.block(i) else one
                for j, one in enumerate(steps)
            )
            yield Offer(f"Switch {form_of(step.name).title} on", tuple(on), index)
    for place, gone in state.removed()[:MAX_REMOVED]:
        if place <= index:
            back = (*steps[:place], *gone, *steps[place:])
            yield Offer(f"Put {form_of(gone[0].name).title} back", back, index + len(gone))
    if lacking_side(state, index, error) == "right" and "right_on" not in steps[index].arguments:
        return  # the keys have to be paired, which the join's own form helps with
    story, new_name = fate(state, index, name)
    near = [] if story else [str(one) for one in error.choices if _is_slip(name, str(one))]
    for meant in [new_name] if new_name else near[:3]:
        rename = partial(_with_texts, edit=partial(renamed, old=name, new=meant), only_fields=True)
        edited = (rename(one) if i in state.block(index) else one for i, one in enumerate(steps))
        yield Offer(f"Use {meant}", tuple(edited), index)


def _is_slip(typed: str, field: str) -> bool:
    """Whether it is the same name but for case, spaces, a plural, or one slip in a longer word.

    >>> _is_slip("dealy", "delay"), _is_slip("unit_price", "Unit price"), _is_slip("delay", "day")
    (True, True, False)
    """
    one, other = (
        re.sub(r"[\W_]", "", text.casefold()).removesuffix("s") for text in (typed, field)
    )
    longest = max(len(one), len(other))
    same = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    digits_agree = re.findall(r"\d", one) == re.findall(r"\d", other)
    return one == other or (longest >= 5 and same == longest - 1 and digits_agree)


def _names(step: Step, name: str) -> bool:
    """Whether it gives a new field this name."""
    values = list(step.arguments.values())
    pairs = (pair for value in values if isinstance(value, tuple) for pair in value)
    renames = (new for value in values if isinstance(value, dict) for new in value.values())
    return name in (*(pair[0] for pair in pairs if type(pair) is tuple), *map(str, renames))


def fate(state: State, index: int, name: str) -> tuple[str, str | None]:
    """What became of a field that a step lacks, in a sentence if it is known; and its new name."""
    for i, link in reversed([*state.built.links.items()]):
        had = link.input and name in (link.input.result.fields or ())
        if i < index and link.gives_pipe and had and name not in (link.result.fields or ()):
            title = form_of(link.step.name).title
            if new := link.step.arguments.get("mapping", {}).get(name):
                return f"{title} calls it {new}.", new
            return f"It is there until {title}, which leaves it out.", None
    lost = [(one, "is switched off") for one in state.steps[:index] if not one.enabled]
    lost += [(one, "was removed") for _, gone in state.removed() for one in gone]
    for step, what in lost:
        if _names(step, name):
            return f"It was made by {form_of(step.name).title}, which {what}.", None
    return "", None


def lacking_side(state: State, index: int, error: UnknownFieldError) -> str | None:
    """For a join's key: `left` or `right`."""
    step, link = state.steps[index], state.built.up_to(index - 1)
    if "right_on" not in step.parameters or link is None:
        return None
    keys = step.arguments.get("on", ())
    texts = [key for key in ([keys] if isinstance(keys, str) else keys) if isinstance(key, str)]
    if not any(mentions(text, str(error.name)) for text in texts):
        return "right"
    fields = link.result.fields
    return None if fields is None else "right" if error.name in fields else "left"


def missing_fields(step: Step, error: RecordError) -> tuple[str, ...]:
    """Those of the failing record that the step reads, or that its Python text names."""
    if error.missing_fields or not isinstance(error.record, dict):
        return error.missing_fields
    text = " ".join(spelled(one) for one in leaves(step) if isinstance(one, Code) or callable(one))
    blank = (name for name, value in error.record.items() if is_missing(value))
    return tuple(name for name in blank if f"'{name}'" in text or f'"{name}"' in text)


def _for_record(state: State, index: int, error: RecordError) -> Iterator[Offer]:
    steps, start = state.steps, state.block(index).start

    def before(title: str, step: Step) -> Offer:
        return Offer(title, (*steps[:start], step, *steps[start:]), index + 1)

    if (missing := missing_fields(steps[index], error)) and start:
        names = " or ".join(missing)
        yield before(f"Drop the records missing {names}", make("Pipe.drop_missing", *missing))
        link = state.built.up_to(start - 1)
        kinds = {((link and link.result.schema) or {}).get(name, object) for name in missing}
        if isinstance(error.__cause__, TypeError) and kinds <= {int, float, Decimal, object}:
            yield before(f"Treat a missing {names} as 0", filling(dict.fromkeys(missing, 0)))
    if "on_error" in steps[index].parameters:
        trapping = steps[index].with_argument("on_error", "trap")
        yield Offer("Trap bad records", (*steps[:index], trapping, *steps[index + 1 :]), index)


def _with_texts(step: Step, edit: Callable[[str], str], only_fields: bool = False) -> Step:
    """`step` with `edit` applied to its texts and its aggregators'; itself if none changes."""

    def edited(value: Any) -> Any:
        if isinstance(value, Step):
            return _with_texts(value, edit, only_fields)
        if type(value) in (list, tuple):
            parts = list(map(edited, value))
            return value if all(map(is_, parts, value)) else type(value)(parts)
        if isinstance(value, dict):
            keys = list(map(edited, value))
            return value if keys == list(value) else dict(zip(keys, value.values(), strict=True))
        return edit(value) if isinstance(value, str) and edit(value) != value else value

    names = {e.name for e in form_of(step.name).entries if e.names_fields or not only_fields}
    return with_leaves(step, edited, names.__contains__)

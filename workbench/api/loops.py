"""Loops over chains."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, TypeVar

from workbench.api.pipe import Pipe, node_of
from workbench.api.today import today
from workbench.core import calls
from workbench.core.arguments import takes, whole_number
from workbench.core.errors import UsageError, brief
from workbench.core.user_code import outer_variables
from workbench.plan.nodes import Iterate, Node

T = TypeVar("T")

MAX_ROUNDS = 1000


def _needs_one_argument(function: Any) -> bool:
    with suppress(TypeError, ValueError):  # not all callables have a signature
        parameters = inspect.signature(function).parameters.values()
        needed = [p.kind for p in parameters if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
        return len(needed) == 1 and needed[0] != inspect.Parameter.VAR_POSITIONAL
    return False


@calls.step("wb")
def iterate(
    state: Pipe[T],
    step: Callable[[Pipe[T]], Pipe[T]],
    *,
    times: int | None = None,
    until: Callable[[Pipe[T]], bool] | Callable[[Pipe[T], Pipe[T]], bool] | None = None,
) -> Pipe[T]:
    """Apply `step` to the state `times` times, or until `until(before, after)` is true.

    An `until` of one argument gets the new state alone.
    Each round is stored and the chain starts afresh, so the last costs no more than the first.

    >>> wb.iterate(wb.from_records([1]), lambda state: state.map("_ * 2"), times=10).collect()
    [1024]
    """
    if times is None and until is None:
        raise UsageError("Pass times=, until= or both.")
    if not callable(step) or not (until is None or callable(until)):
        raise UsageError("step and until must be functions of chains.")

    test: Any = until
    states = 1 if _needs_one_argument(until) else 2

    def stop(before: Node, after: Node) -> bool:
        answer: object = test(*(Pipe(before), Pipe(after))[-states:])
        if isinstance(answer, Pipe):
            raise UsageError("until must give True or False, not a Pipe. End it with item().")
        return bool(answer)

    takes(step, 1, "step(state)")
    takes(until, states, "until(state) or until(before, after)")

    def advance(node: Node) -> Node:
        following: object = step(Pipe(node))
        if not isinstance(following, Pipe):
            raise UsageError(f"step must return the next state as a Pipe, not {brief(following)}.")
        return today(following).node

    rounds = MAX_ROUNDS if times is None else whole_number("times", times)
    ending = stop if until else None
    return Pipe(Iterate(node_of(state), advance, rounds, ending, times is None, _chains_in(step)))


def _chains_in(function: object) -> tuple[Node, ...]:
    values = outer_variables(function).values() if isinstance(function, FunctionType) else ()
    return tuple(today(value).node for value in values if isinstance(value, Pipe))

"""A chain with one of its steps changed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.core.calls import Call
from workbench.diagnose.skew.stages import is_state


def _chain_call(value: Any) -> Call | None:
    """The call that made a chain. A loop's state has none: it is not the loop's result."""
    known = getattr(value, "__dict__", {})
    call = None if is_state(known.get("node")) else known.get("call")
    return call if isinstance(call, Call) and call.owner != "agg" else None


def _used_by(call: Call) -> tuple[Any, ...]:
    return (call.receiver, *call.args, *call.kwargs.values())


def results_of(pipe: Any) -> dict[Call, Any]:
    """Every call behind `pipe` with what it returned, each after the ones that it uses."""
    found: dict[Call, Any] = {}
    pending = [pipe]
    while pending:
        call = _chain_call(pending[-1])
        used = _used_by(call) if call and call not in found else ()
        missing = [value for value in used if (one := _chain_call(value)) and one not in found]
        pending += missing[::-1]
        if not missing:
            result = pending.pop()
            found |= {call: result} if call else {}
    return found


def _changed(result: Any, split: int | None = None, **options: Any) -> Any:
    return result.repartition(split) if split else result.call.replay(**options)


def _at(site: tuple[str, int], result: Any) -> Any:
    """A step that is made again keeps the line where the user wrote it."""
    object.__setattr__(result.call, "site", site)
    return result


def _rebuilt(pipe: Any, change: Callable[[Call, Any], Any]) -> Any:
    """`pipe` with each call's result as `change` gives it. Later steps are made again."""
    new: dict[Call | None, Any] = {}

    def current(value: Any) -> Any:
        return new.get(_chain_call(value), value)

    for call, result in results_of(pipe).items():
        if any(current(value) is not value for value in _used_by(call)):
            kwargs = {name: current(value) for name, value in call.kwargs.items()}
            again = replace(call, args=tuple(map(current, call.args)), kwargs=kwargs)
            result = _at(call.site, again.replay(current(call.receiver)))
        new[call] = _at(call.site, change(call, result))
    return current(pipe)


def with_change(pipe: Any, target: Call, **changes: Any) -> Any:
    """`pipe` with other options for `target`, or with its result `split` into even partitions."""
    if target in results_of(pipe):
        return _rebuilt(pipe, lambda call, old: _changed(old, **changes) if call is target else old)
    return _rebuilt(pipe, partial(_in_loops, (target.position, target.label), changes))


def _in_loops(which: tuple[int, str], changes: dict[str, Any], call: Call, result: Any) -> Any:
    if call.name != "iterate":
        return result
    options = dict(zip(("state", "step"), result.call.args, strict=False)) | result.call.kwargs
    state, step = options.pop("state"), options.pop("step")
    loop = call.function(state, partial(changed_round, step, which, changes), **options)
    return type(loop)(replace(loop.node, reuses=result.node.reuses))


def changed_round(step: Any, which: tuple[int, str], changes: dict[str, Any], state: Any) -> Any:
    """A loop's round with one step changed. Each round makes new calls, so its text finds it."""

    def change(call: Call, result: Any) -> Any:
        if (call.position, call.label) == which:
            return _changed(result, **changes)
        return _in_loops(which, changes, call, result)

    return _rebuilt(step(state), change)

"""Whether a function's result depends on its argument alone, and leaves that argument as it was."""

from __future__ import annotations

import pickle
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from workbench.core.user_code import mentioned_names
from workbench.core.wording import show
from workbench.diagnose.compare import findings
from workbench.diagnose.compare.findings import Finding, contrast, outcome
from workbench.diagnose.compare.isolation import code_of, copies, copy_of, fresh, held
from workbench.diagnose.compare.sameness import Grade, as_sequences, grade
from workbench.diagnose.compare.shrinking import HANDFUL, cut, cuts, shrink
from workbench.diagnose.profiling import builtin_calls
from workbench.plan.nodes import Node

_REROLLS = 24
_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "now", "utcnow", "today"}
_CALENDARS = {"strftime", "localtime", "gmtime", "ctime", "asctime"}
"""These read the clock only where they are given no time."""
_ARBITRARY = {"urandom", "getrandom", "getpid", "get_ident"}


@dataclass(frozen=True)
class Subject:
    """A function to check. With `whole` it takes a list of records; otherwise one record."""

    function: Callable[[Any], Any]
    whole: bool = False

    def anew(self) -> Subject:
        return Subject(fresh(self.function), self.whole)

    def arguments(self, records: list[Any]) -> list[Any]:
        return [records] if self.whole else records

    def results(self, records: list[Any]) -> list[Any]:
        # Copied at once, since a later call may change an object that an earlier one returned.
        return [copy_of(outcome(self.call, item)) for item in self.arguments(copies(records))]

    def call(self, argument: Any) -> Any:
        result = self.function(argument)
        return list(result) if isinstance(result, Iterator) else result

    def spelled(self, records: list[Any], index: int) -> str:
        return f"f({show(self.arguments(records)[index])})"


def _gap(first: list[Any], second: list[Any], least: Grade = Grade.DIFFERENT) -> int | None:
    """The first position at which two lists of results are at least that far apart."""
    if as_sequences(first, second).grade < least:
        return None
    pairs = enumerate(zip(first, second, strict=True))
    return next(index for index, (a, b) in pairs if grade(a, b) >= least)


def unrepeatable(subject: Subject, records: list[Any]) -> Finding | None:
    """Randomness, the clock or shared state, where one of them changes a result."""
    if not records:
        return None
    if ticking := _ticks(subject, records):
        return ticking
    used = subject.anew()
    first = used.results(records)
    steady = _gap(first, used.results(records)) is None
    if steady and not subject.whole:
        steady = _gap(first, _backwards(subject, records)) is None
    by_chance = consults_chance(used, records[:20])
    if steady and not (by_chance and len(records) < 1000):
        return None
    if by_chance and (finding := _chance(subject, records)):
        return finding
    return None if steady else _state(subject, records) or _chance(subject, records)


def _ticks(subject: Subject, records: list[Any]) -> Finding | None:
    """Finds a result that changes with the clock, by calling again in the next second."""
    some = records[:HANDFUL]
    if not any(_is_clock(c, _CLOCKS | _CALENDARS) for c in _builtins_called(subject.anew(), some)):
        return None
    first = subject.anew().results(some)
    if found := _changed(subject, some, first, subject.anew().results(some)):
        return found
    time.sleep(1.02 - time.time() % 1)
    return _changed(subject, some, first, subject.anew().results(some))


def _changed(
    subject: Subject, some: list[Any], first: list[Any], second: list[Any]
) -> Finding | None:
    # Two readings of the clock are as close as two roundings.
    if (index := _gap(first, second, Grade.ROUNDING)) is None:
        return None
    call = subject.spelled(some, index)
    words = contrast(f"once {call}", first[index], f"later {call}", second[index])
    return Finding(findings.CHANCE, some if subject.whole else [some[index]], words)


def _backwards(subject: Subject, records: list[Any]) -> list[Any]:
    return subject.anew().results(records[::-1])[::-1]


def _builtins_called(subject: Subject, records: list[Any]) -> list[Any]:
    calls: list[Any] = []
    with builtin_calls(lambda callee, _: calls.append(callee)):
        subject.results(records)
    return calls


def reads_clock(subject: Subject, records: list[Any]) -> bool:
    return any(map(_is_clock, _builtins_called(subject, records)))


def consults_chance(subject: Subject, records: list[Any]) -> bool:
    """Whether the function draws a random number or reads the clock, whatever it does with it."""
    state = pickle.dumps(np.random.get_state())
    calls = _builtins_called(subject, records)
    drew = pickle.dumps(np.random.get_state()) != state  # a profiler does not see numpy's calls
    codes = (part.__code__ for part in held(subject.function) if isinstance(part, FunctionType))
    asks_time = any("now" in mentioned_names(code) for code in codes)  # nor those of pandas
    return drew or asks_time or any(_is_clock(c) or _is_random(c) for c in calls)


def _is_clock(callee: Any, names: set[str] = _CLOCKS) -> bool:
    name = getattr(callee, "__name__", "").removesuffix("_ns")
    owner = getattr(getattr(callee, "__self__", None), "__name__", None)
    return name in names and owner in ("time", "datetime", "date")


def _is_random(callee: Any) -> bool:
    owner = getattr(callee, "__self__", None)
    return isinstance(owner, random.Random) or getattr(callee, "__name__", "") in _ARBITRARY


def _chance(subject: Subject, records: list[Any]) -> Finding | None:
    used = subject.anew()
    seen: list[Finding] = []

    def varies(some: list[Any]) -> bool:
        first = used.results(some)
        for _ in range(_REROLLS if len(some) < 1000 else 1):
            if found := _changed(subject, some, first, used.results(some)):
                seen.append(found)
                return True
        return False

    if varies(records) and subject.whole:
        shrink(records, varies)
    return seen[-1] if seen else None


def _state(subject: Subject, records: list[Any]) -> Finding | None:
    def apart(some: list[Any]) -> str | None:
        together = subject.anew().results(some)
        for places in cuts(len(some)):
            pieces = [r for piece in cut(some, places) for r in subject.anew().results(piece)]
            if (index := _gap(together, pieces)) is not None:
                call, before = subject.spelled(some, index), subject.spelled(some, index - 1)
                return contrast(
                    f"after {before}, {call}",
                    together[index],
                    f"on a new worker {call}",
                    pieces[index],
                )
        return None

    def twice(some: list[Any]) -> str | None:
        used = subject.anew()
        first, second = used.results(some), used.results(some)
        if (index := _gap(first, second)) is None:
            return None
        call = subject.spelled(some, index)
        return contrast(f"at first {call}", first[index], f"later {call}", second[index])

    def by_order(some: list[Any]) -> bool:
        return _gap(subject.anew().results(some), _backwards(subject, some)) is not None

    if not subject.whole and by_order(records):
        records = shrink(records, by_order)
    for check in [twice] if subject.whole else [apart, twice]:
        if check(records):
            few = shrink(records, check)
            if words := check(few):
                own_generator = _holds_generator(subject)
                return Finding(findings.CHANCE if own_generator else findings.STATE, few, words)
    return None


def _holds_generator(subject: Subject) -> bool:
    kinds = np.random.Generator | np.random.RandomState
    return any(isinstance(part, kinds) for part in held(subject.function))


def holds_variables(node: Node) -> bool:
    """Whether a function of the step can reach a variable, which another step might change."""
    functions = (part for part in held(code_of(node)) if isinstance(part, FunctionType))
    return any(
        function.__closure__
        or any(name in function.__globals__ for name in mentioned_names(function.__code__))
        for function in functions
    )


def mutation(subject: Subject, records: list[Any]) -> Finding | None:
    """A record that the function changes."""
    used, given = subject.anew(), copies(records)
    for argument in used.arguments(list(given)):
        outcome(used.call, argument)
    for before, after in zip(records, given, strict=True):
        if as_sequences([before], [after]).grade and not grade(before, copy_of(before)):
            words = contrast("before the call the record", before, "afterwards it", after, "is")
            return Finding(findings.MUTATION, [before], words)
    return None

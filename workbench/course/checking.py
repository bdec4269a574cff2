"""Judging a learner's function on seeded inputs, against a reference in plain Python."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from random import Random
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.api.pipe import Pipe
from workbench.api.sources import from_chunks
from workbench.core.errors import RecordError, TrappedWarning, WorkbenchError, brief
from workbench.course import hints
from workbench.course.feedback import Feedback
from workbench.diagnose.compare.shrinking import cut, shrink
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options

if TYPE_CHECKING:
    from workbench.display.run import Run

Input: TypeAlias = dict[str, list[list[Any]]]
"""The chunks of each argument."""
Answer: TypeAlias = Callable[..., Any]

SIZES = (1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24)
MAX_CHUNKS = 4


class _NotAChain(Exception):
    def __init__(self, value: object) -> None:
        self.value = value


@dataclass(frozen=True)
class Exercise:
    """A function from chains to a chain, and how to tell whether it is right."""

    given: Input
    """An input that is always tried."""
    wanted: list[Any] | Callable[..., Iterable[Any]]
    """The reference, which takes a list for each argument; or just the records for `given`."""
    hint: str
    mistakes: Mapping[str, list[Any] | Answer] = field(default_factory=dict)
    """A pointed hint for each typical wrong answer, or for its records on `given`."""
    ordered: bool = False
    objection: Callable[[Run[Any], Input], str | None] = lambda run, given: None
    """What is wrong with the way in which the right records were reached, if anything."""
    generate: Callable[[Random, int], Sequence[list[Any]]] | None = None
    """Makes a list of records for each argument, of about the size asked for."""
    valid: Callable[..., bool] = lambda *lists: True
    """Whether the question covers these lists. None is ever empty."""

    def __post_init__(self) -> None:
        if self.generate and not callable(self.wanted):
            raise WorkbenchError("An exercise with generate= needs a function as wanted=.")

    def inputs(self, seed: int = 0) -> list[Input]:
        """`given` and the inputs of this seed, cut at random, from the smallest to the largest."""
        inputs, random = [self.given], Random(seed)
        if self.generate:
            for size in SIZES:
                lists = zip(self.given, self.generate(random, size), strict=True)
                inputs.append({name: _in_chunks(records, random) for name, records in lists})
        covered = [one for one in inputs if one is self.given or self._covers(one)]
        return sorted(covered, key=lambda one: sum(map(len, _lists(one))))

    def judge(self, number: str, answer: Any, *, seed: int = 0) -> Feedback:
        # The trapped records would be ours, not the learner's.
        with warnings.catch_warnings(action="ignore", category=TrappedWarning):
            return self._judge(number, answer, seed)

    def _judge(self, number: str, answer: Any, seed: int) -> Feedback:
        if not callable(answer):
            return Feedback(number, "not yet", "Pass the function itself, without calling it.")

        def not_yet(message: str, *details: str, hint: str = self.hint) -> Feedback:
            return Feedback(number, "not yet", message, details, hints.for_answer(hint, answer))

        inputs = self.inputs(seed)
        runs = []
        try:
            for given in inputs:
                runs.append(_chain(answer, given).run())
                if not self._same(runs[-1].collect(), self._wanted(given)):
                    given = self._smallest(given, lambda one: self._differs(answer, one))
                    yours, wanted = _chain(answer, given).collect(), self._wanted(given)
                    both = f"Yours:  {brief(yours)}", f"Wanted: {brief(wanted)}"
                    hint = self._hint_for(answer, inputs)
                    return not_yet("The records differ.", *_shown(given), *both, hint=hint)
            for given, run in zip(inputs, runs, strict=True):
                if objection := self.objection(run, given):
                    return not_yet(f"The records are right, but {objection}.", *_shown(given))
            for given, run in zip(inputs, runs, strict=True):
                thorough = given is self.given or given is inputs[-1]
                if thorough and not (comparison := run.pipe.compare()).ok:
                    return not_yet("The records are right only by luck.", comparison.summary)
        except _NotAChain as returned:
            if returned.value is ...:
                message = f'Replace the ... with your chain, or ask for course.hint("{number}").'
                return Feedback(number, "unanswered", message)
            return not_yet(_not_a_chain(returned.value))
        except Exception as error:  # the learner's own code may raise anything
            given, failure = self._smallest_failure(answer, given, error)
            kind = "" if isinstance(failure, WorkbenchError) else f"{type(failure).__name__}: "
            return not_yet(f"It failed. {kind}{failure}", *_shown(given))
        several = " for every input" if self.generate else ""
        return Feedback(number, "correct", f"The right records{several}, and one machine agrees.")

    def _covers(self, given: Input) -> bool:
        lists = _lists(given)
        return all(lists) and self.valid(*lists)

    def _wanted(self, given: Input) -> list[Any]:
        return list(self.wanted(*deepcopy(_lists(given)))) if callable(self.wanted) else self.wanted

    def _differs(self, answer: Answer, given: Input) -> bool:
        records = _outcome(answer, given)
        return isinstance(records, list) and not self._same(records, self._wanted(given))

    def _smallest(self, given: Input, fails: Callable[[Input], bool]) -> Input:
        """`given` without the records and empty chunks that `fails` does not need."""
        if not callable(self.wanted):
            return given
        places = [
            (name, index, record)
            for name, chunks in given.items()
            for index, chunk in enumerate(chunks)
            for record in chunk
        ]

        def only(kept: list[tuple[str, int, Any]]) -> Input:
            smaller: Input = {name: [[] for _ in chunks] for name, chunks in given.items()}
            for name, index, record in kept:
                smaller[name][index].append(record)
            return smaller

        small = only(shrink(places, lambda kept: self._covers(only(kept)) and fails(only(kept))))
        tidy = {name: [chunk for chunk in chunks if chunk] for name, chunks in small.items()}
        return tidy if self._covers(tidy) and fails(tidy) else small

    def _smallest_failure(
        self, answer: Answer, given: Input, error: Exception
    ) -> tuple[Input, Exception]:
        # Other errors seldom depend on the input, and a loop that never settles is slow to repeat.
        if not isinstance(error, RecordError):
            return given, error
        small = self._smallest(given, lambda one: isinstance(_outcome(answer, one), RecordError))
        failure = _outcome(answer, small)
        return (small, failure) if isinstance(failure, RecordError) else (given, error)

    def _hint_for(self, answer: Answer, inputs: list[Input]) -> str:
        """The hint of the typical mistake that gives what `answer` gives on every input."""
        # `given` comes first, since it tells the mistakes apart in one run each.
        inputs = sorted(inputs, key=lambda one: one is not self.given)
        outcome = cache(lambda index: _outcome(answer, inputs[index]))

        def alike(mistake: list[Any] | Answer, index: int) -> bool:
            mine = outcome(index)
            theirs = _outcome(mistake, inputs[index]) if callable(mistake) else mistake
            if isinstance(mine, list) and isinstance(theirs, list):
                return self._same(mine, theirs)
            return type(mine) is type(theirs)

        for hint, mistake in self.mistakes.items():
            tried = len(inputs) if callable(mistake) else 1
            if all(alike(mistake, index) for index in range(tried)):
                return hint
        return self.hint

    def _same(self, records: list[Any], others: list[Any]) -> bool:
        if self.ordered or len(records) != len(others):
            return _equal(records, others)
        unmatched = list(others)
        for record in records:
            match = next((i for i, other in enumerate(unmatched) if _equal(record, other)), None)
            if match is None:
                return False
            del unmatched[match]
        return True


def _in_chunks(records: list[Any], random: Random) -> list[list[Any]]:
    places = [random.randint(0, len(records)) for _ in range(random.randrange(MAX_CHUNKS))]
    return cut(records, sorted(places))


def _lists(given: Input) -> list[list[Any]]:
    return [list(chain.from_iterable(chunks)) for chunks in given.values()]


def _shown(given: Input) -> list[str]:
    return [
        f"{name}, in chunks: [{', '.join(f'[{_listed(chunk)}]' for chunk in chunks)}]"
        for name, chunks in given.items()
    ]


def _listed(chunk: list[Any], most: int = 24) -> str:
    return ", ".join([*map(brief, chunk[:most]), *["..."] * (len(chunk) > most)])


def _chain(answer: Answer, given: Input) -> Pipe[Any]:
    result = answer(*map(from_chunks, deepcopy(given).values()))
    if not isinstance(result, Pipe):
        raise _NotAChain(result)
    return result


def _outcome(answer: Answer, given: Input) -> list[Any] | Exception:
    """The records or the error. Inline, since cutting an input down takes many tiny runs."""
    try:
        (result,), _ = evaluate(_chain(answer, given).node, options=Options(inline=True))
        return result.rows()
    except Exception as error:
        return error


def _not_a_chain(value: object) -> str:
    if value is None:
        return "Your function returned nothing. Is a return missing?"
    if type(value).__name__ == "Grouped":
        return "A group_by needs a next step, such as count() or aggregate(...)."
    return f"Return a chain, not {brief(value)}: leave off collect(), take() or item()."


def _equal(a: Any, b: Any) -> bool:
    """A list for a tuple, or a float's last digits, are no mistake."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_equal(a[name], b[name]) for name in a)
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a == b or math.isclose(a, b, rel_tol=0, abs_tol=1e-9)
    return bool(a == b)

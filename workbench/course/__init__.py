"""What the lessons in `notebooks/` use: their files, their charts and their exercises' checks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.core.bundled import bundled
from workbench.core.errors import UsageError, brief
from workbench.course import hints
from workbench.course.checking import Exercise
from workbench.course.exercises import EXERCISES
from workbench.course.feedback import Feedback
from workbench.course.pictures import bars, curves

__all__ = ["DATA", "Exercise", "Feedback", "bars", "check", "curves", "hint"]

DATA = bundled("data")
"""The folder with `access.log`, `orders.csv` and the files behind `wb.datasets`."""


def _exercise(number: str) -> Exercise:
    if str(number) not in EXERCISES:
        first, *_, last = EXERCISES
        raise UsageError(f"There is no exercise {brief(number)}. They are {first} to {last}.")
    return EXERCISES[str(number)]


def check(number: str, answer: Callable[..., Any], *, seed: int = 0) -> Feedback:
    """Try a learner's function on the inputs of a seed. A wrong answer raises nothing.

    >>> check("2.3", lambda numbers: numbers.filter("_ > 100")).verdict
    'not yet'
    """
    return _exercise(number).judge(str(number), answer, seed=seed)


def hint(number: str) -> None:
    """Print a nudge towards an exercise's answer.

    >>> hint("2.3")
    Use two passes. Get the mean of all the numbers with item(). Then filter by it.
    """
    print(hints.in_full(_exercise(number).hint))

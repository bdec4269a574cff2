"""Runs in the kernel of a notebook that is being graded, and writes down each check's verdict."""

from __future__ import annotations

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from workbench import course
from workbench.course.exercises import EXERCISES


class _Recorder:
    def __init__(self, log: str, seed: int) -> None:
        self.log, self.seed, self.check = log, seed, course.check
        self.checked: set[str] = set()

    def __call__(self, number: str, answer: Any, *, seed: int = 0) -> course.Feedback:
        """As `course.check`, but always on the grader's seed."""
        feedback = self.check(number, answer, seed=self.seed)
        self.note(feedback)
        return feedback

    def note(self, feedback: course.Feedback) -> None:
        self.checked.add(feedback.number)
        # Written at once, since the kernel may be killed in a later cell.
        with open(self.log, "a", encoding="utf-8") as file:
            file.write(f"{feedback.number} {feedback.verdict}\n")


_recorder: _Recorder


def record_checks(log: str, seed: int) -> None:
    global _recorder
    course.check = _recorder = _Recorder(log, seed)


def check_the_rest(variables: Mapping[str, Any]) -> None:
    """Credit a right answer that has its exercise's name, though its check was deleted."""
    for number, exercise in EXERCISES.items():
        answer = variables.get(getattr(exercise.wanted, "__name__", ""))
        if number not in _recorder.checked and isinstance(answer, FunctionType):
            feedback = _recorder.check(number, answer, seed=_recorder.seed)
            if feedback.verdict == "correct":
                _recorder.note(feedback)

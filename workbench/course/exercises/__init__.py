"""Each exercise's reference, inputs, hints and typical mistakes. The lessons ask the questions."""

from workbench.course.exercises import (  # noqa: F401  (importing a lesson adds its exercises)
    lesson01,
    lesson02,
    lesson03,
    lesson04,
    lesson05,
    lesson06,
    lesson07,
    lesson08,
    lesson09,
    lesson10,
    lesson11,
    lesson12,
)
from workbench.course.exercises.setting import EXERCISES

__all__ = ["EXERCISES"]

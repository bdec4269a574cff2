"""What can be wrong with a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from workbench.core.errors import Cancelled
from workbench.core.wording import clip, show
from workbench.diagnose.compare.sameness import grade
from workbench.single import check_cancelled

NOT_ASSOCIATIVE: Final = "not associative"
BAD_ZERO: Final = "a zero that is no identity"
CHANGES_TYPE: Final = "a combiner that changes the type"
ORDER: Final = "dependence on order"
BOUNDARIES: Final = "dependence on partition boundaries"
STATE: Final = "state shared between calls"
CHANCE: Final = "randomness or the clock"
MUTATION: Final = "a function that changes its input"
OUT_OF_BOUND: Final = "a sketch outside its bound"
ENGINE: Final = "a fault in the workbench"
UNEXPECTED: Final = "not the expected result"

ADVICE: Final = {
    NOT_ASSOCIATIVE: "Each machine reduces its own part, and then the parts are reduced, so the "
    "brackets must not matter. Carry what can be merged, such as a sum and a count, or use an "
    "aggregator such as agg.mean().",
    BAD_ZERO: "Each partition starts from the zero, so it must change nothing. Start from a "
    "neutral value, and add the offset in a later step.",
    CHANGES_TYPE: "Partial results are fed to the function again, so they must be of the same "
    "kind as the records. Map each record to that kind first, or write an agg.Aggregator, whose "
    "add and merge are separate.",
    ORDER: "No rule promises the order of the records at this point. Put a sort_by or sorted_by "
    "before the step, and sort a set before it becomes a list.",
    BOUNDARIES: "The function sees one partition at a time, and where partitions end is "
    "arbitrary. Bring the records that belong together into a group with group_by, or combine "
    "the partitions' results in a later step.",
    STATE: "Each worker has its own copy of the function's variables. Let the result depend on "
    "the arguments alone; distinct, group_by and the aggregators remember things for you.",
    CHANCE: "Every run, and every retry of a lost task, gives another answer. Use "
    "sample(fraction, seed=...), seed a generator from the record, or read the clock once, "
    "outside the function. Note that hash() of text and id() differ from process to process.",
    MUTATION: "Other records or steps may share the object. Build a new one, as in "
    "{**record, 'field': value} or a + b.",
    OUT_OF_BOUND: "A sketch's bound holds with high probability, not always. Give it more "
    "precision, or use the exact aggregator.",
    ENGINE: "The step breaks no law that could be found. Please report this chain.",
}


@dataclass(frozen=True)
class Finding:
    cause: str
    counterexample: list[Any]
    calculation: str
    """The two calculations that disagree, in the user's own values."""


@dataclass(frozen=True)
class Raised:
    """Stands for the result of a calculation that failed."""

    error: str
    kind: type[BaseException] = Exception


def outcome(calculate: Callable[..., Any], *arguments: Any) -> Any:
    check_cancelled()
    try:
        return calculate(*arguments)
    except Cancelled:
        raise
    except Exception as error:
        cause = error.__cause__ or error
        return Raised(clip(f"{type(cause).__name__}: {cause}", 120), type(cause))


def gives(result: Any, other: Any = None, verb: str = "=") -> str:
    """The end of a calculation, in enough detail to tell `result` from `other`.

    >>> gives(0.5), gives(1.0000001, 1.0), gives(Raised("KeyError: 'a'"))
    ('= 0.5', '= 1.0000001', "raises KeyError: 'a'")
    """
    if isinstance(result, Raised):
        return f"raises {result.error}"
    text = show(result, 120)
    if text.endswith("…") and isinstance(result, dict) and isinstance(other, dict):
        own = {k: v for k, v in result.items() if k not in other or grade(v, other[k])}
        if len(own) < len(result):
            own_text = gives(own, {k: other[k] for k in own if k in other}, verb)
            return f"{own_text[:-1]}{', ' * bool(own)}…}}"
    if text.endswith("…") and type(result) is type(other) is list and len(result) != len(other):
        return f"{verb} {show(result, 60)} ({len(result):,} items)"
    if other is not None and text == show(other, 120) and " at 0x" not in repr(result):
        text = clip(repr(result), 400)
    return f"{verb} {text}"


def contrast(first: str, a: Any, second: str, b: Any, verb: str = "=") -> str:
    """Two calculations and their results.

    >>> contrast("f(8, 5)", 3, "f(5, 8)", -3)
    'f(8, 5) = 3, but f(5, 8) = -3'
    """
    return f"{first} {gives(a, b, verb)}, but {second} {gives(b, a, verb)}"


def not_commutative(subject: str, found: Finding) -> str:
    return (
        f"{subject} is associative but not commutative: {found.calculation}. That is safe here, "
        "where a reducer sees values in order, but unsafe on Spark or Hadoop."
    )


def changes_input(subject: str, found: Finding) -> str:
    return (
        f"{subject} changes its input: {found.calculation}. That is safe only while no two "
        "records share an object."
    )

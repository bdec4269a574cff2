"""Inside the shuffle."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from workbench import agg
from workbench.course.checking import Input
from workbench.course.exercises.setting import Records, exercise, grouped

if TYPE_CHECKING:
    from workbench.display.run import Run


def _not_by_parity(run: Run[Any], given: Input) -> str | None:
    chunks = run.pipe.chunks()
    if len(chunks) == 2 and all(n % 2 == index for index in (0, 1) for n, _ in chunks[index]):
        return None
    return "the even numbers are not alone on the first of two reducers"


@exercise(
    "3.1",
    given={"numbers": [[1, 2, 2, 3], [4, 3, 3, 5, 6, 8]]},
    generate=lambda random, size: [random.choices(random.sample(range(100), 8), k=size)],
    hint="Ask group_by for two reducers with `partitions`=. Give it a `partitioner`=, a function "
    "(key, reducers) -> number. An even number belongs on reducer 0, and an odd one on reducer 1.",
    mistakes={
        "Keep the number as the key. Only the partitioner needs its parity.": lambda numbers: (
            numbers.group_by("_ % 2", partitions=2).count()
        )
    },
    objection=_not_by_parity,
)
def count_by_parity(numbers: Records) -> Records:
    return list(Counter(numbers).items())


def _not_combined(run: Run[Any], given: Input) -> str | None:
    needed = sum(len(dict(chunk)) for chunk in given["catches"])
    sent = max((shuffle.records_sent for shuffle in run.shuffles), default=0)
    return f"{sent} records crossed the shuffle, where {needed} would do" if sent > needed else None


@exercise(
    "3.2",
    given={"catches": [[("N", 4), ("N", 9), ("S", 2), ("S", 1)], [("N", 5), ("S", 7), ("S", 3)]]},
    generate=lambda random, size: [
        [(random.choice("NSE"), random.randint(1, 120)) for _ in range(size)]
    ],
    hint="Each mapper should send only its heaviest weight for a port, which takes a combiner. "
    "`reduce_by_key` has one, and map_groups cannot.",
    mistakes={
        "Those are totals. Of two weights, keep the larger.": lambda catches: catches.reduce_by_key(
            "a + b"
        ),
        "Those are the lightest.": lambda catches: catches.reduce_by_key(min),
        "The last weight need not be the heaviest.": lambda catches: catches.reduce_by_key("b"),
    },
    objection=_not_combined,
)
def heaviest(catches: Records) -> Records:
    return [(port, max(weights)) for port, weights in grouped(catches).items()]


def _longest_gap(minutes: Records) -> Any:
    return max((b - a for a, b in pairwise(minutes)), default=0)


@exercise(
    "3.3",
    given={"clicks": [[("a", 50), ("b", 7), ("a", 0)], [("a", 60), ("a", 20)]]},
    generate=lambda random, size: [
        [(random.choice("aaabbc"), random.randrange(120)) for _ in range(size)]
    ],
    hint="Gather a visitor's minutes with `group_by_key`. Order them with `sorted_by`('_'). "
    "`pairwise` gives each minute with the next. For a single click, max takes a `default`=.",
    mistakes={
        "The minutes were not in order. Add `sorted_by`('_').": lambda clicks: (
            clicks.group_by_key().map_groups(_longest_gap)
        ),
        "That is from the first click to the last. A pause has no click inside it.": (
            lambda clicks: (
                clicks.group_by_key()
                .aggregate(first=agg.min(), last=agg.max())
                .map("key, last - first")
            )
        ),
    },
)
def longest_pause(clicks: Records) -> Records:
    return [(who, _longest_gap(sorted(minutes))) for who, minutes in grouped(clicks).items()]

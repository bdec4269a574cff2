"""Skew."""

from __future__ import annotations

from collections import Counter
from random import Random
from statistics import median, median_high
from typing import TYPE_CHECKING, Any

from workbench import agg
from workbench.course.checking import SIZES, Input
from workbench.course.exercises.setting import Records, exercise, grouped, uses_a_sketch

if TYPE_CHECKING:
    from workbench.display.run import Run

_FISH = ["cod", "eel", "ray", "tuna", "hake", "ling", "pike", "sole"]


def _overloaded(run: Run[Any], most: int) -> str | None:
    load = max((shuffle.largest_load for shuffle in run.shuffles), default=0)
    return f"one reducer received {load:,} records" if load > most else None


def _pair_count(size: int) -> int:
    """The largest inputs have the 1,000 pairs at which the limit on a reducer's load bites."""
    return 1000 if size in SIZES[-3:] else 2 * size + 2


@exercise(
    "5.1",
    given={"keys": [list("aaaaabb"), list("bcccc")]},
    generate=lambda random, size: [random.choices(random.sample(_FISH, 4), [4, 3, 2, 1], k=size)],
    hint="A key's count is compared with a quarter of all the records, however many they are.",
    mistakes={
        "Exactly a quarter is not more than a quarter.": lambda keys: (
            keys.group_by().count().filter(f"value >= {keys.count() / 4}").map("key")
        ),
        "Give the keys without their counts.": lambda keys: (
            keys.group_by().count().filter(f"value > {keys.count() / 4}")
        ),
    },
    objection=uses_a_sketch,
)
def hot_keys(keys: Records) -> Records:
    return [key for key, count in Counter(keys).items() if 4 * count > len(keys)]


def _two_even_halves(random: Random, size: int) -> list[Records]:
    half = _pair_count(size) // 2
    large = random.randint(half // 2, half - 1)
    counts = zip(random.sample(_FISH, 4), [large, half - large] * 2, strict=True)
    pairs = [(key, random.randrange(30) ** 2) for key, count in counts for _ in range(count)]
    return [random.sample(pairs, len(pairs))]


def _unbalanced(run: Run[Any], given: Input) -> str | None:
    if [shuffle.reducers for shuffle in run.shuffles[:1]] != [2]:
        return "the shuffle should have 2 reducers"
    return _overloaded(run, 500)


_CATCH = {"cod": 300, "eel": 300, "ray": 200, "tuna": 200}


@exercise(
    "5.2",
    given={"pairs": [[(key, n * n) for n in range(count)] for key, count in _CATCH.items()]},
    generate=_two_even_halves,
    hint="Ask for two reducers with `partitions`=. A hash knows nothing of the keys' sizes, but "
    "wb.partitioners.`Balanced`() measures them first. agg.`median` is exact.",
    mistakes={
        "Those are means. The median is the value in the middle.": lambda pairs: (
            pairs.group_by_key().aggregate(agg.mean())
        ),
        "The median of an even number of values lies halfway between the middle two.": (
            lambda pairs: pairs.group_by_key().map_groups(median_high)
        ),
    },
    objection=lambda run, given: uses_a_sketch(run, given) or _unbalanced(run, given),
)
def balanced_medians(pairs: Records) -> Records:
    return [(key, median(numbers)) for key, numbers in grouped(pairs).items()]


def _views(random: Random, size: int) -> list[Records]:
    # At most 24 different pairs in 4 chunks, so that combining keeps any load under 100.
    home = [("/", visitor) for visitor in random.sample(range(30), random.randint(2, 18))]
    others = [(random.choice(["/pay", "/cart"]), random.randrange(30)) for _ in range(6)]
    return [random.choices(home * 3 + others, k=_pair_count(size))]


@exercise(
    "5.3",
    given={"views": [[("/", n % 30) for n in range(490)] + [("/pay", 7)] * 10] * 2},
    generate=_views,
    hint="The mappers should do most of the work, and the count must be exact. "
    "`distinct`() drops a mapper's repeated pairs before the shuffle.",
    mistakes={
        "Those are views. A visitor counts once for a page.": lambda views: (
            views.group_by_key().count()
        ),
        "A visitor who is in two chunks was counted twice.": lambda views: (
            views.map_partitions(set).group_by_key().count()
        ),
    },
    objection=lambda run, given: uses_a_sketch(run, given) or _overloaded(run, 100),
)
def visitors(views: Records) -> Records:
    return [(page, len(set(who))) for page, who in grouped(views).items()]

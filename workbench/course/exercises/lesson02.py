"""Chunks and machines."""

from random import Random

from workbench import agg
from workbench.course.exercises.setting import Records, exercise, rows, table


def _numbers(random: Random, size: int) -> list[Records]:
    least = random.choice([-40, -10, 1, 200])
    return [[least + random.randint(0, 20) for _ in range(size)]]


@exercise(
    "2.1",
    given={"numbers": [[7, 3], [], [12, 5, 6]]},
    generate=_numbers,
    hint="A state that merges is the pair (smallest, largest). The subtraction comes last of all.",
    mistakes={
        "A difference forgets what it came from. Reduce (smallest, largest) pairs.": (
            lambda numbers: numbers.reduce("max(a, b) - min(a, b)")
        ),
        "Each chunk gave its own spread. The two ends may lie in different chunks.": (
            lambda numbers: numbers.map_partitions("[max(_) - min(_)] if _ else []").reduce(max)
        ),
    },
)
def spread(numbers: Records) -> Records:
    return [max(numbers) - min(numbers)]


@exercise(
    "2.2",
    given={"classes": table("pupils mean", [(4, 90), (1, 41)], [(5, 50)])},
    generate=lambda random, size: [
        rows("pupils mean", [(random.randint(1, 9), random.randint(30, 99)) for _ in range(size)])
    ],
    hint="A class's total score is its pupils times its mean. Only totals can be added up.",
    mistakes={
        "That is the mean of the means. A large class must count for more.": lambda classes: (
            classes.aggregate(agg.mean("mean"))
        ),
        "The mean need not be a whole number.": lambda classes: classes.aggregate(
            total=agg.sum("pupils * mean"), n=agg.sum("pupils")
        ).map("total // n"),
    },
)
def school_mean(classes: Records) -> Records:
    return [sum(c["pupils"] * c["mean"] for c in classes) / sum(c["pupils"] for c in classes)]


@exercise(
    "2.3",
    given={"numbers": [[1, 2, 3, 7], [10, 11, 15]]},
    generate=_numbers,
    hint="Use two passes. Get the mean of all the numbers with `item`(). Then `filter` by it.",
    mistakes={
        "Each chunk used its own mean. Find the mean of them all first.": lambda numbers: (
            numbers.map_partitions("[n for n in _ if n > sum(_) / len(_)]")
        ),
        "A number that equals the mean is not above it.": lambda numbers: numbers.filter(
            f"_ >= {numbers.aggregate(agg.mean()).item()}"
        ),
    },
)
def above_mean(numbers: Records) -> Records:
    return [n for n in numbers if n * len(numbers) > sum(numbers)]

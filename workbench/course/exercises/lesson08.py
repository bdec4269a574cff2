"""When the cluster disagrees."""

from collections import Counter
from itertools import pairwise
from random import Random

from workbench import agg
from workbench.course.exercises.setting import Records, exercise, rows, table, uses_a_sketch


def _events(random: Random, size: int) -> list[Records]:
    times = random.sample(range(100), size)
    events = [(random.choice("rrst"), time, random.randint(5, 99)) for time in times]
    return [rows("robot time battery", events)]


@exercise(
    "8.1",
    given={
        "events": table(
            "robot time battery", [("r", 5, 60), ("s", 2, 80)], [("r", 1, 75), ("r", 9, 95)]
        )
    },
    generate=_events,
    hint="The order is in the data: the earliest record has the least time. "
    "agg.`min_by` takes a by=.",
    mistakes={
        "The first record to arrive need not have the least time.": lambda events: events.group_by(
            "robot"
        ).aggregate(agg.first("battery")),
        "The last record to arrive need not have the least time.": lambda events: events.group_by(
            "robot"
        ).aggregate(agg.last("battery")),
        "That is the latest record, not the earliest.": lambda events: events.group_by(
            "robot"
        ).aggregate(agg.max_by("battery", by="time")),
        "A battery can be charged, so the fullest need not be the earliest.": lambda events: (
            events.group_by("robot").aggregate(agg.max("battery"))
        ),
    },
)
def first_battery(events: Records) -> Records:
    latest_first = sorted(events, key=lambda event: -event["time"])
    return list({event["robot"]: event["battery"] for event in latest_first}.items())


@exercise(
    "8.2",
    given={"words": [["sea", "whale", "oar", "whale"], ["sea", "ahab", "whale", "ahab"]]},
    generate=lambda random, size: [
        random.choices(["ahab", "boat", "oar", "sea", "ship", "whale"], k=size)
    ],
    hint="`count` each word. `sort_by` takes several keys, and '-value' sorts the counts "
    "downwards. End with `limit`.",
    mistakes={
        "A tie was left to chance. Sort by the word as well.": lambda words: (
            words.group_by().count().sort_by("-value").limit(2)
        ),
        "The counts go downwards, but the words of a tie go upwards.": lambda words: (
            words.group_by().count().sort_by("value", "key", descending=True).limit(2)
        ),
    },
    ordered=True,
    objection=uses_a_sketch,
)
def top_two(words: Records) -> Records:
    return sorted(Counter(words).items(), key=lambda pair: (-pair[1], pair[0]))[:2]


@exercise(
    "8.3",
    given={"levels": [[(1, 10), (2, 13)], [(3, 12), (4, 20)]]},
    generate=lambda random, size: [
        list(enumerate(random.choices(range(9), k=size + 1), random.randint(1, 20)))
    ],
    valid=lambda levels: len(levels) > 1 and all(b[0] - a[0] == 1 for a, b in pairwise(levels)),
    hint="A day must meet the day before, even in another chunk. "
    "Move a copy of the chain on by one day, and use `join_by_key`.",
    mistakes={
        "The pair across the seam is missing. Use `join_by_key` to bring each day to the next.": (
            lambda levels: levels.map_partitions(rises)
        ),
        "A rise is today's level less yesterday's.": lambda levels: levels.join_by_key(
            levels.map("key + 1, value")
        ).map_values("_[1] - _[0]"),
        "A rise belongs to the later of its two days.": lambda levels: levels.join_by_key(
            levels.map("key - 1, value")
        ).map_values("_[1] - _[0]"),
    },
)
def rises(levels: Records) -> Records:
    return [(day, level - before) for (_, before), (day, level) in pairwise(levels)]

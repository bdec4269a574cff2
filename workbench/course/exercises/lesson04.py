"""Monoids."""

from itertools import groupby
from random import Random
from string import ascii_lowercase

from workbench import agg
from workbench.course.exercises.setting import Records, exercise, rows, table


def _delays(random: Random, size: int) -> list[Records]:
    worst = random.choice([-1, 5, 90])
    delays = [random.choice([None, worst, worst - random.randint(1, 9)]) for _ in range(size)]
    return [rows("delay", zip(delays))]


@exercise(
    "4.1",
    given={"flights": table("delay", [(5,), (None,)], [(-3,), (40,), (0,)])},
    generate=_delays,
    valid=lambda flights: any(flight["delay"] is not None for flight in flights),
    hint="Give `aggregate` three named aggregators. One over a field skips its missing values.",
    mistakes={
        "agg.count() counts records, cancelled or not. Only those with a delay have flown.": (
            lambda flights: flights.aggregate(
                flights=agg.count(), flown=agg.count(), worst=agg.max("delay")
            )
        ),
        "A flight with a delay of 0 has flown.": lambda flights: flights.aggregate(
            flights=agg.count(), flown=agg.sum("1 if delay else 0"), worst=agg.max("delay")
        ),
        "The cancelled flights were dropped before they were counted.": lambda flights: (
            flights.drop_missing("delay").aggregate(
                flights=agg.count(), flown=agg.count(), worst=agg.max("delay")
            )
        ),
    },
)
def summary(flights: Records) -> Records:
    delays = [flight["delay"] for flight in flights if flight["delay"] is not None]
    return [{"flights": len(flights), "flown": len(delays), "worst": max(delays)}]


def _letter_sets(random: Random, size: int) -> list[Records]:
    if size == 1:  # shows any letter that the zero lacks
        return [[set(ascii_lowercase)]]
    shared = random.sample(ascii_lowercase, random.randint(0, 4))
    return [[{*shared, *random.sample(ascii_lowercase, 3)} for _ in range(size)]]


@exercise(
    "4.2",
    given={"sets": [[set("whale"), set("sale")], [], [set("leak")]]},
    generate=_letter_sets,
    hint="Two sets merge to the letters that both have. The zero is a set that changes no other.",
    mistakes={
        "The empty set wipes out any other under &. Which set changes none?": lambda sets: (
            sets.aggregate(agg.monoid(set, "a & b"))
        ),
        "Those are the letters in any set, not in every set.": lambda sets: sets.aggregate(
            agg.monoid(set, "a | b")
        ),
    },
)
def in_all(sets: Records) -> Records:
    return [set.intersection(*sets)]


def _days(random: Random, size: int) -> list[Records]:
    rain = random.choice([0.3, 0.6, 0.9])
    return [[size > 1 and random.random() < rain for _ in range(size)]]


@exercise(
    "4.3",
    given={"days": [[True, False, True], [True, True], [], [True, False, True, True, True]]},
    generate=_days,
    hint="Describe a stretch by four numbers: its days, the wet days at its start and at its end, "
    "and its longest spell. Two such descriptions can be merged.",
    mistakes={
        "A spell was cut at a chunk's edge. Carry the wet days at both ends of a stretch.": (
            lambda days: days.map_partitions(longest_spell).reduce(max)
        ),
        "Those are all the wet days. A dry day ends a spell.": lambda days: days.map(int).reduce(
            "a + b"
        ),
    },
)
def longest_spell(days: Records) -> Records:
    return [max((len(list(spell)) for wet, spell in groupby(days) if wet), default=0)]

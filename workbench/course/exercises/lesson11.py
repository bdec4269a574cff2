"""Time and windows."""

from itertools import accumulate, pairwise
from random import Random
from statistics import mean
from typing import Any

from workbench import agg
from workbench.course.exercises.setting import Records, exercise, grouped, rows, table


def _payments(random: Random, size: int) -> list[Records]:
    days = random.sample([(account, day) for account in "abc" for day in range(1, 13)], size)
    amounts = random.choices([-30, -20, -10, 10, 20, 30], k=size)
    return [rows("account day amount", [(*day, n) for day, n in zip(days, amounts, strict=True)])]


def _days_with(in_order: Any, balance: Any, test: str = "balance < 0") -> Any:
    return in_order.assign(balance=balance).filter(test).map("account, day")


_SO_FAR = agg.cumulative(agg.sum("amount"))


@exercise(
    "11.1",
    given={
        "payments": table(
            "account day amount",
            [("a", 3, -30), ("b", 2, 50), ("a", 4, 10)],
            [("a", 1, 20), ("b", 5, -10), ("a", 6, -10)],
        )
    },
    generate=_payments,
    hint="`group_by` gives each account a balance of its own. `sorted_by` puts its days in order. "
    "agg.`cumulative` turns a sum into the sum so far.",
    mistakes={
        "That is the balance at the very end. Each day needs the sum so far.": lambda payments: (
            _days_with(payments.group_by("account"), agg.sum("amount"))
        ),
        "The accounts were added up together.": lambda payments: _days_with(
            payments.sort_by("day"), _SO_FAR
        ),
        "A balance of zero is not below zero.": lambda payments: _days_with(
            payments.group_by("account").sorted_by("day"), _SO_FAR, "balance <= 0"
        ),
    },
)
def overdrawn(payments: Records) -> Records:
    found = []
    for account, own in grouped((p["account"], (p["day"], p["amount"])) for p in payments).items():
        days, amounts = zip(*sorted(own), strict=True)
        balances = zip(days, accumulate(amounts), strict=True)
        found += [(account, day) for day, balance in balances if balance < 0]
    return found


def _clicks(random: Random, size: int) -> list[Records]:
    minutes = [*range(0, 200, 10), 31, 61, 129]
    clicks = [(random.choice(["ann", "bob"]), random.choice(minutes)) for _ in range(size)]
    return [rows("visitor minute", clicks)]


def _numbered(in_order: Any, starts: str = "minute - before > 30") -> Any:
    return in_order.assign(
        before=agg.lag("minute"), session=agg.cumulative(agg.count(where=starts))
    )


def _summed_up(clicks: Any, keys: str = "visitor session") -> Any:
    each = clicks.group_by(*keys.split())
    sums = each.aggregate(who=agg.min("visitor"), start=agg.min("minute"), n=agg.count())
    return sums.map("who, start, n")


@exercise(
    "11.2",
    given={
        "clicks": table(
            "visitor minute",
            [("ann", 50), ("bob", 90), ("ann", 111), ("ann", 20)],
            [("bob", 5), ("ann", 80), ("ann", 112)],
        )
    },
    generate=_clicks,
    hint="`sorted_by` puts each visitor's clicks in order. agg.`lag` gives the minute before. "
    "A `cumulative` count of the long pauses numbers the sessions. "
    "A session's key is its visitor and its number.",
    mistakes={
        "A pause of exactly 30 minutes does not end a session.": lambda clicks: _summed_up(
            _numbered(clicks.group_by("visitor").sorted_by("minute"), "minute - before >= 30")
        ),
        "A session is ended by a pause, not by the clock.": lambda clicks: _summed_up(
            clicks.assign(session="minute // 30")
        ),
        "One visitor's click must not fill another's pause.": lambda clicks: _summed_up(
            _numbered(clicks.sort_by("minute"))
        ),
        "Each visitor's sessions are numbered from 0, so the number alone is no key.": (
            lambda clicks: _summed_up(
                _numbered(clicks.group_by("visitor").sorted_by("minute")), "session"
            )
        ),
    },
)
def sessions_of(clicks: Records) -> Records:
    found = []
    for visitor, minutes in grouped((c["visitor"], c["minute"]) for c in clicks).items():
        sessions: list[list[int]] = []
        for minute in sorted(minutes):
            if not sessions or minute - sessions[-1][-1] > 30:
                sessions.append([])
            sessions[-1].append(minute)
        found += [(visitor, session[0], len(session)) for session in sessions]
    return found


_FLIGHT = "tailnum month day sched_dep_time dep_delay"


def _flights(random: Random, size: int) -> list[Records]:
    planes, days = ["N1", "N1", "N1", "N2", None], [(1, 1), (1, 1), (1, 2), (2, 1)]
    delays = [None, -5, 0, 15, 16, 40, 90]
    flights = [
        (random.choice(planes), *random.choice(days), time, random.choice(delays))
        for time in random.sample(range(0, 2400, 100), size)
    ]
    return [rows(_FLIGHT, flights)]


def _late_shares(
    flights: Any,
    needed: str = "tailnum dep_delay",
    keys: str = "tailnum month day",
    kept: str = "before is not None",
) -> Any:
    days = flights.drop_missing(*needed.split()).group_by(*keys.split())
    pairs = days.sorted_by("sched_dep_time").assign(before=agg.lag("dep_delay")).filter(kept)
    return pairs.group_by("before > 15").aggregate(agg.mean("dep_delay > 15"))


@exercise(
    "11.3",
    given={
        "flights": table(
            _FLIGHT,
            [("N1", 1, 1, 1800, 50), ("N1", 1, 1, 600, 20), ("N1", 1, 1, 1200, None)],
            [("N1", 1, 2, 700, 0), ("N1", 1, 2, 1900, 15), ("N1", 2, 1, 2100, 0)],
            [(None, 1, 1, 800, 30), (None, 1, 1, 900, 0), ("N2", 1, 1, 1000, 99)],
        )
    },
    generate=_flights,
    hint="Start with `drop_missing`. A group is one plane on one day of one month. "
    "`sorted_by` puts its flights in order. agg.`lag` gives the delay before. "
    "The `mean` of a test is the share of records that pass it.",
    mistakes={
        "A day's first flight has none before it. A missing delay is not over 15, so those "
        "flights were counted as following a punctual one.": lambda flights: _late_shares(
            flights, kept="True"
        ),
        "The flights with no tailnum were taken for one plane.": lambda flights: _late_shares(
            flights, needed="dep_delay"
        ),
        "A cancelled flight is neither late nor on time. Leave it out before the window.": (
            lambda flights: _late_shares(flights, needed="tailnum")
        ),
        "The first of January and the first of February are different days.": lambda flights: (
            _late_shares(flights, keys="tailnum day")
        ),
    },
)
def knock_on(flights: Records) -> Records:
    days = grouped(
        ((f["tailnum"], f["month"], f["day"]), (f["sched_dep_time"], f["dep_delay"] > 15))
        for f in flights
        if f["tailnum"] is not None and f["dep_delay"] is not None
    )
    pairs = (pair for day in days.values() for pair in pairwise(late for _, late in sorted(day)))
    return [(before, mean(map(float, lates))) for before, lates in grouped(pairs).items()]

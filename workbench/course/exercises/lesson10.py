"""Volume, velocity, variety."""

from random import Random
from typing import Any

from workbench import agg
from workbench.course.exercises.setting import Records, exercise, grouped, rows, table


def _two_tills(random: Random, size: int) -> list[Records]:
    def sales(*items: str) -> list[tuple[str, int]]:
        return [(random.choice(items), 25 * random.randint(1, 60)) for _ in range(1 + size // 2)]

    old = [f"{item},{cents}" for item, cents in sales("rope", "oar", "tar")]
    new = [(item, cents / 100) for item, cents in sales("rope", "oar", "sail")]
    return [old, rows("item dollars", new)]


def _added_up(old: Any, new: Any, dollars: str) -> Any:
    pairs = old.map("_.split(',')").map(f"_[0], {dollars}")
    return pairs.union(new.map("item, dollars")).reduce_by_key("a + b")


@exercise(
    "10.1",
    given={"old": [["rope,1250", "oar,300"]], "new": table("item dollars", [("rope", 10.0)])},
    generate=_two_tills,
    hint="Both sources need one shape, (item, dollars). `union` then makes one chain of them.",
    mistakes={
        "The old till counts in cents.": lambda old, new: _added_up(old, new, "int(_[1])"),
        "The odd cents were lost.": lambda old, new: _added_up(old, new, "int(_[1]) // 100"),
    },
)
def takings(old: Records, new: Records) -> Records:
    sales = [(item, int(cents) / 100) for item, cents in (line.split(",") for line in old)]
    sales += [(sale["item"], sale["dollars"]) for sale in new]
    return [(item, sum(dollars)) for item, dollars in grouped(sales).items()]


def _facts(random: Random, size: int) -> list[Records]:
    times = random.sample(range(100), size)
    facts = [(random.choice("abcd"), time, random.choice(["join", "leave"])) for time in times]
    return [rows("user time action", facts)]


def _users_where(facts: Any, aggregator: Any, condition: str) -> Any:
    return facts.group_by("user").aggregate(aggregator).filter(condition).map("key")


@exercise(
    "10.2",
    given={
        "facts": table(
            "user time action",
            [("a", 1, "join"), ("b", 4, "leave"), ("c", 1, "join"), ("c", 2, "leave")],
            [("b", 3, "join"), ("c", 6, "join"), ("b", 2, "join")],
        )
    },
    generate=_facts,
    hint="Only a user's latest fact matters. agg.`max_by` finds the action with the greatest time.",
    mistakes={
        "The last fact to arrive is not the last to happen.": lambda facts: _users_where(
            facts, agg.last("action"), "value == 'join'"
        ),
        "Someone who left can join again.": lambda facts: _users_where(
            facts, agg.max("action"), "value == 'join'"
        ),
        "Someone can join twice in a row, so the number of facts does not tell.": lambda facts: (
            _users_where(facts, agg.count(), "value % 2")
        ),
        "Someone can join twice and leave once, and is then off the list.": lambda facts: (
            _users_where(facts, agg.sum("1 if action == 'join' else -1"), "value > 0")
        ),
    },
)
def members(facts: Records) -> Records:
    latest = {fact["user"]: fact["action"] for fact in sorted(facts, key=lambda f: f["time"])}
    return [user for user, action in latest.items() if action == "join"]


def _payments(random: Random, size: int) -> list[Records]:
    made = [(number, random.choice("abc"), random.choice([5, 5, 8, 20])) for number in range(size)]
    return [rows("id user amount", random.choices(made, k=size))]


@exercise(
    "10.3",
    given={"payments": table("id user amount", [(1, "a", 5), (2, "a", 5)], [(1, "a", 5)])},
    generate=_payments,
    hint="Each id is to count once, in whichever chunks it is. `distinct` takes a key.",
    mistakes={
        "A payment that was delivered twice counted twice. Use `distinct`('id').": (
            lambda payments: payments.group_by("user").aggregate(agg.sum("amount"))
        ),
        "Two payments can have the same amount. Only the id tells a copy.": lambda payments: (
            payments.map("user, amount").distinct().reduce_by_key("a + b")
        ),
    },
)
def totals(payments: Records) -> Records:
    once = {payment["id"]: (payment["user"], payment["amount"]) for payment in payments}
    return [(user, sum(amounts)) for user, amounts in grouped(once.values()).items()]

"""Every faulty chain is caught, with its step, its cause and a small counterexample."""

import datetime
import itertools
import random
import time
import uuid
from collections import Counter

import numpy as np
import pytest

import workbench as wb
from workbench import agg
from workbench.diagnose.compare import findings as cause

NUMBERS = [8, 5, 2, 9, 4, 7, 1, 6, 3, 12, 10, 11]
WORDS = ["call", "me", "ishmael", "some", "years", "ago", "me", "call", "never", "mind", "me"]
SEEN = set()
TALLY = 0


def numbers(partitions=4):
    return wb.from_records(NUMBERS, partitions=partitions)


def words():
    return wb.from_records(WORDS, partitions=3)


def pairs(count=600):
    return wb.from_records([(f"k{i % 7}", (i * 37) % 101) for i in range(count)], partitions=4)


def rows():
    return wb.from_records([{"k": i % 3, "v": i * i, "tags": [i]} for i in range(30)], partitions=3)


def first_time(word):
    return not (word in SEEN or SEEN.add(word))


def numbered(record):
    global TALLY
    TALLY += 1
    return TALLY, record


def running_total(value, total=[0]):  # noqa: B006
    total[0] += value
    return total[0]


class Previous:
    last = None

    def __call__(self, value):
        before, self.last = self.last, value
        return before, value


def with_counter():
    counter = iter(range(10**9))
    return numbers().map(lambda value: (next(counter), value))


def shared_zero():
    shared = []
    return pairs(40).map_values("[_]").group_by_key().reduce(extended, zero=lambda: shared)


def extended(a, b):
    a.extend(b)
    return a


def badly_cached():
    cache = {}
    return words().map(lambda word: cache.setdefault(word[0], word.upper()))


def across_steps():
    store = []
    return numbers().map(lambda v: store.append(v) or v).map(lambda v: v / max(store, default=1))


def bumped(record):
    record["v"] += 1
    return record["v"]


def shared_dicts():
    one = {"v": 0}
    return wb.from_records(range(12), partitions=3).map(lambda _: one)


def with_generator(generator):
    return numbers().map(lambda value: value + generator.random())


def counted_into(counts, word):
    return counts + Counter([word])


class MeanOfMeans(agg.Aggregator):
    def zero(self):
        return 0, 0.0

    def add(self, state, value):
        count, mean = state
        return count + 1, mean + (value - mean) / (count + 1)

    def merge(self, left, right):
        return left[0] + right[0], (left[1] + right[1]) / 2

    def present(self, state):
        return state[1]


def counts():
    return wb.from_records(WORDS * 3, partitions=3).group_by(partitions=4).count()


FAULTY = {
    "subtraction": (lambda: numbers().reduce("a - b"), "reduce", cause.NOT_ASSOCIATIVE),
    "subtraction from zero": (
        lambda: numbers().reduce(lambda a, b: a - b, zero=int),
        "reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "division": (lambda: numbers().reduce("a / b"), "reduce", cause.NOT_ASSOCIATIVE),
    "mean of means": (
        lambda: pairs().reduce_by_key(lambda a, b: (a + b) / 2).sort_by("value").limit(3),
        "reduce_by_key",
        cause.NOT_ASSOCIATIVE,
    ),
    "mean of means in dicts": (
        lambda: rows().group_by("k").reduce(lambda a, b: {**a, "v": (a["v"] + b["v"]) / 2}),
        "reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "mean of means in an aggregator": (
        lambda: rows().group_by("k").aggregate(n=agg.count(), mean=MeanOfMeans("v")),
        "aggregate",
        cause.NOT_ASSOCIATIVE,
    ),
    "mean of means beside a sketch": (
        lambda: pairs().aggregate(n=agg.approx_distinct("value"), mean=MeanOfMeans("value")),
        "aggregate",
        cause.NOT_ASSOCIATIVE,
    ),
    "mean as a combiner": (
        lambda: wb.map_reduce(
            pairs(),
            lambda pair: [pair],
            lambda key, values: [(key, sum(values) / len(values))],
            combiner=lambda key, values: [(key, sum(values) / len(values))],
        ),
        "map_reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "sum of squares": (
        lambda: numbers().reduce("a + b * b", zero=int),
        "reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "counting by adding one": (
        lambda: pairs().map_values("1").reduce_by_key("a + 1"),
        "reduce_by_key",
        cause.NOT_ASSOCIATIVE,
    ),
    "rounding at each step": (
        lambda: numbers().map("_ + 0.4").reduce("round(a + b)"),
        "reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "max over NaN": (
        lambda: wb.from_chunks([[1.0, 0.0], [float("nan"), 2.0]]).reduce(max),
        "reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "one rare record in many": (
        lambda: wb.from_records([*[1] * 7000, -5, *[1] * 3000], partitions=4).reduce(
            lambda a, b: a * 2 if b < 0 else a + b
        ),
        "reduce",
        cause.NOT_ASSOCIATIVE,
    ),
    "subtraction after counts by partition": (
        lambda: (
            wb.from_records(WORDS * 4, partitions=4)
            .map_partitions(lambda part: Counter(part).items())
            .reduce_by_key("a + b")
            .sort_by("key")
            .map("value")
            .reduce("a - b")
        ),
        "reduce('a - b')",
        cause.NOT_ASSOCIATIVE,
    ),
    "a sum from ten": (
        lambda: numbers().reduce("a + b", zero=lambda: 10),
        "reduce",
        cause.BAD_ZERO,
    ),
    "a heading as the zero": (
        lambda: words().reduce("a + b", zero=lambda: "Words: "),
        "reduce",
        cause.BAD_ZERO,
    ),
    "a product from two": (
        lambda: numbers().aggregate(agg.monoid(lambda: 2, "a * b")),
        "aggregate",
        cause.BAD_ZERO,
    ),
    "a count from one": (
        lambda: words().aggregate(agg.Aggregator(zero=lambda: 1, add="a + 1", merge="a + b")),
        "aggregate",
        cause.BAD_ZERO,
    ),
    "lengths added to a number": (
        lambda: words().reduce("a + len(b)", zero=int),
        "reduce",
        cause.CHANGES_TYPE,
    ),
    "items appended to a list": (
        lambda: pairs(40).group_by_key().reduce("a + [b]", zero=list),
        "reduce",
        cause.CHANGES_TYPE,
    ),
    "words added to a counter": (
        lambda: words().reduce(counted_into, zero=Counter),
        "reduce",
        cause.CHANGES_TYPE,
    ),
    "a field added to a number": (
        lambda: rows().group_by("k").reduce(lambda a, b: a + b["v"], zero=int),
        "reduce",
        cause.CHANGES_TYPE,
    ),
    "a limit without a sort": (lambda: counts().limit(3), "limit", cause.ORDER),
    "a long limit without a sort": (lambda: counts().limit(6), "limit", cause.ORDER),
    "keys joined as they come": (
        lambda: counts().map("key").reduce("a + b"),
        "reduce",
        cause.ORDER,
    ),
    "the first of a group of groups": (
        lambda: counts().group_by("value").aggregate(word=agg.first("key")),
        "aggregate",
        cause.ORDER,
    ),
    "a list after a join": (
        lambda: pairs(20).join_by_key(pairs(7)).aggregate(agg.to_list("key")),
        "aggregate",
        cause.ORDER,
    ),
    "a list of a set": (
        lambda: (
            wb.from_records([f"word {i}" for i in range(40)])
            .group_by("len(_)")
            .map_groups(lambda group: list(set(group)))
        ),
        "map_groups",
        cause.ORDER,
    ),
    "neighbours within a partition": (
        lambda: words().map_partitions(itertools.pairwise),
        "map_partitions",
        cause.BOUNDARIES,
    ),
    "a header skipped in each partition": (
        lambda: words().map_partitions("_[1:]").group_by().count(),
        "map_partitions",
        cause.BOUNDARIES,
    ),
    "means of partitions": (
        lambda: numbers(5).map_partitions("[sum(_) / len(_)]").aggregate(agg.mean()),
        "map_partitions",
        cause.BOUNDARIES,
    ),
    "line numbers by partition": (
        lambda: words().map_partitions(enumerate),
        "map_partitions",
        cause.BOUNDARIES,
    ),
    "a global set": (lambda: words().filter(first_time), "filter", cause.STATE),
    "a global counter": (lambda: words().map(numbered), "map", cause.STATE),
    "a mutable default": (lambda: numbers().map(running_total), "map", cause.STATE),
    "an object that remembers": (lambda: numbers().map(Previous()), "map", cause.STATE),
    "a counter in a closure": (with_counter, "map", cause.STATE),
    "a list that two steps share": (across_steps, "map", cause.STATE),
    "one list as every zero": (shared_zero, "reduce", cause.STATE),
    "a cache with the wrong key": (badly_cached, "map", cause.STATE),
    "a random filter": (
        lambda: pairs().filter(lambda _: random.random() < 0.5).group_by_key().count(),
        "filter",
        cause.CHANCE,
    ),
    "a random key": (
        lambda: pairs().group_by(lambda _: random.randrange(5)).count(),
        "group_by",
        cause.CHANCE,
    ),
    "a random order": (
        lambda: pairs().sort_by(lambda _: random.random()),
        "sort_by",
        cause.CHANCE,
    ),
    "a random reducer": (
        lambda: pairs().reduce_by_key(lambda a, b: random.choice([a, b])),
        "reduce_by_key",
        cause.CHANCE,
    ),
    "numpy's generator": (
        lambda: numbers().map(lambda v: v + np.random.rand()),
        "map",
        cause.CHANCE,
    ),
    "a seeded generator": (lambda: with_generator(random.Random(1)), "map", cause.CHANCE),
    "a seeded numpy generator": (
        lambda: with_generator(np.random.default_rng(1)),
        "map",
        cause.CHANCE,
    ),
    "fresh ids": (lambda: rows().assign(id=lambda _: uuid.uuid4()), "assign", cause.CHANCE),
    "the time": (lambda: numbers().map(lambda v: (v, time.time_ns())), "map", cause.CHANCE),
    "the time in seconds": (lambda: numbers().map(lambda v: (v, time.time())), "map", cause.CHANCE),
    "the date and time": (
        lambda: rows().assign(at=lambda _: datetime.datetime.now()),
        "assign",
        cause.CHANCE,
    ),
    "a mapper that changes a shared dict": (
        lambda: shared_dicts().map(bumped),
        "map",
        cause.MUTATION,
    ),
    "a mapper that changes each record": (lambda: rows().map(bumped), "map", cause.MUTATION),
    "a filter that pops": (lambda: rows().filter("tags.pop() > 4"), "filter", cause.MUTATION),
    "subtraction in a loop": (
        lambda: wb.iterate(pairs(40), lambda p: p.union(pairs(9)).reduce_by_key("a - b"), times=2),
        "reduce_by_key",
        cause.NOT_ASSOCIATIVE,
    ),
}

# These break a law without changing the answer, so the verdict stays and the cause is reported.
SAME_ANSWER = {"a mapper that changes each record", "a filter that pops"}


@pytest.mark.parametrize("name", FAULTY)
def test_the_fault_is_caught_and_explained(name):
    build, step, expected = FAULTY[name]
    found = build().compare()
    assert found.cause == expected, found
    assert step in found.step
    assert 1 <= len(found.counterexample) <= 5
    assert ", but " in found.calculation or step == "limit"
    assert found.advice
    assert found.ok == (name in SAME_ANSWER)
    if not found.ok:
        assert found.verdict == ("order" if expected == cause.ORDER else "different")
    assert not SEEN and TALLY == 0 and running_total.__defaults__ == ([0],)


@pytest.mark.parametrize(
    "apply",
    [
        lambda pipe: pipe.reduce("a - b"),
        lambda pipe: pipe.reduce("a + b", zero=lambda: 10),
        lambda pipe: pipe.group_by("_ % 2").reduce("(a + b) / 2"),
        lambda pipe: pipe.map_partitions(itertools.pairwise),
        lambda pipe: pipe.map(running_total),
    ],
)
def test_one_partition_is_right_only_by_luck_and_the_counterexample_replays(apply):
    found = apply(numbers(partitions=1)).compare()
    assert (found.verdict, found.lucky) == ("different", True)
    assert "only by luck" in found.summary
    assert set(found.counterexample) <= set(NUMBERS)
    again = apply(wb.from_records(found.counterexample, partitions=1)).compare()
    assert (again.ok, again.cause) == (False, found.cause)


def test_luck_is_found_in_a_large_input():
    found = wb.from_records(range(20_000), partitions=1).reduce("a - b").compare()
    assert (found.ok, found.lucky, found.cause) == (False, True, cause.NOT_ASSOCIATIVE)


def test_one_reducer_gives_keys_in_the_same_order_only_by_luck():
    found = wb.from_records(WORDS, partitions=1).group_by(partitions=1).count().limit(2).compare()
    assert (found.verdict, found.lucky, found.step) == ("order", True, "limit(2)")


def test_too_few_values_to_show_the_fault_are_luck_of_the_data():
    found = wb.from_records([4, 8]).reduce("(a + b) / 2").compare()
    assert (found.verdict, found.lucky, found.cause) == ("identical", True, cause.NOT_ASSOCIATIVE)


def test_the_calculation_is_in_the_users_values():
    found = wb.from_chunks([[8], [5, 2]]).reduce("a - b").compare()
    assert found.calculation == "f(f(8, 5), 2) = 1, but f(8, f(5, 2)) = 5"
    assert (found.counterexample, found.distributed, found.reference) == ([8, 5, 2], [5], [1])

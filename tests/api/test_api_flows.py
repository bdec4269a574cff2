"""Loops, and Hadoop's classic form."""

from collections import Counter

import pytest

import workbench as wb
from workbench import agg
from workbench.engine.driver.job import evaluate


def doubled(state):
    return state.map("_ * 2")


def test_times_and_until(run):
    one = wb.from_records([1])

    def large(before, after):
        return after.item() > 20 and before.item() > 10

    assert run(wb.iterate(one, doubled, times=0)) == [1]
    assert run(wb.iterate(one, doubled, until=large).map("_ + 1")) == [33]
    assert run(wb.iterate(one, doubled, times=2, until=large)) == [4]
    assert run(wb.iterate(one, lambda s: wb.iterate(s, doubled, times=2), times=3)) == [64]


def test_reachability_with_a_fixed_side(same):
    edges = wb.from_records([(n, n + 1) for n in range(6)]).map("(key, value)")

    def spread(seen):
        return seen.union(seen.map("(_, 0)").join_by_key(edges).map("value[1]")).distinct()

    reached = wb.iterate(wb.from_records([2]), spread, until=lambda a, b: a.count() == b.count())
    same(reached, [2, 3, 4, 5, 6])


def test_a_step_may_run_an_action_and_use_a_variable(run):
    def centred(state):
        mean = state.aggregate(agg.mean()).item()  # noqa: F841
        return state.map("(_ + @mean) / 2")

    assert run(wb.iterate(wb.from_records([0, 8]), centred, times=2)) == [3.0, 5.0]


def test_every_round_costs_the_same():
    def tasks(times):
        loop = wb.iterate(
            wb.from_records([(1, 1), (2, 1)]),
            lambda state: state.union(state).reduce_by_key("a + b", partitions=2),
            times=times,
        )
        (result,), measured = evaluate(loop.node)
        assert sorted(result.rows()) == [(1, 2**times), (2, 2**times)]
        return len(measured.tasks)

    assert tasks(12) - tasks(8) == tasks(8) - tasks(4)


def test_loops_that_go_wrong(run, monkeypatch):
    monkeypatch.setattr("workbench.api.loops.MAX_ROUNDS", 3)
    one = wb.from_records([1])
    for loop, message in [
        (wb.iterate(one, doubled, until=lambda a, b: False), "3 rounds"),
        (wb.iterate(one, doubled, until=lambda a, b: b.filter("_ > 3")), "True or False"),
        (wb.iterate(one, lambda state: [2], times=1), "must return the next state"),
        (wb.iterate(one, lambda state: state.map("1 // (_ - 1)"), times=2), "ZeroDivision"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            run(loop)


def ones(line):
    for word in line.split():
        yield word, 1


def total(key, values):
    yield key, sum(values)


TOTALS = [
    total,
    lambda key, values: sum(values),
    lambda key, values: (key, sum(values)),
    lambda key, values: [(key, sum(values))],
    "sum(values)",
    "(key, sum(values))",
]


@pytest.mark.parametrize("combiner", [None, total, "sum(values)"])
@pytest.mark.parametrize("reducer", TOTALS)
def test_word_count_in_every_form(run, reducer, combiner):
    counts = wb.map_reduce(["b a b", "", "c b"], ones, reducer, combiner=combiner, partitions=1)
    assert run(counts) == [("a", 1), ("b", 3), ("c", 1)]


@pytest.mark.parametrize(
    ("reducer", "expected"),
    [
        (lambda key, values: sorted(values), [(1, [1, 5]), (2, [7])]),
        (lambda key, values: (max(values), 0), [(1, (5, 0)), (2, (7, 0))]),
        ("list(Counter(values).items())[-1:]", [(1, 1), (7, 1)]),
        (lambda key, values: [(v, 1) for v in values], [(5, 1), (1, 1), (7, 1)]),
        (lambda key, values: key and [(v, 1) for v in values], [(5, 1), (1, 1), (7, 1)]),
        (lambda key, values: Counter(values), [(1, {5: 1, 1: 1}), (2, {7: 1})]),
        (lambda key, values: key * sum(values), [(1, 6), (2, 14)]),
        (lambda key, values: (key, min(values), max(values)), [(1, 1, 5), (2, 7, 7)]),
        (lambda key, values: [(key, v) for v in values if v < 6], [(1, 5), (1, 1)]),
        (lambda key, values: [(min(values), key)], [(1, 1), (7, 2)]),
        ("[{'k': key, 'n': len(values)}]", [{"k": 1, "n": 2}, {"k": 2, "n": 1}]),
        (sum, [(1, 6), (2, 7)]),
        ("max", [(1, 5), (2, 7)]),
        (lambda key, values: (v for v in values), [5, 1, 7]),
        ("len(values) if len(values) > 1 else None", [(1, 2)]),
    ],
)
def test_what_a_reducer_returns(run, reducer, expected):
    assert run(wb.map_reduce([(2, 7), (1, 5), (1, 1)], "[_]", reducer, partitions=1)) == expected


@pytest.mark.parametrize("reducer", ["(min(values), max(values))", "[v for v in values if v > 6]"])
def test_values_that_look_like_records_by_chance_are_refused(run, reducer):
    with pytest.raises(wb.WorkbenchError, match=r"Return \(key, value\), or yield"):
        run(wb.map_reduce([(2, 7), (1, 5), (1, 1)], "[_]", reducer))


def test_keys_are_sorted_within_each_reducer():
    numbers = wb.from_records([5, 2, 9, 4, 1, 2], partitions=3)
    counts = wb.map_reduce(
        numbers, "[(_, 1)]", total, combiner=total, partitioner=lambda key, n: key % n, partitions=2
    )
    assert counts.chunks() == [[(2, 2), (4, 1)], [(1, 1), (5, 1), (9, 1)]]


def test_a_combiner_saves_traffic_and_must_keep_its_key():
    lines = wb.from_chunks([["a a a"], ["a a"]])
    (shuffle,) = wb.map_reduce(lines, ones, total, combiner=total).run().shuffles
    assert (shuffle.records_in, shuffle.records_sent) == (5, 2)
    with pytest.raises(wb.WorkbenchError, match="the same key"):
        wb.map_reduce(lines, ones, total, combiner=lambda k, vs: iter([("z", 1)])).collect()


@pytest.mark.parametrize(
    "until", [lambda state: state.item() > 20, lambda state, most=20: state.item() > most]
)
def test_until_may_take_the_new_state_alone(run, until):
    assert run(wb.iterate(wb.from_records([1]), doubled, until=until)) == [32]


def test_a_sample_of_a_sample_draws_new_lots(run):
    keys = wb.from_records(range(2000)).distinct()
    assert 420 < len(run(keys.sample(0.5).sample(0.5))) < 580


def test_monoid_takes_its_arguments_by_name(run):
    product = agg.monoid(zero_factory=lambda: 1, merge="a * b")
    assert run(wb.from_records([2, 3]).aggregate(product)) == [6]


def test_a_sample_in_a_loop_draws_new_lots_at_any_partition_count(run):
    def thinned(partitions):
        start = wb.from_records(range(1000)).distinct(partitions=partitions)
        return sorted(run(wb.iterate(start, lambda state: state.sample(0.5), times=2)))

    assert thinned(1) == thinned(3)
    assert 200 < len(thinned(1)) < 300


def test_a_cached_loop_follows_its_until():
    most = [10]
    loop = wb.iterate(wb.from_records([1]), doubled, until=lambda s: s.item() > most[0]).cache()
    assert loop.collect() == [16]
    most[0] = 100
    assert loop.collect() == [128]

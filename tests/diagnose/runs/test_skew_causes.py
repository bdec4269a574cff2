import time

import pytest

import workbench as wb
from workbench import agg

CAUSES = [
    "hot key",
    "colliding keys",
    "fewer keys than reducers",
    "uneven input chunks",
    "join multiplies records",
    "costly records",
]


def skew_of(pipe):
    (shuffle,) = pipe.run().shuffles
    return shuffle.skew


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_reported_alone(data, cause):
    skew = skew_of(data.chains[cause]())
    assert skew.cause == cause
    assert [finding.cause for finding in skew.findings] == [cause]


def test_the_keys_are_named(data):
    expected = {
        "hot key": {"hot"},
        "colliding keys": set(data.bound_for(1, 4, 3)),
        "fewer keys than reducers": set("abc"),
        "join multiplies records": {"both"},
        "costly records": {"k7"},
    }
    for cause, keys in expected.items():
        skew = skew_of(data.chains[cause]())
        assert set(skew.keys) == keys
        assert all(repr(key) in skew.sentence for key in keys)


def test_ratio_and_share_are_those_of_the_data(data):
    (shuffle,) = data.chains["hot key"]().run().shuffles
    loads = shuffle.partitions["records"]
    assert shuffle.skew.ratio == pytest.approx(loads.max() / loads.mean())
    assert shuffle.skew.top_share == 0.6


def test_the_combiner_absorbs_a_hot_key(data):
    skew = skew_of(data.grouped({"hot": 6000} | data.light()).count())
    assert (skew.cause, skew.absorbed, skew.keys, skew.top_share) == (None, True, ["hot"], 0.6)
    assert "absorbed" in skew.sentence


@pytest.mark.parametrize(
    ("counts", "reducers"),
    [
        ({}, 4),
        ({"a": 1}, 4),
        ({"a": 30, "b": 1}, 8),
        ({"a": 5000}, 1),
        (dict.fromkeys(range(5000), 1), 4),
        (dict.fromkeys(range(5000), 1), 100),
    ],
)
def test_a_tiny_or_balanced_job_gets_no_alarm(data, counts, reducers):
    skew = skew_of(data.grouped(counts, reducers).to_list())
    assert (skew.cause, skew.absorbed, skew.keys) == (None, False, [])


def test_a_dominant_key_among_few_is_hot(data):
    assert skew_of(data.grouped({"a": 9000, "b": 500, "c": 500}, 8).to_list()).cause == "hot key"


@pytest.mark.parametrize("key", [None, float("nan"), ("a", None)])
def test_a_missing_key_can_be_the_hot_one(data, key):
    skew = skew_of(data.grouped({key: 6000} | data.light()).to_list())
    assert (skew.cause, repr(skew.keys)) == ("hot key", repr([key]))


def test_a_poor_partitioner_makes_light_keys_collide(data):
    skew = skew_of(data.grouped(data.light(), partitioner=lambda key, n: 0).to_list())
    assert skew.cause == "colliding keys"
    assert "2,000 of the 2,000" in skew.sentence


def test_a_filter_does_not_make_even_chunks_uneven():
    kept = wb.from_records(range(8000), partitions=4).filter("_ < 2000")
    assert skew_of(kept.group_by("_ % 500").count()).cause is None


def test_a_small_side_does_not_make_a_join_uneven(data):
    small = wb.from_chunks([[{"k": f"k{i}", "y": i} for i in range(200)], [], []])
    joined = data.rows(data.light(), "x").join(small, "k", strategy="shuffle", partitions=4)
    assert skew_of(joined).cause is None


def test_a_broadcast_join_that_multiplies_is_blamed_at_the_next_shuffle():
    left = wb.from_records([{"k": max(i, 49), "x": i} for i in range(2000)], partitions=4)
    right = wb.from_records([{"k": 49, "y": i} for i in range(200)])
    counted = left.join(right, "k", strategy="broadcast").group_by("y").count()
    assert skew_of(counted).cause == "join multiplies records"


def test_costly_records_among_the_mappers():
    def slow_once(number):
        time.sleep(0.8 * (number == 250))
        return number % 50

    skew = skew_of(wb.from_records(range(400), partitions=4).map(slow_once).group_by().count())
    assert skew.cause == "costly records"
    assert "chunk 2" in skew.sentence


def test_large_records_are_costly():
    pairs = wb.from_records(range(2000), partitions=4).map(
        "(_ % 100, str(_) * (50_000 if _ % 100 == 7 else 1))"
    )
    skew = skew_of(pairs.group_by_key(partitions=4).map_groups(len))
    assert skew.cause == "costly records"
    assert 7 in skew.keys or "largest keys" in skew.sentence


def test_two_causes_are_both_told(data):
    keys = data.mixed({"hot": 6000} | data.light())
    chunks = wb.from_chunks([keys[:9700], keys[9700:9800], keys[9800:9900], keys[9900:]])
    skew = skew_of(chunks.group_by(partitions=4).to_list())
    assert {finding.cause for finding in skew.findings} == {"hot key", "uneven input chunks"}


def test_the_three_origins_of_the_flights():
    delays = wb.datasets.flights().group_by("origin", partitions=8)
    skew = skew_of(delays.aggregate(agg.median("dep_delay")))
    assert (skew.cause, skew.keys) == ("fewer keys than reducers", ["EWR", "JFK", "LGA"])


def test_uneven_counts_do_not_hide_costly_records():
    def slow_on_3(values):
        time.sleep(0.8 * (values[0] == 3))
        return len(values)

    keys = wb.from_records(range(2000), partitions=4).map("_ % 40")
    crowded = keys.group_by(partitions=4, partitioner=lambda key, n: key % 5 % n)
    skew = skew_of(crowded.map_groups(slow_on_3))
    assert [finding.cause for finding in skew.findings] == ["costly records", "colliding keys"]


def test_a_hot_key_whose_work_grows_fast_is_only_hot(data):
    def slow_when_large(values):
        time.sleep(0.5 * (len(values) > 100))
        return len(values)

    skew = skew_of(data.grouped({"hot": 6000} | data.light()).map_groups(slow_when_large))
    assert [finding.cause for finding in skew.findings] == ["hot key"]


def multiplying(**options):
    left = wb.from_records([{"k": max(i, 49), "x": i} for i in range(2000)], partitions=4)
    right = wb.from_records([{"k": max(i, 99) - 50, "y": i} for i in range(200)])
    return left.join(right, "k", **options)


@pytest.mark.parametrize("how", ["inner", "outer"])
@pytest.mark.parametrize("strategy", ["auto", "broadcast", "shuffle"])
def test_a_join_that_multiplies_is_told_under_any_strategy(strategy, how):
    run = multiplying(strategy=strategy, how=how).run()
    assert run.joins[0].skew.cause == "join multiplies records"
    assert run.joins[0].skew.keys == [49]
    assert "50 records on the left and 100 on the right, which make 5,000" in repr(run)
    assert "skewed" in run.summary and run.joins[0].skew.sentence in repr(run)
    assert "paired with every right one" in run.advise().notes[0]


def test_a_broadcast_join_is_not_blamed_for_uneven_input():
    left = wb.from_chunks([[(i % 10, i) for i in range(n)] for n in (3000, 10, 10)])
    run = left.join_by_key(wb.from_records([(i % 10, i) for i in range(30)])).run()
    assert (run.joins[0].strategy, run.joins[0].skew.cause) == ("broadcast", None)


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
def test_a_missing_key_is_not_blamed_for_multiplying(strategy):
    side = wb.from_records([("x", 1)] * 100 + [(None, 1)] * 300, partitions=4)
    together = {"partitioner": lambda key, n: 0} if strategy == "shuffle" else {}
    joined = side.join_by_key(side, strategy=strategy, **together)
    assert joined.run().joins[0].skew.keys == ["x"]


def test_a_key_below_the_mean_load_collides_rather_than_being_hot(data):
    first, *others = data.bound_for(2, 4, 4)
    counts = {first: 3000} | dict.fromkeys(others, 1400) | data.light(2000, 4)
    skew = data.grouped(counts).to_list().run().shuffles[0].skew
    assert (skew.cause, set(skew.keys)) == ("colliding keys", {first, *others})


def test_two_unequal_keys_are_still_too_few(data):
    skew = data.grouped({"a": 7000, "b": 3000}, 8).to_list().run().shuffles[0].skew
    assert skew.cause == "fewer keys than reducers"


def test_a_broadcast_join_that_multiplies_evenly_names_the_key(data):
    left, right = (data.rows({"both": 200} | data.light(400, 2), name) for name in "xy")
    (join,) = left.join(right, "k", strategy="broadcast").run().joins
    assert join.skew.cause is None
    assert "The key 'both' has 200 records on the left and 200 on the right" in join.sentence

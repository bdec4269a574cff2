import pytest

import workbench as wb
from workbench import agg


def as_multiset(run):
    return sorted(map(repr, run.collect()))


def kept_promises(pipe):
    """Runs every remedy, checks its answer and its prediction, and gives their kinds."""
    run = pipe.run()
    for remedy in run.advise():
        after = remedy.pipe.run()
        assert as_multiset(after) == as_multiset(run), remedy
        assert remedy.load_in(after) == pytest.approx(remedy.predicted_load, rel=0.1), remedy
        assert remedy.load_in(after) < remedy.current_load, remedy
    return {remedy.kind for remedy in run.advise()}


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("hot key", {"combine"}),
        ("colliding keys", {"combine", "balanced", "reducers"}),
        ("uneven input chunks", {"split"}),
    ],
)
def test_remedies_keep_their_promises(data, cause, expected):
    assert kept_promises(data.chains[cause]()) == expected


@pytest.mark.parametrize("how", ["inner", "left", "outer", "anti"])
def test_remedies_for_a_join(data, how):
    events = data.rows(data.light(500, 6) | {"k1": 9000}, "x")
    joined = events.join(data.rows(data.light(400, 1), "y"), "k", how=how, strategy="shuffle")
    assert kept_promises(joined) >= {"broadcast", "skew join"}


@pytest.mark.parametrize("reducers", [8, 30])
def test_predictions_hold_with_a_long_tail_of_keys(reducers):
    words = wb.datasets.moby_dick().flat_map(wb.words)
    assert kept_promises(words.group_by(partitions=reducers, combine=False).count()) >= {"combine"}


def test_a_remedy_reaches_into_a_joined_chain_and_reads_no_source_again(data):
    least = 2  # noqa: F841
    source = wb.from_records(iter(data.mixed({"hot": 6000} | data.light())), partitions=4)
    counts = source.group_by(combine=False).count().filter("value >= @least")
    joined = wb.from_records([("hot", "!")]).join_by_key(counts, strategy="broadcast")
    (remedy,) = joined.run().advise()
    assert remedy.pipe.collect() == [("hot", ("!", 6000))]
    assert "combine=True" in remedy.pipe.to_code()


def test_nothing_is_offered_that_would_not_help(data):
    assert data.grouped({"hot": 6000} | data.light()).count().run().advise() == []
    assert data.grouped(data.light()).to_list().run().advise() == []


@pytest.mark.parametrize(
    ("aggregator", "instead"),
    [(agg.median(len), "agg.approx_quantile"), (agg.to_list(), "agg.top_k")],
)
def test_a_key_that_must_meet_in_one_place(data, aggregator, instead):
    advice = data.grouped({"hot": 9000} | data.light(500)).aggregate(aggregator).run().advise()
    assert list(advice) == []
    assert "9,000 records of the key 'hot' (90%) must meet in one place" in repr(advice)
    assert instead in repr(advice)


def test_the_hot_key_sets_the_ceiling(data):
    projection = data.chains["hot key"]().run().scale(workers=[1, 8, 1000])
    assert (projection.key, projection.ceiling) == ("hot", pytest.approx(10 / 6))
    assert projection.speedups[0] == 1
    assert projection.speedups[1] < projection.speedups[2] <= projection.ceiling
    assert "projection" in repr(projection)


def test_a_projection_matches_a_run_with_that_many_reducers(data):
    counts = {f"k{rank}": 3000 // rank for rank in range(1, 3000)}
    projected = data.grouped(counts).to_list().run().scale(workers=[8, 40]).to_pandas()
    real = [data.grouped(counts, n).to_list().run().shuffles[0].largest_load for n in (8, 40)]
    assert projected["largest_load"].tolist() == pytest.approx(real, rel=0.1)


def test_a_combined_key_sets_no_ceiling(data):
    projection = data.grouped({"hot": 6000} | data.light()).count().run().scale(workers=8)
    assert (projection.ceiling, projection.speedups) == (None, [8])


@pytest.mark.parametrize("workers", [[], [0], "8", [2.5], [10**9], range(1, 10**12)])
def test_bad_worker_counts_are_refused(workers):
    with pytest.raises(wb.WorkbenchError, match="workers"):
        wb.from_records([1]).run().scale(workers=workers)


def test_two_runs_side_by_side(data):
    before = data.chains["hot key"]().run()
    after = before.advise()[0].pipe.run()
    both = before.beside(after)
    old, new = (run.shuffles[0].largest_load for run in (before, after))
    assert both.sentence.startswith(f"The largest load falls from {old:,} records")
    assert f"{new:,}" in both.html()
    left, right = both.plot().axes
    assert left.get_ylim() == right.get_ylim()


def regrouped(state):
    return state.group_by(partitions=4, combine=False).count().flat_map("[key] * value")


def test_a_remedy_reaches_into_every_round_of_a_loop(data):
    start = wb.from_records(data.mixed({"hot": 3000} | data.light(300)), partitions=4)
    looped = wb.iterate(start, step=regrouped, times=3)
    assert kept_promises(looped) >= {"combine"}
    (remedy,) = (remedy for remedy in looped.run().advise() if remedy.kind == "combine")
    assert [shuffle.log.combined for shuffle in remedy.pipe.run().shuffles] == [True] * 3


def test_a_remedy_reaches_into_a_loop_within_a_loop_and_its_code_runs():
    start = wb.from_records([1], partitions=1).flat_map("[1] * 999").repartition(4)
    looped = wb.iterate(start, lambda state: wb.iterate(state, regrouped, times=1), times=2)
    remedy = next(remedy for remedy in looped.run().advise() if remedy.kind == "combine")
    scope = {}
    exec(remedy.pipe.to_code(), scope)
    run = scope["pipe"].run()
    assert [shuffle.log.combined for shuffle in run.shuffles[1:]] == [True] * 2
    assert run.collect() == [1] * 999


def test_remedies_for_a_join_in_a_loop(data):
    edges = data.rows(data.light(400, 6) | {"k1": 5000}, "x")

    def reached(state):
        return edges.join(state, "k", strategy="shuffle", partitions=4).select("k").distinct("k")

    start = data.rows(data.light(400, 1), "y").select("k")
    assert kept_promises(wb.iterate(start, reached, times=2)) >= {"broadcast", "skew join"}


def test_a_chain_that_a_loop_only_names_gets_advice_in_words(data):
    counts = data.chains["hot key"]()
    looped = wb.iterate(counts, lambda state: state.join_by_key(counts, how="semi"), times=2)
    advice = looped.run().advise()
    assert advice == []
    assert "change it yourself: Turn the combiner on (combine=True)" in repr(advice)


def test_balancing_keeps_the_reducers_that_bounds_gave():
    ranged = wb.partitioners.Range(bounds=[10, 20])
    pipe = wb.from_records(range(3000), partitions=6).group_by(partitioner=ranged).count()
    assert kept_promises(pipe) == {"balanced"}


def test_a_hot_key_in_map_reduce_is_told_of_the_combiner(data):
    keys = wb.from_records(data.mixed({"hot": 6000} | data.light()), partitions=4)
    run = wb.map_reduce(keys, "[(_, 1)]", "sum(values)", partitions=4).run()
    assert "combiner=" in run.advise().notes[0]


def test_a_join_that_multiplies_is_told_of_the_skew_join(data):
    assert "strategy='skew'" in repr(data.chains["join multiplies records"]().run().advise())


@pytest.mark.parametrize("partitioner", [wb.partitioners.Range(), wb.partitioners.Balanced()])
def test_a_fitted_partitioner_is_fitted_again_to_the_combined_loads(data, partitioner):
    counts = {rank: 6000 // rank**2 for rank in range(1, 70)}
    pipe = data.grouped(counts, 8, partitioner=partitioner, combine=False).count()
    assert "combine" in kept_promises(pipe)


def test_tied_sort_keys_set_no_ceiling():
    run = wb.from_records([1] * 3000 + [2]).sort_by("_").run()
    assert (run.shuffles[0].skew.cause, run.scale().ceiling) == (None, None)

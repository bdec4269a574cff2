"""A trace shows what a run did: the same mappers, reducers and outputs."""

import datetime
import random

import numpy as np
import pytest
from nbconvert.filters.strings import clean_html

import workbench as wb
from workbench import agg
from workbench.display.trace_controls import TraceControls
from workbench.partitioners import Balanced, Range


def machines(trace, phase, job=0):
    return trace.jobs[job].phase(phase).machines


def random_chain(seed):
    draw = random.Random(seed)

    def pairs():
        sizes = [draw.randrange(7) for _ in range(draw.randint(1, 4))]
        return wb.from_chunks(
            [[(draw.choice("aaabcd"), draw.randrange(5)) for _ in range(n)] for n in sizes]
        )

    def routing():
        partitioner = draw.choice([None, None, Balanced(), Range()])
        return {"partitions": draw.choice([None, 1, 3]), "partitioner": partitioner}

    def summed(key, values):
        yield key, sum(values)

    steps = [
        lambda p: p.filter("value != 2"),
        lambda p: p.filter("key != 'b'"),
        lambda p: p.flat_map("[(key, value)] * (value % 3)"),
        lambda p: p.reduce_by_key("a + b", combine=draw.random() < 0.7, **routing()),
        lambda p: p.group_by("key", **routing()).count(),
        lambda p: p.group_by_key().sorted_by("-_").limit(2),
        lambda p: wb.map_reduce(
            p, "[_]", summed, combiner=draw.choice([None, summed]), **routing()
        ),
        lambda p: p.sort_by("value", partitions=draw.choice([None, 2])),
        lambda p: p.sort_by("value", "key", descending=True).limit(3),
        lambda p: p.union(pairs()),
        lambda p: p.join_by_key(
            pairs(), strategy=draw.choice(["shuffle", "skew", "broadcast"])
        ).map("(key, sum(value))"),
    ]
    pipe = pairs()
    for step in draw.choices(steps, k=draw.randint(1, 3)):
        pipe = step(pipe)
    return pipe


def sent(job):
    matrix = np.zeros([len(job.phase(name).items) for name in ("map", "shuffle")], int)
    for mapper, items in enumerate(job.phase("partition").items):
        for item in items:
            matrix[mapper, item.reducer] += 1
    return matrix.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_a_random_chain_has_the_mappers_reducers_and_outputs_of_its_run(seed):
    pipe = random_chain(seed)
    trace, run = pipe.trace(), pipe.run()
    jobs = [job for job in trace.jobs if job.shuffles]
    assert [sent(job) for job in jobs] == [s.log.sent.tolist() for s in run.shuffles]
    for job, shuffle in zip(jobs, run.shuffles, strict=True):
        assert list(map(len, job.phase("map").items)) == [m.records_in for m in shuffle.log.mappers]
    assert trace.jobs[-1].phases[-1].machines == run.result.chunks()
    if jobs and jobs[0].phase("map").size:
        key = next(item.record[0] for items in jobs[0].phase("map").items for item in items)
        assert set(pipe.trace(key=key).collect()) <= set(run.collect())


def test_the_reducer_of_map_reduce_is_the_reduce_phase():
    lines = wb.from_chunks([["the sea the"], ["the"]])
    options = {"mapper": "[(w, 1) for w in _.split()]", "reducer": sum, "partitions": 1}
    plain, combined = (wb.map_reduce(lines, **options, combiner=c).trace() for c in (None, sum))
    assert machines(plain, "group") == [[("sea", [1]), ("the", [1, 1, 1])]]
    assert machines(combined, "combine") == [[("the", 2), ("sea", 1)], [("the", 1)]]
    assert machines(combined, "group") == [[("sea", [1]), ("the", [2, 1])]]
    assert machines(plain, "reduce") == machines(combined, "reduce") == [[("sea", 1), ("the", 3)]]


def test_a_reduce_of_everything_shows_what_each_mapper_made():
    trace = wb.from_chunks([[8], [4, 2]]).reduce("(a + b) / 2").trace()
    assert machines(trace, "combine") == [[8], [3.0]] and machines(trace, "gather") == [[8, 3.0]]
    assert trace.collect() == [5.5] and "shuffle" not in trace.phases
    assert "no shuffle" in trace.sentence and trace.inputs_of(5.5) == [8, 4, 2]
    with pytest.raises(wb.WorkbenchError, match="has no keys"):
        wb.from_records([1]).reduce("a + b").trace(key=None)


def words(repeats):
    """Few enough to be traced whole, or many enough to be cut down to the key first."""
    return wb.from_chunks(
        [list("aab") * repeats, list("ccd") * repeats, [], list("ceab") * repeats]
    )


@pytest.mark.parametrize("repeats", [2, 500])
class TestOneKey:
    def test_it_writes_only_what_is_in_the_answer(self, repeats):
        top = words(repeats).group_by().count().sort_by("value", "key", descending=True).limit(2)
        assert top.trace(key="a").collect() == [("a", 3 * repeats)]
        lost = top.trace(key="e")
        assert lost.collect() == [] and "Nothing of it is in the answer" in repr(lost)

    def test_a_later_total_includes_the_other_keys(self, repeats):
        by_count = words(repeats).group_by().count().group_by("value").count()
        trace = by_count.trace(key="a")
        assert trace.collect() == [(3 * repeats, 2)] and not trace.sampled

    @pytest.mark.parametrize("partitioner", [None, Balanced(), Range()])
    def test_it_has_its_true_mappers_and_reducer(self, repeats, partitioner):
        counts = words(repeats).group_by(partitions=3, partitioner=partitioner).count()
        for key in "be":
            trace = counts.trace(key=key)
            own = [[pair for pair in chunk if pair[0] == key] for chunk in counts.chunks()]
            assert machines(trace, "write") == own
        assert list(map(len, machines(trace, "map"))) == [0, 0, 0, repeats]
        assert machines(trace.with_options(partitions=1), "write") == [[("e", repeats)]]

    def test_ties_of_a_sort_go_to_their_true_reducers(self, repeats):
        ordered = words(repeats).sort_by("_", partitions=4)
        own = [[word for word in chunk if word == "c"] for chunk in ordered.chunks()]
        trace = ordered.trace(key="c")
        assert machines(trace, "write") == own and "meet" not in repr(trace)


def test_a_trace_that_cannot_follow_a_key_to_the_end_says_so(monkeypatch):
    monkeypatch.setattr("workbench.diagnose.trace.one_key.MAX_FOLLOWED", 3)
    trace = words(500).group_by().count().sort_by("value").trace(key="a")
    assert trace.sampled and "stops before sort_by('value')" in trace.label


def test_a_key_is_found_as_it_is_written():
    day = datetime.date(2013, 1, 15)
    counts = wb.from_records([day, "1851", 7, "7", ("UA", day)]).group_by().count()
    typed = {"2013-01-15": day, 1851: "1851", 7: 7, "7": "7", ("UA", "2013-01-15"): ("UA", day)}
    assert [counts.trace(key=key).collect() for key in typed] == [[(k, 1)] for k in typed.values()]


def test_a_secondary_sort_shows_the_values_and_not_their_sort_keys():
    rows = wb.from_chunks([[{"k": "a", "x": 50, "t": 2}], [{"k": "a", "x": 7, "t": 1}]])
    trace = rows.group_by("k", value="x", partitions=1).sorted_by("t").to_list().trace()
    assert machines(trace, "map") == [[("a", 50)], [("a", 7)]]
    assert machines(trace, "group") == [[("a", [7, 50])]]
    firsts = rows.map("x").group_by("0 * _", partitions=1).sorted_by("_").limit(1).trace()
    assert machines(firsts, "combine") == [[(0, [50])], [(0, [7])]]


def test_large_type():
    counts = words(1).group_by().count()
    assert "170%" in counts.trace(large=True).with_options(combine=False).html()
    controls = TraceControls(counts.trace())
    controls.with_picture()
    assert "170%" not in controls.picture.value
    controls.large.value = True
    assert "170%" in controls.picture.value


def test_an_export_that_sanitises_prints_no_markup():
    pipe = (
        wb.from_records(["\u05d0\u05d1"] * 50 + ["b"])
        .group_by(combine=False)
        .aggregate(agg.count())
    )
    run = pipe.run()
    views = [pipe, run, run.advise(), run.scale(), run.beside(run), pipe.trace(), pipe.compare()]
    for view in [*views, pipe.explain(), pipe.check(), wb.check_laws("a - b", [1, 2, 3])]:
        assert "&lt;" not in clean_html(view._repr_html_())


READINGS = [{"k": k, "t": t} for k, t in zip("abaabab", [5, 1, 3, 9, 0, 1, 7], strict=True)]


def numbered(records, *keys):
    groups = wb.from_records(records, partitions=2).group_by(*keys, partitions=2)
    return groups.sorted_by("t").assign(n=agg.row_number())


def test_a_window_is_drawn_by_the_users_key_with_its_records_in_order():
    trace = numbered(READINGS, "k").trace()
    groups = [group for machine in machines(trace, "group") for group in machine]
    assert [(key, one["t"]) for key, values in groups for one in values] == sorted(
        (one["k"], one["t"]) for one in READINGS
    )
    assert trace.inputs_of({"k": "a", "t": 5, "n": 3}) == [{"k": "a", "t": 5}]


@pytest.mark.parametrize("others", [0, 1500])
def test_one_key_of_a_window_is_traced(others):
    chain = numbered(READINGS + [{"k": None, "t": t} for t in range(others)], "k")
    trace = chain.trace(key="a")
    assert trace.collect() == chain.filter("k == 'a'").collect()
    assert not trace.sampled


def test_a_windows_hot_keys_are_the_users():
    records = [{"k": "a", "j": None, "t": 1}] * 5 + [{"k": 2.5, "j": 1, "t": 0}]
    assert numbered(records, "k").run().shuffles[0].hot_keys == [(("a", 1), 5), ((2.5, 0), 1)]
    assert numbered(records, "k", "j").run().shuffles[0].hot_keys[0] == ((("a", None), 1), 5)


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("by", ["k", None])
def test_an_as_of_join_is_drawn_with_the_records_of_both_sides(copies, by):
    left = wb.from_records(READINGS * copies)
    trace = left.join_asof(left.assign(price="t * 2"), "t", by=by).trace()
    assert trace.collect()
    assert len(trace.jobs) == 1
    assert "<left>" not in repr(trace)
    values = [value for machine in machines(trace, "shuffle") for _, value in machine]
    assert {"k": "a", "t": 5} in values
    assert {"k": "a", "t": 5, "price": 10} in values


@pytest.mark.parametrize("copies", [1, 200])
def test_steps_on_unknown_fields_are_drawn_without_their_bookkeeping(copies):
    rows = wb.from_records(READINGS * copies).map(lambda record: record)
    pairs = rows.map("(k, {'t': t})").group_by_key().sorted_by("t").assign(n=agg.row_number())
    pivot = rows.group_by("k").pivot("t", agg.count())
    for chain, jobs in [(rows.join_asof(rows, "t", by="k"), 1), (pairs, 1), (pivot, 2)]:
        for trace in (chain.trace(), chain.trace(key="a")):
            assert len(trace.jobs) <= jobs
            assert "'<" not in repr(trace)
            assert trace.inputs_of(trace.collect()[0])
    few = rows.limit(2)
    assert few.cross(few).trace().collect() == few.cross(few).collect()

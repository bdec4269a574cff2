from collections import Counter

import pytest

import workbench as wb
from workbench import agg
from workbench.display.trace_controls import TraceControls

CHUNKS = [["a b a", "c"], ["", "b a"]]


def word_count(**options):
    words = wb.from_chunks(CHUNKS).flat_map(str.split)
    return words.group_by(
        partitions=2, partitioner=lambda key, n: int(key != "a"), **options
    ).count()


def flat(phase):
    return [record for machine in phase.machines for record in machine]


def test_every_phase_of_a_word_count():
    phases = {name: phase.machines for name, phase in word_count().trace().phases.items()}
    combined = [[("a", 2), ("b", 1), ("c", 1)], [("b", 1), ("a", 1)]]
    assert phases == {
        "read": CHUNKS,
        "map": [[("a", 1), ("b", 1), ("a", 1), ("c", 1)], [("b", 1), ("a", 1)]],
        "combine": combined,
        "partition": combined,
        "sort": [combined[0], [("a", 1), ("b", 1)]],
        "shuffle": [[("a", 2), ("a", 1)], [("b", 1), ("c", 1), ("b", 1)]],
        "group": [[("a", [2, 1])], [("b", [1, 1]), ("c", [1])]],
        "reduce": [[("a", 3)], [("b", 2), ("c", 1)]],
        "write": [[("a", 3)], [("b", 2), ("c", 1)]],
    }


def test_the_options_change_the_traffic_and_not_the_answer():
    trace = word_count().trace()
    uncombined = trace.with_options(combine=False)
    assert (trace.phases["shuffle"].size, uncombined.phases["shuffle"].size) == (5, 6)
    ranged = trace.with_options(partitioner=wb.partitioners.Range(bounds=["c"]))
    assert [sorted(machine) for machine in ranged.phases["write"].machines] == [
        [("a", 3), ("b", 2)],
        [("c", 1)],
    ]
    assert uncombined.collect() == trace.collect()


def test_the_inputs_behind_an_output_through_two_shuffles():
    top = word_count().sort_by("value", descending=True).limit(2)
    trace = top.trace()
    assert len(trace.jobs) == 2
    assert trace.collect() == top.collect()
    assert trace.inputs_of(("a", 3)) == trace.inputs_of("a") == ["a b a", "b a"]
    with pytest.raises(wb.WorkbenchError, match="neither"):
        trace.inputs_of("c")


@pytest.mark.parametrize("how", ["inner", "left", "right", "outer", "semi", "anti"])
@pytest.mark.parametrize("strategy", ["broadcast", "shuffle", "skew"])
def test_a_joined_record_leads_back_to_its_own_partners(how, strategy):
    lefts = [{"k": k, "x": x} for x, k in enumerate([1, 1, 2, None])]
    rights = [{"k": k, "y": y} for y, k in enumerate([1, 1, 3, None], 10)]
    left, right = wb.from_records(lefts, partitions=2), wb.from_records(rights, partitions=2)
    pipe = left.join(right, "k", how=how, strategy=strategy)
    trace = pipe.trace()
    assert sorted(map(repr, trace.collect())) == sorted(map(repr, pipe.collect()))
    for record in trace.collect():
        expected = [left for left in lefts if left["x"] == record.get("x")]
        expected += [right for right in rights if right["y"] == record.get("y")]
        assert trace.inputs_of(record) == expected + rights[:1] * (how == "semi")


NUMBERS = [5, 3, 8, 3, 1, 9, 2]
CHAINS = {
    "no shuffle": lambda p: p.filter("_ > 2").map("_ * 2"),
    "whole chain": lambda p: p.reduce("a + b"),
    "nothing left": lambda p: p.filter("_ > 99").aggregate(agg.count()),
    "distinct": lambda p: p.distinct().repartition(2),
    "named": lambda p: p.group_by("_ % 2").aggregate(mean=agg.mean(), top=agg.top_k(k=2)),
    "sketch": lambda p: p.group_by("_ % 2").aggregate(agg.approx_distinct()),
    "lists": lambda p: p.sample(0.7, seed=1).group_by("_ % 3").to_list().flat_map("value"),
    "union": lambda p: p.union(p.map("-_")).cache().sort_by("abs(_)", "_"),
    "partitions": lambda p: p.map_partitions(sorted).map("(None, _)").reduce_by_key(max),
    "trapped": lambda p: p.map("6 // (_ - 3)", on_error="trap").group_by().count(),
    "share": lambda p: p.select(n="_").group_by("n").assign(times=agg.count()),
    "cogroup": lambda p: p.map("(_ % 2, _)").cogroup(p.map("(_ % 3, _)")),
}


@pytest.mark.filterwarnings("ignore::workbench.core.errors.TrappedWarning")
@pytest.mark.parametrize("name", CHAINS)
def test_any_chain_is_traced_to_its_own_answer(name):
    pipe = CHAINS[name](wb.from_records(NUMBERS, partitions=3))
    trace = pipe.trace()
    assert sorted(map(repr, trace.collect())) == sorted(map(repr, pipe.collect()))
    assert not trace.sampled
    assert trace.html() == pipe.trace().html()
    assert "object" not in repr(trace)
    for output in trace.outputs:
        assert set(trace.inputs_of(output)) <= set(NUMBERS)
        assert trace.inputs_of(output) or name == "nothing left"


def test_a_large_input_is_a_labelled_sample_that_gets_through_the_filter():
    pipe = wb.from_records(range(50_000)).filter("_ % 1000 == 999").group_by("_ % 3").count()
    trace = pipe.trace()
    read = flat(trace.phases["read"])
    assert trace.sampled
    assert "sample of 12 records" in repr(trace)
    assert dict(trace.collect()) == Counter(number % 3 for number in read)
    assert pipe.trace(sample=5).phases["read"].size == 5


def test_one_key_of_a_large_input_has_its_true_answer():
    counts = wb.datasets.moby_dick().flat_map(wb.words).group_by().count()
    trace = counts.trace(key="whale")
    assert trace.collect() == [("whale", dict(counts.collect())["whale"])]
    assert not trace.sampled
    assert all("whale" in line.lower() for line in trace.inputs_of("whale"))
    assert len(trace.html()) < 60_000


def test_none_is_a_key_and_a_later_shuffle_may_hold_the_key():
    counts = wb.from_records([None, 1, None, 2]).group_by().count()
    assert counts.trace(key=None).collect() == [(None, 2)]
    assert counts.group_by("str(value)").count().trace(key="1").collect() == [("1", 2)]


def test_a_sampled_join_has_partners(data):
    joined = data.rows(data.light(), "x").join(data.rows(data.light(each=1), "y"), "k")
    records = joined.trace().collect()
    assert len(records) == 12
    assert all(record in joined.collect() for record in records[:2])
    assert len(joined.trace(key="k1999").collect()) == 2


@pytest.mark.parametrize("options", [{"key": "z"}, {"key": []}, {"sample": 0}, {"sample": 10**6}])
def test_bad_requests_are_refused(options):
    with pytest.raises(wb.WorkbenchError, match=r"key|sample"):
        word_count().trace(**options)


def test_a_failing_record_is_reported_as_in_any_run():
    with pytest.raises(wb.WorkbenchError, match="failed on the record 0"):
        wb.from_records(range(1000)).map("1 / _").group_by().count().trace()


def test_records_stay_text():
    page = wb.from_records(["<img src=x>"]).group_by().count().trace().html(output="<img src=x>")
    assert "<img" not in page
    assert "&lt;img" in page


def test_the_controls():
    controls = TraceControls(word_count().trace())
    controls.with_picture()
    assert "9. write" in controls.picture.value
    for _ in range(3):
        controls.next.click()
    assert "6 become 5" in controls.picture.value
    assert "9. write" not in controls.picture.value
    controls.output.label = "('c', 1)"
    controls.combine.value = False
    assert "combiner is off" in controls.picture.value
    assert controls.picture.value.count('wb-lit"') == 2
    controls.partitioner.value = "Range"
    controls.reducers.value = 3
    assert controls.trace.phases["write"].machines == [[("a", 3)], [("b", 2)], [("c", 1)]]
    assert controls.problem.value == ""


def test_an_option_that_fails_is_shown_and_undone():
    controls = TraceControls(wb.from_records([1, "a", 2, "b"]).group_by().count().trace())
    controls.partitioner.value = "Range"
    assert "not changed" in controls.problem.value
    assert controls.partitioner.value == "Hash"


def test_a_wide_record_shows_the_fields_that_the_chain_names():
    wide = wb.from_records([dict(zip("abcdefgh", range(8), strict=True))])
    trace = wide.filter(lambda record: record["g"]).group_by("h").count().trace()
    assert "mapper 0: {'g': 6, 'h': 7, …}" in repr(trace)


def test_a_short_limit_on_a_large_input_is_traced_whole():
    pipe = wb.from_records(range(10_000)).limit(20).group_by("_ % 3").count()
    trace = pipe.trace()
    assert not trace.sampled
    assert trace.collect() == pipe.collect()


def test_outputs_show_their_records():
    assert repr(wb.from_records("aa").group_by().count().trace().outputs) == "[Item(('a', 2))]"


def sides(left=(1, 1, 2, None), right=(1, 1, 3, None)):
    return (
        wb.from_records([{"k": k, name: i} for i, k in enumerate(keys, first)], partitions=2)
        for keys, name, first in ((left, "x", 0), (right, "y", 10))
    )


def test_a_broadcast_join_is_drawn_as_one():
    left, right = sides([1, 2, 2, 4], [1, 2])
    trace = left.join(right, "k").trace()
    assert list(trace.phases) == ["read", "map", "broadcast", "look up", "join", "write"]
    table = [(1, {"k": 1, "y": 10}), (2, {"k": 2, "y": 11})]
    assert trace.phases["broadcast"].machines == [table, table]
    assert [[r["x"] for r in here] for here in trace.phases["write"].machines] == [[0, 1], [2]]
    assert "no shuffle and 1 broadcast" in trace.sentence
    assert trace.inputs_of(1) == [{"k": 1, "x": 0}, {"k": 1, "y": 10}]


def test_a_skew_join_deals_a_hot_key_out_and_copies_its_partner():
    left, right = sides([7] * 8, [7])
    trace = left.join(right, "k", strategy="skew", partitions=2).trace()
    assert list(map(len, trace.phases["shuffle"].machines)) == [5, 5]
    for record in trace.collect():
        assert trace.inputs_of(record) == [{"k": 7, "x": record["x"]}, {"k": 7, "y": 10}]


@pytest.mark.parametrize("how", ["inner", "left", "outer", "semi", "anti"])
def test_a_sample_is_broadcast_from_the_same_side_as_the_whole(how):
    left, right = sides([1, 2, -1], [i % 50 for i in range(20_000)])
    joined = left.join(right, "k", how=how)
    trace = joined.trace()
    assert trace.jobs[0].copied == joined.run().joins[0].log.broadcast_side == "left"
    assert trace.outputs
    for output in trace.outputs:
        assert {"k": output.record["k"], "x": output.record["x"]} in trace.inputs_of(output)


def test_a_control_changes_the_strategy_of_a_join():
    left, right = sides()
    controls = TraceControls(left.join(right, "k").trace())
    before = sorted(map(repr, controls.trace.collect()))
    assert (controls.strategy.value, controls.reducers.disabled) == ("broadcast", True)
    controls.strategy.value = "shuffle"
    assert "shuffle" in controls.phase.options and not controls.reducers.disabled
    assert sorted(map(repr, controls.trace.collect())) == before


def halved(state):
    return state.map("(key // 2, value)").reduce_by_key("a + b", partitions=2)


LOOPS = {
    "two rounds": ({"step": halved, "times": 2}, [1, 2]),
    "no round": ({"step": halved, "times": 0}, [None]),
    "many rounds": ({"step": halved, "times": 9}, [1, 2, 3]),
    "until": ({"step": halved, "until": lambda state: state.count() <= 10}, [1, 2]),
    "a later until": ({"step": halved, "until": lambda state: state.count() == 1}, [1, 2, 3]),
    "samples": ({"step": lambda state: state.sample(0.8, seed=1), "times": 5}, [None]),
    "an action": ({"step": lambda s: halved(s.map_values(s.count().__add__)), "times": 1}, [1]),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_traced_round_by_round(name):
    options, rounds = LOOPS[name]
    pipe = wb.iterate(wb.from_records([(i, 1) for i in range(40)], partitions=2), **options)
    trace = pipe.trace()
    assert [job.round for job in trace.jobs] == rounds
    assert sorted(trace.collect()) == sorted(pipe.collect())


def test_an_output_of_a_loop_leads_back_to_its_own_inputs():
    trace = wb.iterate(wb.from_records([(i, 1) for i in range(8)]), halved, times=2).trace()
    assert trace.inputs_of((1, 4)) == [(4, 1), (5, 1), (6, 1), (7, 1)]
    assert trace.jobs[1].title.endswith("in round 2")


def test_explain_shows_one_round_of_a_loop():
    plan = wb.iterate(wb.from_records([(1, 1)]), halved, times=9).explain()
    ((_, body),) = plan.loops
    assert [stage.ends_with for stage in body.stages] == [
        "shuffle by hash to 2 reducers, after a combiner",
        "the next state",
    ]
    assert "reduce_by_key" in repr(plan) and "reduce_by_key" in plan.html()


def test_explain_runs_no_action_in_a_loop(tmp_path):
    mark = tmp_path / "ran"
    other = wb.from_records([1]).map(lambda _: mark.touch())
    plan = wb.iterate(other, lambda state: state.limit(len(other.collect())), times=2).explain()
    assert "known only once it runs" in repr(plan)
    assert not mark.exists()


def test_a_sample_of_a_loop_stops_before_it_would_read_the_whole_input():
    edges = wb.from_records([(i, i + 1) for i in range(500)], partitions=2)

    def onward(state):
        return edges.join_by_key(state).map("(value[0], value[1] + 1)")

    trace = wb.iterate(wb.from_records([(0, 0)]), onward, until=lambda s: not s.count()).trace()
    assert (trace.sampled, trace.collect()) == (True, [(3, 3)])
    assert "only the first 3 rounds" in trace.label

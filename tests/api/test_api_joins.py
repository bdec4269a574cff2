"""Every kind of join, by every strategy."""

import pytest

import workbench as wb

NAN = float("nan")
STRATEGIES = ["auto", "shuffle", "broadcast", "skew"]


def of(*records):
    return wb.from_records(records, partitions=2)


LEFT = [(1, "a"), (1.0, "b"), (2, "c"), (None, "d"), (NAN, "e")]
RIGHT = [(1, "x"), (1, "y"), (3, "z"), (None, "w"), (NAN, "v")]
BOTH = [(1, "a", "x"), (1, "a", "y"), (1.0, "b", "x"), (1.0, "b", "y")]
LEFT_ONLY = [(2, "c", None), (None, "d", None), (NAN, "e", None)]
RIGHT_ONLY = [(3, None, "z"), (None, None, "w"), (NAN, None, "v")]
JOINED = {
    "inner": BOTH,
    "left": BOTH + LEFT_ONLY,
    "right": BOTH + RIGHT_ONLY,
    "outer": BOTH + LEFT_ONLY + RIGHT_ONLY,
}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("how", [*JOINED, "semi", "anti"])
def test_each_how(same, how, strategy):
    left, right = of(*LEFT), of(*RIGHT)
    pairs = left.join_by_key(right, how=how, strategy=strategy)
    left, right = left.select(k="key", l="value"), right.select(k="key", r="value")
    dicts = left.join(right, "k", how=how, strategy=strategy)
    if how in JOINED:
        same(pairs, [(k, (a, b)) for k, a, b in JOINED[how]])
        same(dicts, [{"k": k, "l": a, "r": b} for k, a, b in JOINED[how]])
    else:
        kept = LEFT[:2] if how == "semi" else LEFT[2:]
        same(pairs, kept)
        same(dicts, [{"k": k, "l": a} for k, a in kept])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("hot_side", ["left", "right"])
def test_hot_keys(hot_side, strategy):
    hot = wb.from_records([("hot", 0)] * 900 + [("alone", 0)] * 500 + [(None, 0)] * 400)
    few = of(("hot", 1), ("hot", 2), ("cold", 3))
    left, right = (hot, few) if hot_side == "left" else (few, hot)
    mine, theirs, matched = (900, 1, 900) if hot_side == "left" else (1, 900, 2)
    expected = {"inner": 1800, "left": 1800 + mine, "right": 1800 + theirs, "outer": 2701}
    expected |= {"semi": matched, "anti": mine}
    counts = {how: left.join_by_key(right, how=how, strategy=strategy).count() for how in expected}
    assert counts == expected


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_joined_records(same, strategy):
    def join(left, right, *args, **options):
        return of(*left).join(of(*right), *args, strategy=strategy, **options)

    same(join([{"k": 1, "v": 2}], [{"k": 1, "v": 3}], "k"), [{"k": 1, "v": 2, "v_right": 3}])
    same(
        join([{"a": 1, "v": 2}], [{"b": 2, "v": 3}], "a", right_on="b", how="outer", suffix="2"),
        [{"a": 1, "v": 2, "b": None, "v2": None}, {"a": None, "v": None, "b": 2, "v2": 3}],
    )
    parts = [{"a": 1, "b": None}, {"a": 1, "b": 2}]
    same(join(parts, parts, ["a", "b"]), [{"a": 1, "b": 2}])
    same(join(parts, parts, ["a", "b"], how="anti"), [{"a": 1, "b": None}])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_fields_that_are_learnt_in_the_run(same, json_file, strategy):
    left = json_file([{"k": 1, "v": 1}, {"k": 9}], "left.jsonl")
    right = json_file([{"k": 1, "r": 2}, {"k": 5, "v": 3}], "right.jsonl")
    joined = left.join(right, "k", how="left", strategy=strategy)
    same(joined.map("(k, v, r, v_right)"), [(1, 1, 2, None), (9, None, None, None)])
    same(joined.filter("k == 9"), [{"k": 9, "r": None, "v_right": None}])


def test_an_empty_side_still_gives_its_fields(same):
    none = of({"k": 1, "r": 2}).filter("False")
    same(of({"k": 1}).join(none, "k", how="left"), [{"k": 1, "r": None}])
    same(none.join(of({"k": 1}), "k", how="right"), [{"k": 1, "r": None}])


def test_a_second_clash_is_refused(run, json_file):
    for side in of({"k": 1, "v": 2}), json_file([{"k": 1, "v": 2}]):
        with pytest.raises(wb.WorkbenchError, match=r"v_right.*suffix"):
            run(side.join(side, "k").join(side, "k"))


def test_joined_records_are_separate_objects(run):
    joined = of({"k": 1}, {"k": 1}).join(of({"k": 1, "n": 0}), "k")
    assert run(joined.map(lambda r: r.update(n=r["n"] + 1) or r["n"])) == [1, 1]


def test_cogroup(same):
    left, right = of((1, "a"), (None, "b"), (1, "c")), of((1, "x"), (None, "y"), (2, "z"))
    both = (1, (["a", "c"], ["x"]))
    same(left.cogroup(right), [both, (None, (["b"], [])), (None, ([], ["y"])), (2, ([], ["z"]))])
    same(left.cogroup(right, how="inner"), [both])
    same(left.cogroup(right, how="anti"), [(None, (["b"], []))])


def test_cogroup_takes_a_strategy(same):
    for strategy in STRATEGIES:
        same(of((1, "a")).cogroup(of((1, "x")), strategy=strategy), [(1, (["a"], ["x"]))])


@pytest.mark.parametrize(("strategy", "shuffles"), [("shuffle", 1), ("broadcast", 0), ("auto", 0)])
def test_a_run_reports_shuffles_and_unmatched_records(strategy, shuffles):
    run = of(*LEFT).join_by_key(of(*RIGHT[:3]), strategy=strategy).run()
    assert len(run.shuffles) == shuffles
    assert (run.joins[0].left_unmatched, run.joins[0].right_unmatched) == (3, 1)

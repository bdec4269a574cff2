"""Failing records, traps and bad arguments."""

import inspect
import pickle

import pandas as pd
import pytest

import workbench as wb
from workbench import agg
from workbench.core.calls import STEPS


@pytest.fixture
def lines(tmp_path):
    path = tmp_path / "numbers.txt"
    path.write_text("".join("7 oops\n" if n == 30 else f"{n} 1\n" for n in range(1, 41)))
    return wb.read_text(path, partitions=3)


@pytest.mark.parametrize(
    "steps",
    [
        lambda p: p.map(int),
        lambda p: p.map("int(_)"),
        lambda p: p.filter("int(_)"),
        lambda p: p.flat_map(lambda word: (int(w) for w in [word])),
        lambda p: p.select(n="int(_)"),
        lambda p: p.select(w="_").assign(a="1", n="int(w)"),
        lambda p: p.map("(1, _)").map_values(int),
        lambda p: p.union(p.limit(0)).map(int),
        lambda p: p.sample(1).map(int),
        lambda p: p.limit(999).map(int),
        lambda p: p.group_by(int).count(),
        lambda p: p.group_by(len, value=int).to_list(),
        lambda p: p.aggregate(agg.sum(int)),
        lambda p: p.sort_by(int),
        lambda p: p.distinct(int),
    ],
)
def test_a_failure_names_the_step_record_file_and_line(run, lines, steps):
    pipe = steps(lines.filter("not _.startswith('2')").flat_map("_.split()"))
    with pytest.raises(wb.WorkbenchError, match=r"oops.*numbers\.txt, line 30") as caught:
        run(pipe)
    assert isinstance(caught.value.__cause__, ValueError)
    assert any(call.label in caught.value.step for call in pipe.call.chain()[3:])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_data_set_is_named_without_its_folder(run):
    with pytest.raises(wb.WorkbenchError, match=r"\(airlines\.csv, line 2\)"):
        run(wb.datasets.airlines().map("name + 1"))


@pytest.mark.parametrize("url", ["memory://nope.csv", "memory://folder/nope.csv"])
def test_a_url_is_named_by_its_file(url):
    with pytest.raises(wb.WorkbenchError) as caught:
        wb.read(url)
    assert caught.value.step == "read('nope.csv')"


def stop_at_7(x):
    return next(iter([])) if x == 7 else x


@pytest.mark.parametrize(
    "steps",
    [
        lambda p: p.map(stop_at_7),
        lambda p: p.filter(stop_at_7),
        lambda p: p.flat_map(lambda x: [stop_at_7(x)]),
        lambda p: p.group_by(stop_at_7).count(),
        lambda p: p.sort_by(stop_at_7),
        lambda p: p.reduce(lambda a, b: stop_at_7(b)),
        lambda p: p.group_by().map_groups(lambda xs: stop_at_7(xs[0])),
        lambda p: p.aggregate(agg.sum(stop_at_7)),
    ],
)
def test_stop_iteration_is_an_error(run, steps):
    with pytest.raises(wb.WorkbenchError, match=r"StopIteration.*7") as caught:
        run(steps(wb.from_records(range(20), partitions=2)))
    assert isinstance(caught.value.__cause__, StopIteration)


@pytest.mark.parametrize(
    ("result", "advice"),
    [
        ("a b", r"\.split\(\)"),
        (b"a", r"\.split"),
        ({"a": 1}, "items"),
        (1, "map"),
        (pd.DataFrame(), "to_dict"),
    ],
)
def test_flat_map_refuses_what_it_would_take_apart(run, result, advice):
    with pytest.raises(wb.WorkbenchError, match=advice):
        run(wb.from_records([result]).flat_map(lambda x: x))


@pytest.mark.parametrize("record", ["ab", {"a": 1, "b": 2}, (1, 2, 3), 1])
def test_steps_on_pairs_refuse_other_records(run, record):
    one = wb.from_records([record])
    for pipe in one.reduce_by_key(max), one.map_values(str), one.join_by_key(one), one.cogroup(one):
        with pytest.raises(wb.WorkbenchError, match=r"not a \(key, value\) pair"):
            run(pipe)


def test_keys_that_cannot_be_compared(run):
    with pytest.raises(wb.WorkbenchError, match=r"sort_by.*(str.*int|int.*str)"):
        run(wb.from_records([1, "a"], partitions=2).sort_by("_"))


def test_a_missing_value_in_a_comparison_suggests_drop_missing():
    with pytest.raises(wb.WorkbenchError, match=r"drop_missing\('x'\)"):
        wb.from_records([{"x": None}]).filter(lambda r: r["x"] > 1).collect()


def halves(record):
    yield record["x"]
    yield 1 // record["x"]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda p: p.map("1 // x", on_error="trap"), [1]),
        (lambda p: p.filter("1 // x", on_error="trap"), [{"x": 1}]),
        (lambda p: p.flat_map(halves, on_error="trap"), [1, 1]),
        (lambda p: p.select(y="1 // x", on_error="trap"), [{"y": 1}]),
        (lambda p: p.assign(y="1 // x", z="y + 1", on_error="trap"), [{"x": 1, "y": 1, "z": 2}]),
    ],
)
def test_traps(run, steps, expected):
    pipe = steps(wb.from_records([{"x": 0}, {"x": 1}, {"x": 0}], partitions=2))
    with pytest.warns(wb.TrappedWarning, match="2 records"):
        assert run(pipe) == expected
    trapped = pipe.run().trapped
    assert [(t.record, type(t.error)) for t in trapped] == [({"x": 0}, ZeroDivisionError)] * 2


def test_a_trap_gives_the_line_and_covers_only_its_step(lines):
    pipe = lines.parse(r"^(?P<a>\d+) (?P<b>\d+)$", on_error="trap")
    assert [(t.record, t.line) for t in pipe.run().trapped] == [("7 oops", 30)]
    with pytest.warns(wb.TrappedWarning, match="1 record"):
        assert pipe.count() == 39
    with pytest.raises(wb.WorkbenchError, match="line 40"):
        pipe.map("1 / (a - 40)").collect()


ROWS = wb.from_records([{"a": 1, "b": 2}])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: wb.from_records(5), "Expected records"),
        (lambda: wb.from_records({"a": [1]}), "items"),
        (lambda: wb.from_records(ROWS), "a Pipe already"),
        (lambda: wb.from_records([1], partitions=0), "1 or more"),
        (lambda: wb.from_records([1], partitions=2.5), "whole number"),
        (lambda: wb.from_records([1], partitions=10**9), "at most 10,000"),
        (lambda: wb.from_chunks(["ab"]), "from_records"),
        (lambda: wb.from_chunks([1]), "Expected records"),
        (lambda: wb.from_bag([1]), "Bag"),
        (lambda: ROWS.map(None), "not None"),
        (lambda: ROWS.map_values(None), "not None"),
        (lambda: ROWS.map_partitions(None), "not None"),
        (lambda: ROWS.select(c=None), "not None"),
        (lambda: ROWS.select(c=5), "as an expression, '5'"),
        (lambda: ROWS.map(lambda k, v: k), r"takes \(k, v\)"),
        (lambda: ROWS.reduce(lambda values: values), r"f\(a, b\)"),
        (lambda: ROWS.reduce("x + y"), "a and b"),
        (lambda: ROWS.reduce("a + b", zero=0), "lambda: 0"),
        (lambda: ROWS.reduce(sum), r"'a \+ b'"),
        (lambda: ROWS.sort_by("a", reverse=True), r"'reverse'.*sort_by\(\*keys, descending=False"),
        (lambda: ROWS.sample(0.5, 1), r"without a name.*sample\(fraction, \*, seed=0\)"),
        (lambda: ROWS.join(ROWS), "missing.*'on'"),
        (lambda: agg.quantile("a", 0.5), r"quantile\(of=None, \*, q, where=None\)"),
        (lambda: ROWS.map("len"), r"len\(_\)"),
        (lambda: ROWS.reduce(agg.sum()), "aggregate"),
        (lambda: ROWS.map("a", on_error="skip"), "raise, trap"),
        (lambda: ROWS.select(), "at least one"),
        (lambda: ROWS.select(n=agg.count()), "aggregate"),
        (lambda: ROWS.drop(), "at least one"),
        (lambda: ROWS.rename({"a": "b"}), "two fields"),
        (lambda: ROWS.rename({"a": ["c"]}), "new ones"),
        (lambda: ROWS.sample(10), "from 0 to 1"),
        (lambda: ROWS.limit(-1), "0 or more"),
        (lambda: ROWS.take(1.5), "whole number"),
        (lambda: ROWS.repartition(0), "1 or more"),
        (lambda: ROWS.sort_by("a", descending=[True, False]), "descending"),
        (lambda: ROWS.union([1]), "Expected a Pipe"),
        (lambda: ROWS.union(ROWS.group_by("a")), "Expected a Pipe"),
        (lambda: ROWS.parse("("), "regular expression"),
        (lambda: ROWS.parse(r"(\d)"), "Name the groups"),
        (lambda: ROWS.parse(r"(?P<n>\d)", types={"n": "whole"}), "types"),
        (lambda: ROWS.unpivot(keep="a", name="a"), "repeat"),
        (lambda: ROWS.aggregate(), "one aggregator"),
        (lambda: ROWS.aggregate(n=sum), "agg.sum"),
        (lambda: ROWS.aggregate(n=agg.count), r"agg.count\(\.\.\.\)"),
        (lambda: ROWS.assign(n=agg.count), "aggregat"),
        (lambda: ROWS.group_by("a").aggregate(a=agg.count()), "names the key"),
        (lambda: ROWS.group_by("a").assign(), "at least one"),
        (lambda: ROWS.group_by("a", partitioner="hash"), "wb.partitioners"),
        (lambda: ROWS.group_by("a", partitioner=lambda key: 0), r"\(key, n\)"),
        (lambda: ROWS.group_by("a", combine="no"), "True or False"),
        (lambda: wb.partitioners.Range(bounds=[2, 1]), "rising"),
        (lambda: ROWS.join(ROWS, "a", how="full"), "outer"),
        (lambda: ROWS.join(ROWS, "a", strategy="hash"), "broadcast"),
        (lambda: ROWS.join(ROWS, ["a", "b"], right_on="a"), "same number"),
        (lambda: ROWS.join(ROWS, None), "not None"),
        (lambda: ROWS.join(ROWS, "a", suffix=""), "suffix"),
        (lambda: list(ROWS), "collect"),
        (lambda: wb.iterate(ROWS, lambda state: state), "times"),
        (lambda: wb.iterate(ROWS, lambda state: state, until=lambda: True), "before, after"),
        (lambda: wb.map_reduce(ROWS, "[]", lambda values: 1), r"reducer\(key, values\)"),
        (lambda: wb.map_reduce(ROWS, "[]", "sum(value)"), "'values'"),
    ],
)
def test_bad_arguments_fail_when_the_step_is_built(build, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        build()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("flatMap", "flat_map"),
        ("groupby", "group_by"),
        ("groupByKey", "group_by_key"),
        ("reduceByKey", "reduce_by_key"),
        ("mapValues", "map_values"),
        ("foldby", "group_by"),
        ("compute", "collect"),
        ("topk", "sort_by"),
        ("fliter", "filter"),
    ],
)
def test_other_spellings_name_ours(theirs, ours):
    with pytest.raises(AttributeError, match=f"(Use|Did you mean) {ours}"):
        getattr(ROWS, theirs)


def test_other_spellings_on_groups_and_on_the_package():
    for owner, theirs, ours in [
        (ROWS.group_by("a"), "agg", "aggregate"),
        (ROWS.group_by("a"), "mean", r"aggregate\(agg"),
        (ROWS.group_by("a"), "head", r"limit\(n\)"),
        (ROWS.group_by("a"), "apply", "map_groups"),
        (ROWS.group_by("a"), "sort_by", "sorted_by"),
        (ROWS.group_by("a"), "filter", "First say"),
        (wb, "from_sequence", "from_records"),
        (wb, "textFile", "read_text"),
    ]:
        with pytest.raises(AttributeError, match=ours):
            getattr(owner, theirs)


def test_options_are_keyword_only():
    steps = {name: step for name, step in STEPS.items() if name.startswith(("Pipe.", "Grouped."))}
    steps |= {f.__name__: f for f in (wb.from_records, wb.from_chunks, wb.iterate, wb.map_reduce)}
    loose = {
        (name, parameter.name)
        for name, step in steps.items()
        for parameter in inspect.signature(step).parameters.values()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        and parameter.default is not parameter.empty
    }
    assert loose == {("Grouped.pivot", "fill")}

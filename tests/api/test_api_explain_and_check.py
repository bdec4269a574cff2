"""What can be learnt of a chain without running all of it."""

import inspect
import threading

import pytest

import workbench as wb
from workbench import agg


def test_explain_shows_stages_shuffles_and_lines():
    first = inspect.currentframe().f_lineno + 2
    pipe = (
        wb.from_records(["a b"], partitions=3)
        .flat_map(lambda line: 1 / 0)
        .group_by(partitions=2)
        .count()
    )
    here = "test_api_explain_and_check.py, line"
    assert str(pipe.explain()).splitlines() == [
        "2 stages, 1 shuffle.",
        "",
        "Stage 1: 3 partitions, 4 steps fused",
        f"  from_records(['a b'], partitions=3)  # {here} {first}",
        f"  flat_map(lambda line: 1 / 0)         # {here} {first + 1}",
        f"  group_by(partitions=2)               # {here} {first + 2}",
        f"  count()                              # {here} {first + 3}",
        "  -> shuffle by hash to 2 reducers, after a combiner",
        "",
        "Stage 2: 2 partitions",
        "  reduce, from stage 1",
        "  -> result",
    ]


def test_explain_counts_the_shuffles_that_a_run_makes():
    rows = wb.from_records([{"k": 1}, {"k": 2}])
    counts = rows.group_by("k").aggregate(n=agg.count())
    for pipe in [
        rows.join(rows, "k", strategy="shuffle").sort_by("k"),
        rows.join(counts, "k").distinct(),
        counts.union(counts).group_by("k").to_list(),
    ]:
        assert len(pipe.run().shuffles) == 2
        assert "2 shuffles" in pipe.explain().summary
    assert "no combiner" in str(rows.group_by("k").to_list().explain())
    assert "broadcast" in str(rows.join(rows, "k").explain())


@pytest.mark.parametrize("cell", ["/tmp/ipykernel_81/3141592.py", "<ipython-input-7-9f2c>"])
def test_explain_is_the_same_in_every_kernel(tmp_path, cell):
    (tmp_path / "a.txt").write_text("x\n")
    code = "wb.read_text(path).filter('_ < \"<mine>\"').explain()"
    plan = eval(compile(code, cell, "eval"), {"wb": wb, "path": str(tmp_path / "a.txt")})
    assert "read_text('a.txt')" in repr(plan)
    assert repr(plan).count("# line 1") == 2
    for unstable in str(tmp_path), "ipy", "3141592", "<mine>":
        assert unstable not in plan._repr_html_()


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    """More records than any sample; those past it have a field of their own, or are broken."""
    path = tmp_path_factory.mktemp("check") / "events.jsonl"
    lines = (f'{{"user": {n % 3000}, "ms": {n}, "page": "p{n // 3000}"}}\n' for n in range(60_000))
    path.write_text("".join(lines) + '{"user": 1, "ms": 1, "refund": 5, "users": 2}\nbroken\n')
    return wb.read_json(path)


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda p: p.group_by("usr").count(), "Did you mean 'user'"),
        (lambda p: p.filter("ms >= 0").group_by("unheard_of").count(), "'unheard_of'"),
        (lambda p: p.filter("nothing > 1"), "'nothing'"),
        (lambda p: p.map("page + 1"), r"TypeError.*events\.jsonl, line 1\)"),
        (lambda p: p.map("1 / (ms - 3)"), r"ZeroDivisionError.*line 4\)"),
        (lambda p: p.aggregate(agg.mean("page")), "p0"),
        (lambda p: p.group_by("[user]").count(), "cannot be a key"),
        (lambda p: p.group_by("user").count().map("value.upper()"), "AttributeError"),
        (lambda p: p.group_by("user").count().sort_by("count"), "'count'"),
        (lambda p: p.group_by("user").count().flat_map("str(key)"), "split"),
        (lambda p: p.group_by("user").aggregate(n=agg.count()).map(lambda r: r["m"]), "KeyError"),
        (lambda p: p.filter("ms > 59000").map(lambda r: LOCK.locked()), "LOCK"),
        (lambda p: p.map(lambda r: threading.Lock()), "pickle"),
        (lambda p: wb.iterate(p, lambda state: state.map("page + 1"), times=99), "TypeError"),
    ],
)
def test_check_raises_what_a_run_would(events, steps, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        steps(events).check()


@pytest.mark.parametrize(
    "steps",
    [
        lambda p: p.group_by("page").count().cache(),
        lambda p: p.aggregate(agg.sum("refund")),
        lambda p: p.group_by("users").count(),
        lambda p: p.group_by("user").aggregate(v=agg.var("ms")).filter("v > 1"),
        lambda p: p.group_by("user").count().map("1 / (value - 1)"),
        lambda p: p.group_by("user").map_groups("_[1]"),
        lambda p: p.aggregate(agg.frequencies("page")).map(lambda counts: counts["p9"]),
        lambda p: p.filter("page == 'p9'").aggregate(agg.mean("ms")).map("_ + 1"),
        lambda p: p.join(p.filter("page == 'p9'"), "user", how="left").map("ms_right + 1"),
        lambda p: p.sort_by("-ms").limit(1).map("1 / (ms > 50_000)"),
        lambda p: p.group_by("user", partitioner=lambda key, n: 3).count(),
        lambda p: wb.iterate(p, lambda state: state, until=lambda a, b: b.count() > 50_000),
    ],
)
def test_the_sample_causes_no_false_alarm(events, steps):
    checked = steps(events).check()
    assert checked.ok
    assert not checked.complete


def test_a_field_that_comes_late_is_looked_for(json_file):
    pipe = json_file([{"user": 1}] * 9_000 + [{"users": 2}]).group_by("users").count()
    assert pipe.check().notes == ()


def test_every_kind_of_source_can_be_sampled(tmp_path):
    numbers = wb.from_records(range(3_000)).select(n="_")
    for source in (
        numbers,
        wb.from_bag(numbers.to_bag()),
        wb.read(numbers.write_csv(tmp_path / "n.csv")),
        wb.read(numbers.write_parquet(tmp_path / "n.parquet")),
        wb.datasets.fleet(3_000).select(n="3"),
    ):
        assert not source.map("1 / (n - 2_999)").check().complete
        with pytest.raises(wb.WorkbenchError, match="ZeroDivisionError"):
            source.map("1 / (n - 3)").check()


def test_a_small_input_is_checked_whole():
    counts = wb.from_records(range(100)).group_by("_ % 99").count()
    assert counts.check().complete
    with pytest.raises(wb.WorkbenchError, match="ZeroDivisionError"):
        counts.map("1 / (value - 1)").check()


def test_check_says_what_it_could_not_try(events):
    checked = events.filter("ms > 59000").map("page + 1").check()
    assert repr(checked).splitlines() == [
        "Check ok: No problem found on a sample: the first records of each source.",
        "No record reached map('page + 1'), so it was not tried.",
    ]

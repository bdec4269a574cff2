"""The optimiser drops records early, and changes no answer and no error."""

import os
import random
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench import agg
from workbench.core.errors import RecordError
from workbench.engine.driver import job
from workbench.engine.options import Options
from workbench.plan import nodes
from workbench.plan.optimiser import optimised, thinning
from workbench.plan.strategies import KeyFilter

INLINE = Options(inline=True, measure=True)
DAY = date(2024, 1, 1)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("tables"), random.Random(0)

    def table(name, /, **columns):
        table = pa.table(columns)
        fields = [field.with_nullable(None in columns[field.name]) for field in table.schema]
        pq.write_table(table.cast(pa.schema(fields)), folder / name, row_group_size=10)
        return lambda: wb.read_parquet(folder / name, partitions=2)

    def some(count, *values):
        return draw.choices(values, k=count)

    return {
        "sales": table(
            "sales",
            day=[DAY + timedelta(n) for n in range(80)],
            shop=some(80, *range(12), None),
            item=some(80, *range(6)),
            price=some(80, *(Decimal(n) / 4 for n in range(4, 12))),
            n=some(80, 0, 1, 2, 3),
            gap=[None if n == 5 else n % 7 for n in range(80)],
        ),
        "shops": table(
            "shops", shop=[*range(10), 3, None], town=some(12, *range(5)), n=some(12, 0, 1, 2, None)
        ),
        "towns": table("towns", id=[0, 1, 2, 3], name=["ash", "elm", "oak", "yew"]),
        "items": table("items", item=list(range(1, 9)), label=some(8, "a", "b", "c", None)),
    }


@pytest.fixture
def shop_sales(tables):
    return tables["sales"]().join(tables["shops"](), "shop")


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(thinning, "WORTHWHILE", 0)


def measured(pipe):
    (result,), measurements = job.evaluate(pipe.node, options=INLINE)
    assert Counter(map(repr, result.rows())) == Counter(map(repr, wb.single_machine(pipe)))
    return measurements


def moves(pipe):
    return [move.sentence for move in optimised([pipe.node]).moves]


@pytest.mark.parametrize(
    "condition",
    ["item == 2 and n_right == 1", lambda r: r["item"] == 2 and r["n_right"] == 1],
    ids=["expression", "lambda"],
)
def test_each_condition_goes_to_its_side(tables, shop_sales, condition):
    (join,) = measured(shop_sales.filter(condition)).joins
    assert join.left_records == tables["sales"]().filter("item == 2").count() < 80
    assert join.right_records == tables["shops"]().filter("n == 1").count() < 12


def test_alternatives_give_each_side_a_weaker_filter(tables, shop_sales):
    (join,) = measured(
        shop_sales.filter("item == 1 and town == 2 or item == 3 and town == 0")
    ).joins
    assert join.left_records == tables["sales"]().filter("item in (1, 3)").count()
    assert join.right_records == tables["shops"]().filter("town in (2, 0)").count()


@pytest.mark.parametrize(
    "condition",
    ["'2024-03-01' <= when", lambda r: r["when"] >= date(2024, 3, 1)],
    ids=["expression", "lambda"],
)
def test_a_filter_reaches_the_reader_and_skips_row_groups(tables, condition):
    sales = tables["sales"]().assign(total="price * n", more="total + 1").rename({"day": "when"})
    counts = measured(sales.sort_by("item").filter(condition)).records_out
    assert [sum(count) for node, count in counts.items() if isinstance(node, nodes.Read)] == [20]


def test_a_filtered_table_thins_each_one_before_it(tables, shop_sales):
    pipe = shop_sales.join(tables["towns"](), "town", right_on="id").filter("name == 'elm'")
    in_town = tables["shops"]().filter("town == 1").count()
    joins = [join for join in measured(pipe).joins if type(join.node) is nodes.Join]
    assert joins[0].right_records == in_town < 12


def test_keys_thin_the_records_of_an_aggregate(tables):
    totals = tables["sales"]().group_by("item").aggregate(total=agg.sum("price"), n=agg.count())
    (shuffle,) = measured(tables["items"]().filter("item == 2").join(totals, "item")).shuffles
    assert sum(reducer.keys for reducer in shuffle.reducers) == 1


def test_a_small_table_is_read_by_one_task(tables):
    (file,) = tables["items"]().node.source.paths()
    pipe = tables["sales"]().join(wb.read_parquet(file), "item").filter("item > 1")
    assert Counter(task.stage for task in measured(pipe).tasks) == {0: 1, 1: 2}


def test_a_costly_condition_moves_only_to_the_smaller_side(tables):
    joined = tables["sales"]().join(tables["items"](), "item")
    assert moves(joined.filter("re.search('a', label)"))
    assert not moves(joined.filter("re.search('1', str(day))"))


def test_a_moved_filter_fails_on_no_record_that_the_join_drops():
    left = wb.from_records([{"k": 1, "n": 2}, {"k": 2, "n": 0}])
    pipe = left.join(wb.from_records([{"k": 1}]), "k").filter("4 / n > 1")
    assert moves(pipe)
    assert pipe.collect() == [{"k": 1, "n": 2}]


@pytest.mark.parametrize(
    "failing",
    [
        lambda pipe: pipe.filter("item / (n + town - town) >= 0 and n > 0"),
        lambda pipe: pipe.assign(each="price / n").filter("n > 0"),
        lambda pipe: pipe.filter("price / n > 0").filter("n > 0"),
        lambda pipe: pipe.filter(lambda r: r["gap"] >= 0 and r["day"] > date(2024, 3, 1)),
        lambda pipe: pipe.assign(k="[n]").join(pipe.select(k="[n]"), "k").filter("n > 9"),
    ],
)
def test_a_moved_filter_hides_no_error(tables, failing):
    pipe = failing(tables["sales"]().join(tables["shops"](), "shop", how="left"))
    with pytest.raises(RecordError) as caught:
        job.evaluate(pipe.node, options=INLINE)
    with pytest.raises(RecordError) as as_written:
        job.evaluate(pipe.node, options=replace(INLINE, optimise=False))
    assert str(caught.value) == str(as_written.value)


@pytest.mark.parametrize(
    "barrier",
    [
        lambda pipe: pipe.limit(50),
        lambda pipe: pipe.sample(0.5),
        lambda pipe: pipe.cache(),
        lambda pipe: pipe.assign(one="1", on_error="trap"),
        lambda pipe: pipe.assign(item="item + 1"),
        lambda pipe: pipe.assign(all=agg.count()),
        lambda pipe: pipe.map(lambda r: r if print else None),
    ],
)
def test_a_filter_stays_after_a_step_that_needs_every_record(shop_sales, barrier):
    assert moves(shop_sales.filter("item == 2"))
    assert not moves(barrier(shop_sales).filter("item == 2"))


def test_a_step_that_two_others_use_keeps_its_records(shop_sales):
    few = shop_sales.filter("item == 2")
    assert not moves(few.union(shop_sales))
    results, _ = job.evaluate(few.node, shop_sales.node, options=INLINE)
    assert [len(one.rows()) for one in results] == [few.count(), shop_sales.count()]


def test_a_cache_is_found_again_after_a_filter_moved(tables, shop_sales):
    pipe = shop_sales.filter("n > 0").cache().join(tables["items"](), "item").filter("label == 'a'")
    assert [len(pipe.run().joins) for _ in range(2)] == [2, 1]


def test_a_long_chain_is_planned():
    pipe = wb.from_records([{"k": 1}, {"k": 2}])
    for _ in range(300):
        pipe = pipe.assign(j="k").filter("k > 1")
    assert pipe.collect() == [{"k": 2, "j": 2}]


SIGNS = ["==", "!=", "<", ">="]
LITERALS = {
    int: ["1", "2", "3"],
    str: ["'a'", "'elm'", "'c'"],
    Decimal: ["2", "1.5"],
    date: ["date(2024, 1, 20)", "date(2024, 3, 1)"],
}


def condition(draw, schema, spell, depth=2):
    if depth and draw.random() < 0.6:
        parts = [condition(draw, schema, spell, depth - 1) for _ in range(2)]
        return "(" + draw.choice([" and ", " and ", " or "]).join(parts) + ")"
    name = draw.choice([name for name, kind in schema.items() if kind in LITERALS])
    alike = [spell(other) for other, kind in schema.items() if kind is schema[name]]
    literal, own = draw.choice(LITERALS[schema[name]]), spell(name)
    forms = [f"{own} {draw.choice(SIGNS)} {literal}"] * 4
    forms += [f"{literal} < {own}", f"{own} <= {draw.choice(alike)}", f"{own} in ({literal},)"]
    forms += [f"{own} is None", f"not {own}", *[f"6 / {own} > 2"] * (schema[name] is int)]
    return draw.choice(forms)


def random_chain(draw, tables, folder):
    def function(text_for):
        if draw.random() < 0.6:
            return text_for(str)
        file = folder / f"{draw.random()}.py"  # a lambda is read from its source
        file.write_text(f"f = lambda r: {text_for(lambda name: f'r[{name!r}]')}\n")
        exec(compile(file.read_text(), str(file), "exec"), scope := {"date": date})
        return scope["f"]

    def filtered(pipe):
        return pipe.filter(function(lambda spell: condition(draw, pipe.schema, spell)))

    pipe = tables["sales"]()
    totals = pipe.group_by("item").aggregate(sold=agg.sum("n"), sales=agg.count())
    others = [
        (tables["shops"](), "shop", "shop"),
        (tables["towns"](), "town", "id"),
        (tables["items"](), "item", "item"),
        (totals, "item", "item"),
        (tables["shops"]().select("shop", m="n"), ["shop", "n"], ["shop", "m"]),
    ]
    for turn in range(draw.randrange(2, 7)):
        other, on, right_on = draw.choice(others)
        match draw.choice(["join"] * 5 + ["filter", "assign", "rename", "sort"]):
            case "join" if set([on] if isinstance(on, str) else on) <= set(pipe.fields):
                other = filtered(other) if draw.random() < 0.3 else other
                sides = [(pipe, on), (other, right_on)]
                (left, on), (right, right_on) = sides[:: draw.choice([1, 1, 1, -1])]
                how = draw.choice(["inner"] * 6 + ["left", "right", "outer", "semi", "anti"])
                pipe = left.join(right, on, right_on=right_on, how=how, suffix=f"_{turn}")
            case "filter":
                pipe = filtered(pipe)
            case "assign":
                name = draw.choice([n for n, kind in pipe.schema.items() if kind is int])
                form = draw.choice(["{}", "{} + 1", "{} * 2", "4 // {}"])
                new = draw.choice([name, "n", f"new{turn}"])
                pipe = pipe.assign(**{new: function(lambda spell: form.format(spell(name)))})  # noqa: B023
            case "rename":
                a, b = draw.sample(pipe.fields, 2)
                swaps = pipe.schema[a] is pipe.schema[b]
                pipe = pipe.rename({a: b, b: a} if swaps else {a: f"old{turn}"})
            case "sort":
                pipe = pipe.sort_by(draw.choice(pipe.fields))
    return filtered(pipe)


def outcome(compute):
    try:
        return Counter(map(repr, compute()))
    except RecordError:
        return "fails"


def test_random_chains_give_the_oracles_answer_or_fail_as_it_does(tables, tmp_path):
    seen = Counter()
    for seed in range(int(os.environ.get("WORKBENCH_CHAINS", 100))):
        try:
            pipe = random_chain(random.Random(seed), tables, tmp_path)
        except (wb.WorkbenchError, IndexError):  # it drew keys of two kinds, or has no integers
            continue
        expected = outcome(lambda: wb.single_machine(pipe))  # noqa: B023
        found = outcome(lambda: job.evaluate(pipe.node, options=INLINE)[0][0].rows())  # noqa: B023
        assert found == expected, (seed, moves(pipe))
        plan = optimised([pipe.node])
        seen["moved"] += bool(plan.moves)
        seen["thinned"] += KeyFilter in map(type, nodes.upstream(*plan.ends.values()))
        seen["fails"] += expected == "fails"
    assert min(seen.values()) >= 5, seen

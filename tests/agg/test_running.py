"""`wb.Running` against one run over all the facts."""

import pickle
import random

import pytest

import workbench as wb
from workbench import agg

RNG = random.Random(0)
FACTS = [
    {"shop": RNG.choice(["a", "b", "c", None]), "price": RNG.choice([0.1, 2.5, 1e9, None]), "n": n}
    for n in range(60)
] + [{"shop": "new", "price": 1.0, "n": 60}]
BATCHES = [FACTS[:20], [], FACTS[20:21], FACTS[21:]]


def shops():
    return wb.from_records([{"shop": "a", "town": "Ely"}, {"shop": "b", "town": "Ely"}])


CHAINS = {
    "several aggregators": lambda facts: facts.group_by("shop").aggregate(
        n=agg.count(),
        mean=agg.mean("price"),
        median=agg.median("price"),
        last=agg.last("n"),
        prices=agg.count_distinct("price"),
        about=agg.approx_distinct("n"),
        order=agg.to_list("n"),
    ),
    "no key": lambda facts: facts.aggregate(total=agg.sum("price")),
    "a reduce that starts empty": lambda facts: facts.map("n").filter("_ > 30").reduce("a + b"),
    "a reduce that stays empty": lambda facts: facts.map("n").filter("_ < 0").reduce("a + b"),
    "steps after": lambda facts: facts.group_by("shop").count().sort_by("value", "key").limit(2),
    "a fixed table": lambda facts: facts.join(shops(), "shop", how="left").group_by("town").count(),
    "distinct, then count": lambda facts: facts.distinct("shop, price").group_by("shop").count(),
    "ordered groups": lambda facts: facts.group_by("shop").sorted_by("price").limit(2),
    "parse": lambda facts: (
        facts.map("str(n)").parse(r"(?P<digit>\d)$", types={"digit": int}).group_by("digit").count()
    ),
    "two aggregates": lambda facts: (
        facts.group_by("shop")
        .aggregate(all=agg.count())
        .join(facts.drop_missing("price").group_by("shop").aggregate(priced=agg.count()), "shop")
    ),
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_updates_give_what_one_run_over_everything_does(chain):
    totals = wb.Running(chain(wb.from_records(BATCHES[0])))
    for batch in BATCHES[1:]:
        totals = totals.update(wb.from_records(batch))
    expected = wb.single_machine(chain(wb.from_records(FACTS)))
    assert sorted(map(repr, totals.pipe.collect())) == sorted(map(repr, expected))


def test_old_files_are_not_read_again_and_old_totals_do_not_change(tmp_path):
    monday, tuesday = tmp_path / "monday.csv", tmp_path / "tuesday.csv"
    monday.write_text("shop,price\na,1\n")
    tuesday.write_text("price,shop\n2,a\n")
    before = wb.Running(wb.read_csv(monday).group_by("shop").aggregate(agg.to_list("price")))
    monday.unlink()
    after, again = before.update(wb.read_csv(tuesday)), before.update(wb.read_csv(tuesday))
    tuesday.unlink()
    assert after.pipe.collect() == again.pipe.collect() == [("a", [1, 2])]
    assert before.pipe.collect() == [("a", [1])]


def test_totals_can_be_saved_and_taken_up_again(tmp_path):
    (tmp_path / "old.csv").write_text("shop,price\na,1.5\n")
    chain = wb.read_csv(tmp_path / "old.csv").join(shops(), "shop").filter("price > 0")
    saved = pickle.dumps(wb.Running(chain.group_by("town").aggregate(agg.mean("price"))))
    (tmp_path / "old.csv").unlink()
    totals = pickle.loads(saved)
    assert totals.pipe.collect() == [("Ely", 1.5)]
    assert totals.update(wb.from_records([{"shop": "b", "price": 2}])).pipe.item() == ("Ely", 1.75)
    with pytest.raises(wb.WorkbenchError, match=r"filter\('price > 0'\).*price is text"):
        totals.update(wb.from_records([{"shop": "b", "price": "two"}]))


def test_a_field_that_is_text_in_only_some_files_is_refused(tmp_path):
    files = {"numbers": "7,1\n8,1", "text": "7,1\nA1,1", "other": "7,x", "blank": ",1"}
    for name, rows in files.items():
        (tmp_path / name).write_text(f"code,unused\n{rows}\n")

    def read(name, **options):
        return wb.read_csv(tmp_path / name, header=True, **options)

    numbers, text = (wb.Running(read(name).group_by("code").count()) for name in list(files)[:2])
    with pytest.raises(wb.WorkbenchError, match="'code' is text, which it was not"):
        pickle.loads(pickle.dumps(numbers)).update(read("text"))
    with pytest.raises(wb.WorkbenchError, match="'code' is not text"):
        text.update(read("numbers"))
    mended = text.update(read("numbers", types={"code": str}))
    assert dict(mended.pipe.collect()) == {"7": 2, "8": 1, "A1": 1}
    harmless = numbers.update(read("other")).update(read("blank"))
    assert dict(harmless.pipe.collect()) == {7: 2, 8: 1, None: 1}
    assert text.update(read("blank")).pipe.count() == 3


def test_new_facts_that_lack_a_field_are_refused(tmp_path):
    (tmp_path / "old.csv").write_text("shop,price\na,1\n")
    (tmp_path / "new.csv").write_text("shop,prices\na,1\n")
    (tmp_path / "new.jsonl").write_text('{"shop": "a", "prices": 1}\n')
    totals = wb.Running(wb.read_csv(tmp_path / "old.csv").aggregate(total=agg.sum("price * 2")))
    for name in ("new.csv", "new.jsonl"):
        with pytest.raises(wb.WorkbenchError, match="field named 'price'"):
            totals.update(wb.read(tmp_path / name))


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (lambda facts: facts.map("n"), "needs a chain with an aggregate"),
        (lambda facts: facts.limit(3).group_by("shop").count(), r"limit\(3\) would need"),
        (lambda facts: facts.sort_by("n").aggregate(agg.last()), "sort_by.* would need"),
        (lambda facts: facts.join(facts, "n").group_by("shop").count(), "join.* would need"),
        (lambda facts: facts.join(shops(), "shop", how="outer").distinct(), "join.* would need"),
        (lambda facts: facts.assign(all=agg.count()).distinct("all"), "assign.* would need"),
        (lambda facts: facts.map("str(n)").parse("(?P<n>.)").distinct(), "Give it in types="),
        (
            lambda facts: wb.iterate(facts.distinct(), lambda state: state.union(facts), times=1),
            "uses a chain of the facts inside its step",
        ),
        (lambda facts: FACTS, "Expected a chain"),
    ],
)
def test_a_chain_that_cannot_be_kept_up_is_refused(chain, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Running(chain(wb.from_records(FACTS)))


def test_the_facts_are_the_left_side_of_an_as_of_join():
    def totals(records, name):
        return wb.from_records(records).group_by("day").aggregate(**{name: agg.sum("v")})

    chain = totals([{"day": 2, "v": 1}], "sold").join_asof(
        totals([{"day": 1, "v": 50}], "aim"), "day"
    )
    updated = wb.Running(chain).update(wb.from_records([{"day": 2, "v": 4}]))
    assert updated.pipe.collect() == [{"day": 2, "sold": 5, "aim": 50}]


def test_a_joined_table_may_gain_a_column_but_not_lose_its_key(tmp_path):
    def facts(n):
        return wb.from_records([{"shop": "a", "n": n}])

    (table := tmp_path / "shops.csv").write_text("shop,city\na,Oslo\n")
    chain = facts(1).join(wb.read_csv(table), "shop").group_by("city").aggregate(n=agg.sum("n"))
    table.write_text("shop,city,zip\na,Oslo,1\n")
    totals = wb.Running(chain)
    table.write_text("zip,size,shop,city\n1,2,a,Oslo\n")
    assert totals.update(facts(5)).pipe.collect() == [{"city": "Oslo", "n": 6}]
    table.write_text("store,city\na,Oslo\n")
    with pytest.raises(wb.WorkbenchError, match="field named 'shop'"):
        totals.update(facts(5))

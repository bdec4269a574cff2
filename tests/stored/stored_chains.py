"""The chains whose `Running`s are in `corpus/`. They use only the manual of version 0.1.

`python stored_chains.py FILE.zip` stores them with whichever workbench is installed. Do so for each
release, from a folder with a neutral name, since a pickle names its code's files. Never change
a chain or the facts afterwards: add new ones.
"""

import dataclasses
import datetime as dt
import math
import operator
import pickle
import shutil
import sys
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import cloudpickle
import dask.bag
import pandas as pd

import workbench as wb
from workbench import agg, words

FOLDER = "/tmp/shop-records"
"""Where the files were when the corpus was written."""


def sale(n):
    return {
        "n": n,
        "shop": ["north", "south", "east"][n * n % 7 % 3],
        "item": ["tea", "cake", "bun", "pie"][n % 4],
        "price": n % 9 + 0.1,
        "tip": None if n % 3 else n / 4,
        "note": f"Table {n % 5} paid {n % 11}",
        "carrier": ["UA", "AA"][n % 2],
    }


OLD, NEW = [sale(n) for n in range(24)], [sale(n) for n in range(24, 40)]
TOWNS = [{"shop": "north", "town": "Ely", "code": 7}, {"shop": "south", "town": "Rye", "code": 0}]
DAY = dt.date(2024, 2, 29)
NOON = dt.datetime(2024, 2, 29, 12)


@dataclasses.dataclass(frozen=True)
class Shop:
    name: str


KEYS = [
    *("tea", "é", b"tea", 7, -1, 2**70, 0.5, math.inf, Decimal("0.1"), Fraction(1, 3)),
    *(DAY, NOON, NOON.time(), dt.timedelta(3), Shop("north"), ("a", 1, None), frozenset("ab")),
    *(NOON.replace(tzinfo=dt.UTC), NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo")), [1], {"a": 1}),
]


def write_files(folder):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    for name, records in {"sales": OLD, "towns": TOWNS}.items():
        for ending, kind in {"csv": "csv", "jsonl": "json", "parquet": "parquet"}.items():
            getattr(wb.from_records(records), f"write_{kind}")(folder / f"{name}.{ending}")
        wb.from_records(records).write_excel(folder / f"{name}.xlsx")
    (folder / "odd.csv").write_bytes("junk\nnorth|Évry|1,5|007\nsouth|?|2,5|8\n".encode("cp1252"))
    (folder / "towns.txt").write_text("north\n\nsouth\n")


def is_cheap(sale):
    return sale["price"] < 8


def by_length(key, reducers):
    return len(key) % reducers


def add_up(key, values):
    yield key, sum(values)


class Product(agg.Aggregator):
    def zero(self):
        return 1

    def add(self, state, value):
        return state * value

    def merge(self, left, right):
        return left * right


def every_aggregator(facts):
    names = "count sum mean var std min max first last any all to_list to_set median"
    return facts.group_by("shop").aggregate(
        **{name: getattr(agg, name)("tip") for name in names.split()},
        records=agg.count(),
        r=agg.correlation("n", "price"),
        cheapest=agg.min_by("item", by="price"),
        dearest=agg.max_by("item", by="price"),
        top=agg.top_k("item", k=2, by="n"),
        bins=agg.histogram("price", bins=[0, 5, math.inf]),
        items=agg.frequencies("item"),
        kinds=agg.count_distinct("[item, carrier]"),
        text=agg.concat("item", sep="/"),
        quartiles=agg.quantile("price", q=[0.25, 0.75]),
        parts=agg.sum("{item: (1, price)}"),
        about=agg.approx_distinct("item"),
        middle=agg.approx_quantile("price"),
        common=agg.heavy_hitters("item", k=2),
    )


def typed_values(facts):
    money, day, noon = Decimal, DAY, NOON.replace(tzinfo=ZoneInfo("Asia/Tokyo"))  # noqa: F841
    span = dt.timedelta  # noqa: F841
    typed = facts.select(
        cost="@money(n) / 4", day="@day + @span(n % 2)", at="@noon + @span(n % 3)", wait="@span(n)"
    )
    return typed.group_by("day", "at").aggregate(
        cost=agg.sum("cost"),
        mean=agg.mean("cost"),
        wait=agg.sum("wait"),
        last=agg.max("at"),
        times=agg.count_distinct("at"),
        often=agg.frequencies("at"),
    )


def expressions(facts):
    least, wanted = 1, {"tea", "bun", "pie"}  # noqa: F841
    return (
        facts.filter("price > @least and item in @wanted")
        .drop_missing("price")
        .assign(root="math.floor(math.sqrt(n))", size="len(words(note))", big="item.upper()")
        .rename({"big": "the item"})
        .drop("carrier")
        .group_by("`the item`, root > 2")
        .aggregate(total=agg.sum("size * price"), notes=agg.to_set("note[:7]"))
    )


def notebook_code(facts):
    class Longest(agg.Aggregator):
        def zero(self):
            return ""

        def add(self, state, value):
            return max(state, value, key=len)

        def merge(self, left, right):
            return self.add(left, right)

    rate = 2

    def priced(sale):
        extra = len(wb.words(sale["note"])) + len(words(sale["item"])) + len(sale.keys())
        return sale | {"price": sale["price"] * rate + extra}

    return (
        facts.map(priced)
        .filter(lambda sale: sale["n"] % 5)
        .group_by(lambda sale: sale["shop"][0])
        .aggregate(
            longest=Longest("note"),
            total=agg.sum(lambda sale: sale["price"]),
            product=agg.monoid(lambda: 1, lambda a, b: a * b, "n"),
        )
        .sort_by(lambda row: -row["total"])
    )


def loop(facts):
    bonus = wb.from_records([("north", 1), ("south", 2), ("east", 3)])
    return wb.iterate(
        facts.group_by("shop").count(),
        lambda state: state.join_by_key(bonus).map_values("sum(_)"),
        times=2,
    )


def pairs(facts):
    return facts.map("shop, n")


def joined(table):
    return lambda facts: facts.join(table(), "shop", how="left").drop("n", "note").distinct()


def chains(folder):
    """Each chain as a function of its facts."""
    folder = Path(folder)
    odd = {"delimiter": "|", "skip": 1, "header": False, "names": ["shop", "town", "size", "code"]}
    odd |= {"types": {"code": int}, "missing": "?", "decimal": ",", "encoding": "cp1252"}
    tables = {
        "records": lambda: wb.from_records(TOWNS),
        "chunks": lambda: wb.from_chunks([TOWNS, []]).map_partitions("_[:1]"),
        "a frame": lambda: wb.from_records(pd.DataFrame(TOWNS)),
        "an empty frame": lambda: wb.from_records(pd.DataFrame(columns=["shop", "town"])),
        "a bag": lambda: wb.from_bag(dask.bag.from_sequence(TOWNS, npartitions=1)),
        "csv": lambda: wb.read(folder / "towns.csv"),
        "csv with options": lambda: wb.read_csv(folder / "odd.csv", **odd),
        "json": lambda: wb.read_json(folder / "towns.jsonl", lines=True),
        "parquet": lambda: wb.read_parquet(folder / "town*.parquet"),
        "excel": lambda: wb.read_excel(folder / "towns.xlsx", sheet=0),
        "text": lambda: wb.read_text(folder / "towns.txt", unit="paragraph", origin=True).select(
            "line", shop="text"
        ),
        "the fleet": lambda: wb.datasets.fleet(2, seed=3).select("battery", shop="'north'"),
    }
    return {
        "every aggregator": every_aggregator,
        "typed values": typed_values,
        "expressions": expressions,
        "notebook code": notebook_code,
        "loop": loop,
        "own aggregators": lambda facts: facts.filter(is_cheap).aggregate(
            product=Product("n + 1"),
            letters=agg.Aggregator("item", zero=set, add="a | set(b)", merge="a | b", present=len),
            total=agg.monoid(int, operator.add, "n"),
        ),
        "reduce": lambda facts: facts.map("n").reduce("a + b"),
        "reduce from nothing": lambda facts: facts.map("n").filter("_ > 30").reduce(max),
        "reduce with zero": lambda facts: (
            facts.group_by("shop", value="[n]").reduce("a + b", zero=list).map_values("len")
        ),
        "word count": lambda facts: (
            facts.map("note").flat_map(wb.words).map("_, 1").reduce_by_key("a + b")
        ),
        "map_reduce": lambda facts: wb.map_reduce(facts, "[(shop, n)]", "sorted(values)"),
        "combiner": lambda facts: wb.map_reduce(facts, "[(shop, n)]", add_up, combiner=add_up),
        "parse": lambda facts: (
            facts.group_by("note")
            .aggregate(n=agg.count())
            .parse(r"(?P<table>\d+) paid (?P<paid>\d+)", field="note", types={"paid": float})
        ),
        "explode": lambda facts: (
            facts.select("shop", word="note.split()").explode("word").group_by("word").count()
        ),
        "unpivot": lambda facts: (
            facts.select("shop", "n", "tip")
            .drop_missing()
            .unpivot(keep="shop")
            .group_by("shop", "name")
            .aggregate(top=agg.max("value"))
        ),
        "distinct": lambda facts: facts.select("shop", items="[item]").cache().distinct(),
        "ordered groups": lambda facts: facts.group_by("shop").sorted_by("price", "n").limit(2),
        "ordered values": lambda facts: (
            facts.group_by("shop", value="item").sorted_by("n", descending=True).to_list()
        ),
        "map_groups": lambda facts: pairs(facts).repartition(2).group_by_key().map_groups(sum),
        "partitioners": lambda facts: (
            facts.group_by("shop", partitioner=by_length)
            .count()
            .reduce_by_key(max, partitioner=wb.partitioners.Range(bounds=["m"]), partitions=2)
            .reduce_by_key(max, partitioner=wb.partitioners.Balanced())
        ),
        "steps after": lambda facts: (
            facts.group_by("shop", "item")
            .aggregate(n=agg.count())
            .assign(all=agg.sum("n"))
            .join(wb.read_csv(folder / "towns.csv"), "shop")
            .sort_by("n", "shop", "item", descending=[True, False, False])
            .limit(3)
        ),
        "two aggregates": lambda facts: (
            facts.group_by("shop").count().join_by_key(pairs(facts).reduce_by_key(max))
        ),
        "cogroup after": lambda facts: (
            facts.group_by("shop").count().cogroup(wb.from_records([("west", 1)]))
        ),
        "a data set": lambda facts: (
            facts.join(wb.datasets.airlines(), "carrier").group_by("name").count()
        ),
        **{f"joined with {name}": joined(table) for name, table in tables.items()},
    }


def first_sources(folder):
    folder = Path(folder)
    return {
        **{
            ending: lambda ending=ending: wb.read(folder / f"sales.{ending}")
            for ending in ("csv", "jsonl", "parquet", "xlsx")
        },
        "text": lambda: wb.read_text(folder / "sales.jsonl").map("json.loads(_)"),
        "frame": lambda: wb.from_records(pd.DataFrame(OLD)),
        "bag": lambda: wb.from_bag(dask.bag.from_sequence(OLD, npartitions=2)),
        "union": lambda: wb.from_chunks([OLD[:5], []]).union(wb.from_records(OLD[5:])),
    }


def totals(facts):
    return facts.group_by("shop").aggregate(total=agg.sum("price"))


def numbers(start, stop):
    return wb.from_records(range(start, stop), partitions=2)


def sketches(facts):
    """Past 1,000 values a key, so that each state holds its sketch."""
    skewed = "_ if _ % 3 else _ % 7 * (_ % 5)"
    return facts.aggregate(
        few=agg.approx_distinct("_ % 3000"),
        many=agg.approx_distinct(),
        rough=agg.approx_distinct(error=0.1),
        quantiles=agg.approx_quantile("_ * _", q=[0.01, 0.5, 0.9]),
        common=agg.heavy_hitters(skewed, k=1, error=0.01),
        counts=agg.count_min(skewed, error=0.01),
        seen=agg.bloom(capacity=30_000, error=0.1),
    )


def saved(running):
    if hasattr(running, "save"):
        running.save(Path(FOLDER, "saved"))
        return Path(FOLDER, "saved").read_bytes()
    try:
        return pickle.dumps(running)
    except (pickle.PicklingError, AttributeError):
        return cloudpickle.dumps(running)


def write_corpus(path):
    write_files(FOLDER)
    made = {name: chain(wb.from_records(OLD)) for name, chain in chains(FOLDER).items()}
    made |= {f"from {name}": totals(source()) for name, source in first_sources(FOLDER).items()}
    runnings = {name: wb.Running(chain) for name, chain in made.items()}
    runnings["sketches"] = wb.Running(sketches(numbers(0, 10_000))).update(numbers(10_000, 20_000))
    keys = wb.from_records(KEYS).aggregate(seen=agg.bloom(capacity=100), counts=agg.count_min())
    answers = runnings["sketches"].pipe.item()
    answers["lookups"] = [(answers["counts"][n], -n in answers["seen"]) for n in range(500)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as corpus:
        for name, running in runnings.items():
            corpus.writestr(name, saved(running))
        corpus.writestr("answers of sketches", pickle.dumps(answers))
        corpus.writestr("sketches of keys", pickle.dumps(keys.item()))
        corpus.writestr("several", pickle.dumps({"day": DAY, "totals": runnings["reduce"]}))
        corpus.writestr("python", "{}.{}".format(*sys.version_info))
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    import stored_chains  # so that pickles name this module, and not __main__

    stored_chains.write_corpus(sys.argv[1])

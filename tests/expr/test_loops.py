"""Functions with loops and helpers give on columns what Python gives."""

import random
import tracemalloc
from collections import Counter
from urllib.parse import parse_qs

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.batch import Columns, Values
from workbench.batch.arrow import from_arrow
from workbench.export.code import run_code
from workbench.expr import columns, tree
from workbench.expr.expression import as_function, tree_of
from workbench.expr.functions import RECORD
from workbench.plan.pruning import reads

draw = random.Random(1)
ORDERS = [
    {
        "id": number,
        "user": {"name": draw.choice("abc"), "age": draw.randint(1, 9)},
        "items": [
            {"sku": draw.choice("xyz"), "n": draw.randint(0, 3), "tags": draw.sample("pqr", size)}
            for size in range(draw.randint(0, 3))
        ],
    }
    for number in range(3000)
]
LOWERED = {
    "guards": """
    for item in r["items"]:
        if not item["n"]:
            continue
        share = 6 // item["n"]
        if share > 2:
            yield {"id": r["id"], "name": r["user"]["name"], "share": share}""",
    "two yields": """
    yield str(r["id"])
    if r["id"] % 3:
        return
    for place, item in enumerate(r["items"]):
        yield item["sku"]
        for tag in item["tags"]:
            yield place, tag, r["user"]["age"]""",
    "either way": """
    for item in r["items"]:
        if item["n"] > 1:
            yield item["sku"]
        else:
            yield r["user"]["name"]""",
    "append": """
    found = []
    for item in r["items"]:
        if item["tags"]:
            found.append((r["id"], item["tags"][0]))
    return found""",
    "search": """
    for item in r["items"]:
        for tag in item["tags"]:
            if tag == "q":
                return [item["sku"]]
    return []""",
    "total": """
    total = 0
    for item in r["items"]:
        if item["tags"]:
            total += item["n"]
    share = 0.0
    for item in r["items"]:
        share += item["n"] / 7
    return [total, share]""",
    "table": """
    counts = {}
    for item in r["items"]:
        counts[item["sku"]] = item["n"]
    return [counts]""",
    "copy": """
    r = dict(r)
    r["id"] = r["id"] + 1
    if r["items"]:
        r["first"] = r["items"][0]["sku"]
    r["twice"] = 2 * r.get("id", 0)
    return [r]""",
    "copy a turn": """
    for item in r["items"]:
        row = item.copy()
        row["name"] = r["user"]["name"]
        row["n"] = row["n"] * 2
        yield row""",
    "best": """
    return [max(r["items"], key=lambda item: item["n"])["sku"]] if r["items"] else []""",
}
NOT_LOWERED = {
    "reads its total": """
    total = 0
    for item in r["items"]:
        total += total + item["n"]
    return [total]""",
    "reads its table": """
    counts = {}
    for item in r["items"]:
        counts[item["sku"]] = counts.get(item["sku"], 0) + 1
    return [counts]""",
    "two names": """
    row = {"id": r["id"]}
    same = row
    row["id"] = 0
    return [same]""",
    "changed once given": """
    row = {"id": r["id"]}
    rows = [row]
    row["id"] = 0
    return rows""",
    "changed by turns": """
    row = {"id": r["id"]}
    for item in r["items"]:
        yield row["id"]
        row["id"] = item["n"]""",
    "carried": """
    last = 0
    for item in r["items"]:
        yield last
        last = item["n"]""",
    "used after": """
    item = None
    for item in r["items"]:
        yield 1
    yield item""",
    "break": """
    for item in r["items"]:
        if item["n"]:
            break
        yield item["sku"]""",
    "return in a loop": """
    for item in r["items"]:
        if item["n"]:
            return
        yield item["sku"]""",
    "late variable": """
    more = 1
    counts = (item["n"] + more for item in r["items"])
    more = 2
    return counts""",
    "iterator in a tuple": """
    skus, first = reversed(r["items"]), 1
    return list(zip(skus, skus))""",
    "iterator by choice": """
    skus = reversed(r["items"]) if r["id"] % 2 else []
    return list(zip(skus, skus))""",
    "reads its list": """
    found = []
    for item in r["items"]:
        found.append(len(found))
    return found""",
    "else": """
    for item in r["items"]:
        yield 1
    else:
        yield 2""",
}


def defined(body):
    return run_code(f"def f(r):{body}")["f"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    pq.write_table(pa.Table.from_pylist(ORDERS), folder / "orders.parquet")
    wb.from_records(ORDERS).write_json(folder / "orders.jsonl")
    return [wb.read(folder / name, partitions=1) for name in ("orders.parquet", "orders.jsonl")]


@pytest.mark.parametrize("name", [*LOWERED, *NOT_LOWERED])
def test_a_flat_map_gives_what_python_gives(name, sources):
    function = defined((LOWERED | NOT_LOWERED)[name])
    assert tree.is_transparent(tree_of(as_function(function))) == (name in LOWERED)
    expected = [record for order in ORDERS for record in function(order)]
    assert [source.flat_map(function).collect() for source in sources] == [expected] * 2


@pytest.mark.parametrize("name", LOWERED)
@pytest.mark.parametrize("hold", [Values, lambda values: from_arrow(pa.array(values))])
def test_it_needs_no_record_by_itself(name, hold):
    function = defined(LOWERED[name])
    lowered, expected = tree_of(as_function(function)), [list(function(one)) for one in ORDERS]
    batch = Columns({key: hold([one[key] for one in ORDERS]) for key in ORDERS[0]}, len(ORDERS))
    assert list(map(lowered, ORDERS)) == expected
    if flat := columns.unrolled(lowered, {id(RECORD): batch}, len(batch)):
        assert flat.records.rows() == [record for own in expected for record in own]
        assert flat.sizes().tolist() == list(map(len, expected))
    else:
        assert columns.on_columns(lowered, {id(RECORD): batch}, len(batch)).rows() == expected


def test_a_loop_reads_only_its_fields():
    assert reads(as_function(defined(LOWERED["append"]))) == {"id", "items"}


def test_each_turn_makes_its_own_list(sources):
    def grow(record):
        record["own"].append(1)
        return len(record["own"])

    made = sources[1].flat_map("[{'own': sorted({user.name})} for item in items]")
    assert set(made.map(grow).collect()) == {2}


def test_a_long_range_is_not_held():
    numbers = wb.from_records([10**12] * 1000).flat_map(lambda n: (i for i in range(n)))
    assert numbers.take(3) == [0, 1, 2]


@pytest.mark.parametrize(
    "test", ["sum(xs) > 3", "any(6 // x > 0 for x in xs)", "next(6 // x for x in xs) == 1"]
)
def test_a_condition_that_is_moved_keeps_its_meaning(test):
    records = [{"k": 1, "xs": [1, None]}, {"k": 1, "xs": [5, 0]}]
    function = as_function(test, ("k", "xs"))
    assert list(map(tree_of(function), records)) == list(map(function, records))


def test_a_helper_runs_on_columns_with_its_variables_as_they_are_now(sources):
    names = run_code("LEAST = 5\ndef is_old(user):\n    return user['age'] > LEAST")
    is_old = names["is_old"]
    joined = sources[0].join(wb.from_records([{"id": n} for n in range(3000)]), "id")
    chains = [joined.filter("@is_old(user)"), joined.filter(lambda r: is_old(r["user"]))]
    for names["LEAST"] in (5, 7):
        expected = sum(is_old(order["user"]) for order in ORDERS)
        assert [chain.count() for chain in chains] == [expected] * 2
    assert all("record by record" not in repr(chain.explain()) for chain in chains)


def test_a_helper_that_calls_itself_is_left_to_python(sources):
    depth = run_code("def depth(n):\n    return n and 1 + depth(n // 2)")["depth"]
    assert sources[0].map(lambda r: depth(r["id"])).collect() == list(map(depth, range(3000)))


def test_a_flat_map_takes_a_view_of_each_dict():
    queries = [f"a={n}&b=&a=x&c{n % 7}=1" for n in range(3000)]
    pairs = wb.from_records(queries, partitions=1).flat_map(lambda text: parse_qs(text).items())
    assert pairs.collect() == [pair for text in queries for pair in parse_qs(text).items()]


def test_a_key_that_a_map_repeats_counts_once():
    maps = pa.array([[("a", 1), ("b", 5), ("a", 2)]] * 300, pa.map_(pa.string(), pa.int64()))
    lowered = tree_of(as_function(lambda m: list(m.items())))
    found = columns.on_columns(lowered, {id(RECORD): from_arrow(maps)}, len(maps))
    assert found.rows() == [[("a", 2), ("b", 5)]] * 300


def test_a_variable_that_doubles_its_tree_is_given_up_quickly():
    function = defined("\n    x = r" + "\n    x = x or x" * 100 + "\n    return x")
    assert wb.from_records([1] * 300).map(function).collect() == [1] * 300


def test_a_copy_that_is_added_to_needs_only_what_is_read_of_it():
    function = defined("""
    row = r.copy()
    row["twice"] = 2 * row["id"]
    if row["twice"] > 9:
        row["big"] = True
    return row""")
    assert reads(as_function(function), frozenset(["twice", "user"])) == {"id", "user"}


def test_the_copy_of_a_counter_stays_one():
    function = defined("""
    row = r.copy()
    row["b"] = 1
    return row""")
    found = wb.from_records([Counter(a=n) for n in range(600)], partitions=1).map(function)
    assert set(map(type, found.collect())) == {Counter}


BANDS = [(10 * n, f"b{n}") for n in range(20_000)]
COSTLY = {
    "a long table": lambda r: next(name for top, name in BANDS if r["xs"][0] < top),
    "all pairs": lambda r: sum(1 for a in r["xs"] for b in r["xs"] if a + b == 7),
    "a copy of the list for each turn": lambda r: [r["xs"][at] for at in r["xs"]],
    "a dict for each turn": defined("""
    own = dict(zip(r["xs"], r["xs"]))
    return sum(own[x] for x in r["xs"])"""),
}


@pytest.mark.parametrize("function", COSTLY.values(), ids=COSTLY)
@pytest.mark.parametrize("hold", [Values, lambda values: from_arrow(pa.array(values))])
def test_a_loop_holds_little_more_than_its_input(function, hold):
    batch = Columns({"xs": hold([list(range(200)) for _ in range(300)])}, 300)
    tracemalloc.start()
    try:
        found = columns.on_columns(tree_of(as_function(function)), {id(RECORD): batch}, len(batch))
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    assert found is None or found.row(0) == function(batch.row(0))


def test_a_loop_may_assign_one_name_many_times():
    steps = "\n        name = name[:-1] if name.endswith('x') else name" * 40
    function = defined(f"\n    for name in r:{steps}\n        yield name")
    assert (
        wb.from_records([["axx"]] * 300, partitions=1).flat_map(function).collect() == ["a"] * 300
    )


TABLES = """
import re
RULES = [(re.compile("^a(.)"), "first"), (re.compile("(1)$"), "last")]
SWAPS = {"a": "b", "b": "cc"}
def repeated(text, times=1, end=""):
    return text * times + end
"""
EVERYDAY = {
    "replacing in turn": """
    for old, new in SWAPS.items():
        r = r.replace(old, new)
    return r""",
    "the first rule": """
    kind = "other"
    for pattern, name in RULES:
        if found := pattern.search(r):
            kind = name + found[1]
            break
    return kind""",
    "a star": """
    first, *others, last = r.split("/")
    return first, others, last""",
    "keywords": """
    return dict(twice=repeated(r, times=2), ended=repeated(r, end="!", times=1))""",
    "an import": """
    import os.path
    from urllib.parse import urlsplit as split
    return os.path.basename(split(r).path)""",
}


@pytest.mark.parametrize("body", EVERYDAY.values(), ids=EVERYDAY)
def test_everyday_statements_run_on_columns(body):
    function = run_code(f"{TABLES}def f(r):{body}")["f"]
    texts = [f"{'abc'[n % 3]}{n}/{'x/' * (n % 2)}{n}" for n in range(3000)]
    held = {id(RECORD): from_arrow(pa.array(texts))}
    found = columns.on_columns(tree_of(as_function(function)), held, len(texts))
    assert found.rows() == list(map(function, texts))

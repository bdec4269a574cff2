"""Chains as people first write them, with branches, calls and whole records, beside the peers.

python benchmarks/everyday.py takes the options of side_by_side.py.
"""

import math
import pickle
import re
from operator import add, itemgetter

import ours
import peers
import side_by_side

import workbench as wb
from workbench import agg

WORD = re.compile(r"\w+")
JOBS = {
    "Word count with `wb.words`": ("library_words",),
    "Word count with a mapper that yields pairs": ("yielded_pairs",),
    "Word count with a regular expression": ("matched_words",),
    "Count the lines that hold a text": ("grep",),
    "Filter with `and` and `in`, count by key": ("two_conditions",),
    "Count by a function with a branch": ("labels",),
    "Count by two keys": ("two_keys",),
    "Add a rounded field to each dict, sum it by key": ("taxes",),
    "Reduce (count, sum) tuples": ("tuple_totals",),
    "Reduce whole records to the largest": ("largest",),
    "The top ten records": ("top_ten",),
    "Filter, and collect whole records": ("large_events",),
    "Square roots of a list, summed": ("roots",),
    "Largest value by key of a list of pairs": ("pair_maxima",),
}


def pairs(line):
    for word in line.split():
        yield word, 1


def lower_words(line):
    return WORD.findall(line.lower())


def is_sale(event):
    return event["amount"] > 20 and event["kind"] in ("buy", "cart")


def is_large(event):
    return event["amount"] > 100


def label(event):
    if event["amount"] > 100:
        return "large"
    return event["kind"].upper()


def with_tax(event):
    return {**event, "tax": round(event["amount"] * 0.2, 2)}


def larger(a, b):
    return a if a["amount"] >= b["amount"] else b


def rank(event):
    return event["amount"], event["id"]


class InMemory:
    def __init__(self, inputs):
        super().__init__(inputs)
        events = peers.local_records(inputs["events.jsonl"])
        self.pairs = [(event["user"], event["amount"]) for event in events]
        self.numbers = list(range(len(self.pairs)))


class Functions(InMemory, ours.Expressions):
    def events(self):
        return self.read("events.jsonl")

    def library_words(self):
        return self.read("words.txt").flat_map(wb.words).group_by().count()

    def yielded_pairs(self):
        return self.read("words.txt").flat_map(pairs).reduce_by_key(add)

    def matched_words(self):
        return self.read("words.txt").flat_map(WORD.findall).group_by().count()

    def grep(self):
        return self.read("words.txt").filter(lambda line: "ab" in line).aggregate(agg.count())

    def two_conditions(self):
        return self.events().filter(is_sale).group_by("country").count()

    def labels(self):
        return self.events().group_by(label).count()

    def two_keys(self):
        return self.events().group_by(lambda e: (e["country"], e["kind"])).count()

    def taxes(self):
        return self.events().map(with_tax).group_by("country").aggregate(agg.sum("tax"))

    def tuple_totals(self):
        keyed = self.events().map(lambda e: (e["country"], (1, e["amount"])))
        return keyed.reduce_by_key(peers.add_pairs)

    def largest(self):
        return self.events().group_by("country").reduce(larger)

    def top_ten(self):
        return self.events().sort_by(rank, descending=True).limit(10)

    def large_events(self):
        return self.events().filter(is_large)

    def roots(self):
        return wb.from_records(self.numbers).map(math.sqrt).reduce(add)

    def pair_maxima(self):
        return wb.from_records(self.pairs).reduce_by_key(max)


class Expressions(Functions):
    def library_words(self):
        return self.read("words.txt").flat_map("words(_)").group_by().count()

    def yielded_pairs(self):
        return self.read("words.txt").flat_map("[(w, 1) for w in _.split()]").reduce_by_key("a + b")

    def matched_words(self):
        return self.read("words.txt").flat_map("@WORD.findall(_)").group_by().count()

    def grep(self):
        return self.read("words.txt").filter("'ab' in _").aggregate(agg.count())

    def two_conditions(self):
        sales = self.events().filter("amount > 20 and kind in ('buy', 'cart')")
        return sales.group_by("country").count()

    def labels(self):
        return self.events().group_by("'large' if amount > 100 else kind.upper()").count()

    def two_keys(self):
        return self.events().group_by("country", "kind").count()

    def taxes(self):
        taxed = self.events().assign(tax="round(amount * 0.2, 2)")
        return taxed.group_by("country").aggregate(agg.sum("tax"))

    def tuple_totals(self):
        keyed = self.events().map("(country, (1, amount))")
        return keyed.reduce_by_key("(a[0] + b[0], a[1] + b[1])")

    def largest(self):
        return self.events().group_by("country").reduce("a if a['amount'] >= b['amount'] else b")

    def top_ten(self):
        return self.events().sort_by("amount", "id", descending=True).limit(10)

    def large_events(self):
        return self.events().filter("amount > 100")

    def roots(self):
        return wb.from_records(self.numbers).map("math.sqrt(_)").reduce("a + b")

    def pair_maxima(self):
        return wb.from_records(self.pairs).reduce_by_key("max(a, b)")


class DaskBag(InMemory, peers.DaskBag):
    def held(self, records):
        """Many times quicker than `from_sequence`, which looks into every record."""
        import dask
        import dask.bag

        size = -(-len(records) // peers.CORES)
        shares = [records[start : start + size] for start in range(0, len(records), size)]
        named = (
            dask.delayed(pickle.loads)(pickle.dumps(share), dask_key_name=f"share-{i}")
            for i, share in enumerate(shares)
        )
        return dask.bag.from_delayed(list(named))

    def library_words(self):
        return self.compute(self.lines("words.txt").map(lower_words).flatten().frequencies())

    def yielded_pairs(self):
        every = self.lines("words.txt").map(pairs).flatten()
        return self.compute(every.foldby(0, lambda total, pair: total + pair[1], 0, add, 0))

    def matched_words(self):
        return self.compute(self.lines("words.txt").map(WORD.findall).flatten().frequencies())

    def grep(self):
        return [self.compute(self.lines("words.txt").filter(lambda line: "ab" in line).count())]

    def two_conditions(self):
        return self.compute(self.records().filter(is_sale).pluck("country").frequencies())

    def labels(self):
        return self.compute(self.records().map(label).frequencies())

    def two_keys(self):
        return self.compute(self.records().map(itemgetter("country", "kind")).frequencies())

    def taxes(self):
        taxed = self.records().map(with_tax)
        return self.compute(taxed.foldby("country", lambda t, e: t + e["tax"], 0, add, 0))

    def tuple_totals(self):
        step = lambda t, e: (t[0] + 1, t[1] + e["amount"])  # noqa: E731
        return self.compute(self.records().foldby("country", step, (0, 0), peers.add_pairs, (0, 0)))

    def largest(self):
        return self.compute(self.records().foldby("country", larger))

    def top_ten(self):
        return self.compute(self.records().topk(10, key=itemgetter("amount", "id")))

    def large_events(self):
        return self.compute(self.records().filter(is_large))

    def roots(self):
        return [self.compute(self.held(self.numbers).map(math.sqrt).sum())]

    def pair_maxima(self):
        step = lambda most, pair: max(most, pair[1])  # noqa: E731
        return self.compute(self.held(self.pairs).foldby(0, step, 0.0, max, 0.0))


class PySpark(InMemory, peers.PySpark):
    def counted(self, keys):
        return list(keys.countByValue().items())

    def library_words(self):
        return self.counted(self.lines("words.txt").flatMap(lower_words))

    def yielded_pairs(self):
        return self.lines("words.txt").flatMap(pairs).reduceByKey(add).collect()

    def matched_words(self):
        return self.counted(self.lines("words.txt").flatMap(WORD.findall))

    def grep(self):
        return [self.lines("words.txt").filter(lambda line: "ab" in line).count()]

    def two_conditions(self):
        return self.counted(self.records().filter(is_sale).map(itemgetter("country")))

    def labels(self):
        return self.counted(self.records().map(label))

    def two_keys(self):
        return self.counted(self.records().map(itemgetter("country", "kind")))

    def taxes(self):
        taxed = self.records().map(with_tax).map(itemgetter("country", "tax"))
        return list(taxed.reduceByKeyLocally(add).items())

    def tuple_totals(self):
        keyed = self.records().map(lambda e: (e["country"], (1, e["amount"])))
        return list(keyed.reduceByKeyLocally(peers.add_pairs).items())

    def largest(self):
        return list(self.records().keyBy(itemgetter("country")).reduceByKeyLocally(larger).items())

    def top_ten(self):
        return self.records().top(10, key=itemgetter("amount", "id"))

    def large_events(self):
        return self.records().filter(is_large).collect()

    def roots(self):
        return [self.spark.parallelize(self.numbers, peers.CORES).map(math.sqrt).sum()]

    def pair_maxima(self):
        return list(self.spark.parallelize(self.pairs, peers.CORES).reduceByKeyLocally(max).items())


ENGINES = {
    "Expressions": Expressions,
    "Functions": Functions,
    "dask.bag": DaskBag,
    "PySpark": PySpark,
}

if __name__ == "__main__":
    side_by_side.main(JOBS, ENGINES, __doc__)

"""The workbench's form of each job: as expressions, and as Python functions."""

import workbench as wb
from workbench import agg


class Expressions:
    def __init__(self, inputs):
        self.inputs = inputs

    def finish(self, pipe):
        return pipe.run().collect()

    def read(self, name):
        return wb.read(self.inputs[name])

    def word_count(self):
        return self.read("words.txt").flat_map("_.split()").group_by().count()

    def word_pairs(self):
        return self.read("words.txt").flat_map("_.split()").map("(_, 1)").reduce_by_key("a + b")

    def json_totals(self, key):
        kept = self.read("events.jsonl").filter("kind != 'view'")
        return kept.group_by(key).aggregate(n=agg.count(), total=agg.sum("amount"))

    def csv_totals(self, key):
        return (
            self.read("events.csv").group_by(key).aggregate(n=agg.count(), total=agg.sum("amount"))
        )

    def median(self, key):
        return self.read("events.jsonl").group_by(key).aggregate(agg.median("amount"))

    def join_count(self, table, key, label):
        return self.read("events.jsonl").join(self.read(table), key).group_by(label).count()

    def distinct_pairs(self):
        return self.read("events.jsonl").map("(user, kind)").distinct()

    def sort(self):
        return self.read("events.jsonl").map("(amount, id)").sort_by()

    def pagerank(self):
        links = self.read("links.csv").group_by("src").assign(out=agg.count())

        def spread(ranks):
            shares = links.join(ranks, "src").group_by("dst").aggregate(got=agg.sum("rank / out"))
            return shares.select(src="dst", rank="0.15 + 0.85 * got")

        return wb.iterate(links.select("src", rank="1.0").distinct("src"), spread, times=10)

    def flights_delay(self):
        late = self.read("flights.csv").drop_missing("dep_delay").filter("dep_delay > 15")
        return late.group_by("carrier").aggregate(n=agg.count(), delay=agg.mean("dep_delay"))

    def flights_makers(self):
        planes = self.read("planes.csv")
        return self.read("flights.csv").join(planes, "tailnum").group_by("manufacturer").count()

    def three_records(self):
        return wb.from_records([1, 2, 3]).map("_ + 1")


class Functions(Expressions):
    def word_count(self):
        return self.read("words.txt").flat_map(str.split).group_by().count()

    def word_pairs(self):
        words = self.read("words.txt").flat_map(str.split)
        return words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b)

    def _totals(self, events, key):
        groups = events.group_by(lambda e: e[key])
        return groups.aggregate(n=agg.count(), total=agg.sum(lambda e: e["amount"]))

    def json_totals(self, key):
        return self._totals(self.read("events.jsonl").filter(lambda e: e["kind"] != "view"), key)

    def csv_totals(self, key):
        return self._totals(self.read("events.csv"), key)

    def median(self, key):
        groups = self.read("events.jsonl").group_by(lambda e: e[key])
        return groups.aggregate(agg.median(lambda e: e["amount"]))

    def join_count(self, table, key, label):
        joined = self.read("events.jsonl").join(self.read(table), key)
        return joined.group_by(lambda e: e[label]).count()

    def distinct_pairs(self):
        return self.read("events.jsonl").map(lambda e: (e["user"], e["kind"])).distinct()

    def sort(self):
        return self.read("events.jsonl").map(lambda e: (e["amount"], e["id"])).sort_by()

    def pagerank(self):
        links = self.read("links.csv").group_by(lambda r: r["src"]).assign(out=agg.count())

        def spread(ranks):
            groups = links.join(ranks, "src").group_by(lambda r: r["dst"])
            shares = groups.aggregate(agg.sum(lambda r: r["rank"] / r["out"]))
            return shares.map(lambda pair: {"src": pair[0], "rank": 0.15 + 0.85 * pair[1]})

        pages = links.distinct(lambda r: r["src"])
        return wb.iterate(pages.map(lambda r: {"src": r["src"], "rank": 1.0}), spread, times=10)

    def flights_delay(self):
        late = self.read("flights.csv").filter(lambda f: (f["dep_delay"] or 0) > 15)
        groups = late.group_by(lambda f: f["carrier"])
        return groups.aggregate(n=agg.count(), delay=agg.mean(lambda f: f["dep_delay"]))

    def flights_makers(self):
        joined = self.read("flights.csv").join(self.read("planes.csv"), "tailnum")
        return joined.group_by(lambda f: f["manufacturer"]).count()

    def three_records(self):
        return wb.from_records([1, 2, 3]).map(lambda x: x + 1)

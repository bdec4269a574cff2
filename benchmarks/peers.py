"""Each job in dask.bag and PySpark, tuned, and in plain Python and DuckDB for reference.

The peers get warm workers, a partition for each core, orjson, `str.split` for CSV with no checks,
a combining operator wherever one exists, and a broadcast dict for a small join.
"""

# ruff: noqa: E501
import gc
import os
import pickle
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from operator import add, iadd, itemgetter
from statistics import median

import orjson

CORES = os.cpu_count()
CSV_COLUMNS = {"id": 0, "user": 1, "country": 3}
AMOUNT, DEP_DELAY, CARRIER, TAILNUM = 4, 5, 9, 11


def add_pairs(a, b):
    return a[0] + b[0], a[1] + b[1]


def append(values, value):
    values.append(value)
    return values


def is_late(row):
    return row[DEP_DELAY] != "NA" and int(row[DEP_DELAY]) > 15


def local_rows(path):
    with open(path) as file:
        next(file)
        yield from (line.rstrip("\n").split(",") for line in file)


def local_records(path):
    with open(path, "rb") as file:
        yield from map(orjson.loads, file)


def lookup(path, key, label):
    return {record[key]: record[label] for record in local_records(path)}


def makers(path):
    return {row[0]: row[3] for row in local_rows(path)}


def damped(totals):
    return {page: 0.15 + 0.85 * total for page, total in totals}


class Peer:
    def __init__(self, inputs):
        self.inputs = inputs

    def finish(self, records):
        return records

    def header(self, name):
        with open(self.inputs[name]) as file:
            return file.readline().partition(",")[0]


class DaskBag(Peer):
    def __init__(self, inputs):
        super().__init__(inputs)
        self.pool = ProcessPoolExecutor(CORES, get_context("spawn"), initializer=gc.disable)

    def compute(self, bag):
        return bag.compute(scheduler="processes", pool=self.pool, chunksize=1)

    def lines(self, name):
        import dask.bag

        # A file for each core is up to twice as quick as `blocksize`. Cutting it is not timed.
        return dask.bag.read_text(self.inputs.cut(name, CORES))

    def records(self, name="events.jsonl"):
        return self.lines(name).map(orjson.loads)

    def rows(self, name):
        header = self.header(name)
        return self.lines(name).map(lambda line: line.split(",")).filter(lambda r: r[0] != header)

    def word_count(self):
        return self.compute(self.lines("words.txt").map(str.split).flatten().frequencies())

    def word_pairs(self):
        pairs = self.lines("words.txt").map(str.split).flatten().map(lambda word: (word, 1))
        return self.compute(pairs.foldby(0, lambda total, pair: total + pair[1], 0, add, 0))

    def json_totals(self, key):
        kept = self.records().filter(lambda e: e["kind"] != "view")
        step = lambda t, e: (t[0] + 1, t[1] + e["amount"])  # noqa: E731
        return self.compute(kept.foldby(key, step, (0, 0.0), add_pairs, (0, 0.0)))

    def csv_totals(self, key):
        step = lambda t, row: (t[0] + 1, t[1] + float(row[AMOUNT]))  # noqa: E731
        return self.compute(
            self.rows("events.csv").foldby(CSV_COLUMNS[key], step, (0, 0.0), add_pairs, (0, 0.0))
        )

    def _lists(self, bag, key, value):
        # `groupby` is several times slower than folding into lists.
        def step(values, record):
            return append(values or [], value(record))

        return bag.foldby(key, step, None, lambda a, b: iadd(a or [], b), None)

    def median(self, key):
        lists = self._lists(self.records(), key, itemgetter("amount"))
        return self.compute(lists.map(lambda pair: (pair[0], median(pair[1]))))

    def _labelled(self, keys, make_table):
        # Each task reads the table itself, which is quicker than pickling it to them.
        return self.compute(
            keys.map_partitions(lambda part: map(make_table().get, part)).frequencies()
        )

    def join_count(self, table, key, label):
        path = self.inputs[table]
        return self._labelled(self.records().pluck(key), lambda: lookup(path, key, label))

    def distinct_pairs(self):
        return self.compute(self.records().map(itemgetter("user", "kind")).distinct())

    def sort(self):
        # A bag has no sort: the workers sort their parts, and the caller merges them.
        return sorted(
            self.compute(self.records().map(itemgetter("amount", "id")).map_partitions(sorted))
        )

    def pagerank(self):
        links = self._lists(self.rows("links.csv"), lambda r: int(r[0]), lambda r: int(r[1]))
        # Held as bytes, so that the scheduler does not unpickle and pickle them each round.
        packed = links.repartition(CORES).map_partitions(lambda part: [pickle.dumps(list(part))])
        held = packed.persist(scheduler="processes", pool=self.pool, chunksize=1)
        ranks = {}

        def shares(part, pickled):
            ranks = pickle.loads(pickled)
            for page, targets in pickle.loads(next(iter(part))):
                share = ranks.get(page, 1.0) / len(targets)
                for target in targets:
                    yield target, share

        for _ in range(10):
            given = held.map_partitions(shares, pickle.dumps(ranks))
            ranks = damped(
                self.compute(given.foldby(0, lambda t, pair: t + pair[1], 0.0, add, 0.0))
            )
        return list(ranks.items())

    def flights_delay(self):
        step = lambda t, row: (t[0] + 1, t[1] + int(row[DEP_DELAY]))  # noqa: E731
        totals = (
            self.rows("flights.csv")
            .filter(is_late)
            .foldby(CARRIER, step, (0, 0), add_pairs, (0, 0))
        )
        return [(key, n, total / n) for key, (n, total) in self.compute(totals)]

    def flights_makers(self):
        path = self.inputs["planes.csv"]
        counts = self._labelled(self.rows("flights.csv").pluck(TAILNUM), lambda: makers(path))
        return [pair for pair in counts if pair[0] is not None]

    def three_records(self):
        import dask.bag

        return self.compute(dask.bag.from_sequence([1, 2, 3]).map(lambda x: x + 1))


class PySpark(Peer):
    def __init__(self, inputs):
        from pyspark import SparkConf, SparkContext

        super().__init__(inputs)
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.memory": "4g",
            "spark.python.worker.memory": "4g",
            "spark.hadoop.fs.local.block.size": str(1 << 30),
            "spark.executorEnv.PYTHONPATH": os.path.dirname(os.path.abspath(__file__)),
        }
        self.spark = SparkContext(
            f"local[{CORES}]", "benchmark", conf=SparkConf().setAll(settings.items())
        )
        self.spark.setLogLevel("ERROR")

    def lines(self, name, text=True):
        return self.spark.textFile(self.inputs[name], CORES, use_unicode=text)

    def records(self, name="events.jsonl"):
        return self.lines(name, text=False).map(orjson.loads)

    def rows(self, name):
        header = self.header(name)
        return self.lines(name).map(lambda line: line.split(",")).filter(lambda r: r[0] != header)

    def word_count(self):
        return list(self.lines("words.txt").flatMap(str.split).countByValue().items())

    def word_pairs(self):
        return (
            self.lines("words.txt")
            .flatMap(str.split)
            .map(lambda w: (w, 1))
            .reduceByKey(add)
            .collect()
        )

    def json_totals(self, key):
        kept = self.records().filter(lambda e: e["kind"] != "view")
        return list(
            kept.map(lambda e: (e[key], (1, e["amount"]))).reduceByKeyLocally(add_pairs).items()
        )

    def csv_totals(self, key):
        column = CSV_COLUMNS[key]
        pairs = self.rows("events.csv").map(lambda row: (row[column], (1, float(row[AMOUNT]))))
        return list(pairs.reduceByKeyLocally(add_pairs).items())

    def median(self, key):
        pairs = self.records().map(itemgetter(key, "amount"))
        return pairs.combineByKey(lambda v: [v], append, iadd).mapValues(median).collect()

    def _labelled(self, keys, make_table):
        return list(
            keys.mapPartitions(lambda part: map(make_table().get, part)).countByValue().items()
        )

    def join_count(self, table, key, label):
        path = self.inputs[table]
        return self._labelled(self.records().map(itemgetter(key)), lambda: lookup(path, key, label))

    def distinct_pairs(self):
        return self.records().map(itemgetter("user", "kind")).distinct().collect()

    def sort(self):
        # Quicker than `sortByKey`, which reads its input three times.
        return sorted(
            self.records().map(itemgetter("amount", "id")).mapPartitions(sorted).collect()
        )

    def pagerank(self):
        pairs = self.rows("links.csv").map(lambda row: (int(row[0]), int(row[1])))
        links, ranks = pairs.combineByKey(lambda v: [v], append, iadd).cache(), {}
        for _ in range(10):
            known = self.spark.broadcast(ranks)

            def shares(pair, known=known):
                share = known.value.get(pair[0], 1.0) / len(pair[1])
                return [(target, share) for target in pair[1]]

            ranks = damped(links.flatMap(shares).reduceByKeyLocally(add).items())
        links.unpersist()
        return list(ranks.items())

    def flights_delay(self):
        pairs = (
            self.rows("flights.csv")
            .filter(is_late)
            .map(lambda r: (r[CARRIER], (1, int(r[DEP_DELAY]))))
        )
        return [
            (key, n, total / n) for key, (n, total) in pairs.reduceByKeyLocally(add_pairs).items()
        ]

    def flights_makers(self):
        path = self.inputs["planes.csv"]
        counts = self._labelled(
            self.rows("flights.csv").map(itemgetter(TAILNUM)), lambda: makers(path)
        )
        return [pair for pair in counts if pair[0] is not None]

    def three_records(self):
        return self.spark.parallelize([1, 2, 3]).map(lambda x: x + 1).collect()


class PlainPython(Peer):
    def events(self):
        return local_records(self.inputs["events.jsonl"])

    def word_count(self):
        with open(self.inputs["words.txt"]) as file:
            return list(Counter(word for line in file for word in line.split()).items())

    word_pairs = word_count

    def _totals(self, pairs):
        totals = {}
        for key, amount in pairs:
            count, total = totals.get(key, (0, 0))
            totals[key] = count + 1, total + amount
        return list(totals.items())

    def _lists(self, pairs):
        lists = defaultdict(list)
        for key, value in pairs:
            lists[key].append(value)
        return lists

    def json_totals(self, key):
        return self._totals((e[key], e["amount"]) for e in self.events() if e["kind"] != "view")

    def csv_totals(self, key):
        column = CSV_COLUMNS[key]
        return self._totals(
            (row[column], float(row[AMOUNT])) for row in local_rows(self.inputs["events.csv"])
        )

    def median(self, key):
        lists = self._lists(map(itemgetter(key, "amount"), self.events()))
        return [(name, median(values)) for name, values in lists.items()]

    def join_count(self, table, key, label):
        labels = lookup(self.inputs[table], key, label)
        return list(Counter(labels[e[key]] for e in self.events()).items())

    def distinct_pairs(self):
        return list(set(map(itemgetter("user", "kind"), self.events())))

    def sort(self):
        return sorted(map(itemgetter("amount", "id"), self.events()))

    def pagerank(self):
        links = self._lists((int(a), int(b)) for a, b in local_rows(self.inputs["links.csv"]))
        ranks = dict.fromkeys(links, 1.0)
        for _ in range(10):
            totals = defaultdict(float)
            for page, targets in links.items():
                share = ranks[page] / len(targets)
                for target in targets:
                    totals[target] += share
            ranks = damped(totals.items())
        return list(ranks.items())

    def flights_delay(self):
        late = filter(is_late, local_rows(self.inputs["flights.csv"]))
        totals = self._totals((row[CARRIER], int(row[DEP_DELAY])) for row in late)
        return [(key, n, total / n) for key, (n, total) in totals]

    def flights_makers(self):
        maker = makers(self.inputs["planes.csv"])
        tails = (row[TAILNUM] for row in local_rows(self.inputs["flights.csv"]))
        return list(Counter(maker[tail] for tail in tails if tail in maker).items())

    def three_records(self):
        return [x + 1 for x in [1, 2, 3]]


class DuckDB(Peer):
    def __init__(self, inputs):
        import duckdb

        super().__init__(inputs)
        self.database = duckdb.connect(config={"threads": CORES})
        self.database.execute("set file_search_path = ?", [str(inputs.folder)])
        self.database.execute("set enable_external_file_cache = false")

    def finish(self, query):
        return self.database.execute(query).fetchall()

    def word_count(self):
        lines = "read_csv('words.txt', columns={line: text}, header=false, auto_detect=false)"
        return f"select w, count(*) from (select unnest(string_split(line, ' ')) w from {lines}) group by w"

    word_pairs = word_count

    def json_totals(self, key):
        return f"select {key}, count(*), sum(amount) from 'events.jsonl' where kind != 'view' group by 1"

    def csv_totals(self, key):
        return f"select {key}, count(*), sum(amount) from 'events.csv' group by 1"

    def median(self, key):
        return f"select {key}, median(amount) from 'events.jsonl' group by 1"

    def join_count(self, table, key, label):
        return (
            f"select {label}, count(*) from 'events.jsonl' join '{table}' using ({key}) group by 1"
        )

    def distinct_pairs(self):
        return "select distinct user, kind from 'events.jsonl'"

    def sort(self):
        return "select amount, id from 'events.jsonl' order by amount, id"

    def pagerank(self):
        run = self.database.execute
        run(
            "create or replace table links as select *, count(*) over (partition by src) n from 'links.csv'"
        )
        run("create or replace table ranks as select distinct src, 1.0::double as rank from links")
        for _ in range(10):
            run(
                "create or replace table ranks as select dst src, 0.15 + 0.85 * sum(rank / n) as rank "
                "from links join ranks using (src) group by dst"
            )
        return "from ranks"

    def flights_delay(self):
        flights = "read_csv('flights.csv', nullstr='NA')"
        return f"select carrier, count(*), avg(dep_delay) from {flights} where dep_delay > 15 group by 1"

    def flights_makers(self):
        return "select manufacturer, count(*) from 'flights.csv' join 'planes.csv' using (tailnum) group by 1"

    def three_records(self):
        return "select unnest([1, 2, 3]) + 1"

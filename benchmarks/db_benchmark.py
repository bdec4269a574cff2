"""db-benchmark's ten group-bys and five joins in the workbench and its peers, on the same files.

python benchmarks/db_benchmark.py [--format csv] [--only g1 j2] [--rows 2000000] [--spark]

The tables have the shapes of https://github.com/duckdblabs/db-benchmark, with 100 small groups and
no missing values. Unlike there, each time includes reading the files. Every engine gives its answer
as an Arrow table. Under about 200,000 rows, some of g9's groups have no correlation.
"""

import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import workbench as wb
from workbench import agg

SMALL = "small.id4 AS id4_right, v2"
MEDIUM = "medium.id1 AS id1_right, medium.id4 AS id4_right, medium.id5 AS id5_right, v2"
BY_TEXT = "medium.id1 AS id1_right, medium.id2 AS id2_right, medium.id4 AS id4_right, v2"
BIG = ", ".join(f"big.id{n} AS id{n}_right" for n in (1, 2, 4, 5, 6)) + ", v2"
ALL_IDS = "id1, id2, id3, id4, id5, id6"
SQL = {
    "g1": "SELECT id1, sum(v1) AS v1 FROM g GROUP BY id1",
    "g2": "SELECT id1, id2, sum(v1) AS v1 FROM g GROUP BY id1, id2",
    "g3": "SELECT id3, sum(v1) AS v1, avg(v3) AS v3 FROM g GROUP BY id3",
    "g4": "SELECT id4, avg(v1) AS v1, avg(v2) AS v2, avg(v3) AS v3 FROM g GROUP BY id4",
    "g5": "SELECT id6, sum(v1) AS v1, sum(v2) AS v2, sum(v3) AS v3 FROM g GROUP BY id6",
    "g6": "SELECT id4, id5, median(v3) AS middle, stddev(v3) AS spread FROM g GROUP BY id4, id5",
    "g7": "SELECT id3, max(v1) - min(v2) AS span FROM g GROUP BY id3",
    "g8": """SELECT id6, v3 FROM (
        SELECT id6, v3, row_number() OVER (PARTITION BY id6 ORDER BY v3 DESC) AS place FROM g
    ) AS ranked WHERE place <= 2""",
    "g9": "SELECT id2, id4, pow(corr(v1, v2), 2) AS r2 FROM g GROUP BY id2, id4",
    "g10": f"SELECT {ALL_IDS}, sum(v3) AS v3, count(*) AS n FROM g GROUP BY {ALL_IDS}",
    "j1": f"SELECT x.*, {SMALL} FROM x JOIN small ON x.id1 = small.id1",
    "j2": f"SELECT x.*, {MEDIUM} FROM x JOIN medium ON x.id2 = medium.id2",
    "j3": f"SELECT x.*, {MEDIUM} FROM x LEFT JOIN medium ON x.id2 = medium.id2",
    "j4": f"SELECT x.*, {BY_TEXT} FROM x JOIN medium ON x.id5 = medium.id5",
    "j5": f"SELECT x.*, {BIG} FROM x JOIN big ON x.id3 = big.id3",
}


def chains(read, lambdas):
    """Each job as an analyst would first write it, with expressions or with lambdas."""

    def f(name):
        return (lambda r: r[name]) if lambdas else name

    def by(*keys):
        return read("g").group_by(**{key: f(key) for key in keys})

    span = (lambda r: r["high"] - r["low"]) if lambdas else "high - low"
    square = (lambda r: r["r"] ** 2) if lambdas else "r ** 2"
    v1, v2, v3 = f("v1"), f("v2"), f("v3")
    return {
        "g1": lambda: by("id1").aggregate(v1=agg.sum(v1)),
        "g2": lambda: by("id1", "id2").aggregate(v1=agg.sum(v1)),
        "g3": lambda: by("id3").aggregate(v1=agg.sum(v1), v3=agg.mean(v3)),
        "g4": lambda: by("id4").aggregate(v1=agg.mean(v1), v2=agg.mean(v2), v3=agg.mean(v3)),
        "g5": lambda: by("id6").aggregate(v1=agg.sum(v1), v2=agg.sum(v2), v3=agg.sum(v3)),
        "g6": lambda: by("id4", "id5").aggregate(middle=agg.median(v3), spread=agg.std(v3)),
        "g7": lambda: (
            by("id3").aggregate(high=agg.max(v1), low=agg.min(v2)).select("id3", span=span)
        ),
        "g8": lambda: by("id6").sorted_by(v3, descending=True).limit(2).select("id6", "v3"),
        "g9": lambda: (
            by("id2", "id4").aggregate(r=agg.correlation(v1, v2)).select("id2", "id4", r2=square)
        ),
        "g10": lambda: by(*ALL_IDS.split(", ")).aggregate(v3=agg.sum(v3), n=agg.count()),
        "j1": lambda: read("x").join(read("small"), "id1"),
        "j2": lambda: read("x").join(read("medium"), "id2"),
        "j3": lambda: read("x").join(read("medium"), "id2", how="left"),
        "j4": lambda: read("x").join(read("medium"), "id5"),
        "j5": lambda: read("x").join(read("big"), "id3"),
    }


def tables(rows):
    random = np.random.default_rng(108)

    def up_to(count):
        return random.integers(1, count + 1, rows)

    def labels(numbers, digits=1):
        return pa.array([f"id{number:0{digits}}" for number in numbers.tolist()])

    def measures(count):
        return random.uniform(0, 100, count).round(6)

    many = rows // 100
    groups = {"id1": labels(up_to(100), 3), "id2": labels(up_to(100), 3)}
    groups |= {"id3": labels(up_to(many), 10), "id4": up_to(100), "id5": up_to(100)}
    groups |= {"id6": up_to(many), "v1": up_to(5), "v2": up_to(15), "v3": measures(rows)}
    yield "g", pa.table(groups)

    # A tenth of each side's keys have no partner on the other.
    sizes = max(10, rows // 10**6), rows // 1000, rows
    keys = [random.permutation(size + size // 10) + 1 for size in sizes]
    left = [own[:size] for own, size in zip(keys, sizes, strict=True)]
    right = [own[-size:] for own, size in zip(keys, sizes, strict=True)]
    for name, count, sides, measure in [
        ("x", rows, left, "v1"),
        ("small", sizes[0], right[:1], "v2"),
        ("medium", sizes[1], right[:2], "v2"),
        ("big", rows, right, "v2"),
    ]:
        ids = [random.permutation(np.resize(side, count)) for side in sides]
        columns = {f"id{n}": numbers for n, numbers in enumerate(ids, 1)}
        columns |= {f"id{n}": labels(numbers) for n, numbers in enumerate(ids, 4)}
        yield name, pa.table(columns | {measure: measures(count)})


def written(folder, rows):
    """The folder of the tables, which are made unless an earlier run left them."""
    folder = folder / f"db-benchmark-{rows}"
    if not (folder / "big.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        plain = pyarrow.csv.WriteOptions(quoting_style="none")
        for name, table in tables(rows):
            pyarrow.csv.write_csv(table, folder / f"{name}.csv", plain)
            pyarrow.parquet.write_table(table, folder / f"{name}.parquet", row_group_size=122_880)
    return folder


def workbench(files, format, lambdas):
    jobs = chains(lambda name: getattr(wb, f"read_{format}")(files[name]), lambdas)
    return lambda job: jobs[job]().to_arrow()


if __name__ == "__main__":
    parser = harness.parser(__doc__, list(SQL), harness.ENGINES)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()))
    options = parser.parse_args()
    folder = written(options.folder, options.rows)
    files = {file.stem: str(file) for file in folder.glob(f"*.{options.format}")}
    ours = partial(workbench, files, options.format)
    makers = harness.makers(ours, SQL, files, options.format)
    harness.report(options, makers)

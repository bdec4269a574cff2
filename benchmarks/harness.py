"""Times jobs on several engines in turn, checks that their answers agree, and prints a table.

An engine is a function from a job's name to its answer: a list of records, or an Arrow or Polars
table. It raises `Unsupported` for a job that it cannot express. DuckDB's answer is the standard.
"""

import argparse
import gc
import math
import os
import time
from contextlib import suppress
from decimal import Decimal
from statistics import geometric_mean, median

import psutil
import pyarrow as pa

ENGINES = ["Expressions", "Lambdas", "DuckDB", "Polars", "Spark SQL"]
RATIOS = [
    ("Expressions", "DuckDB"),
    ("Lambdas", "Expressions"),
    ("Spark SQL", "Expressions"),
]


class Unsupported(Exception):
    pass


def parser(description, jobs, engines):
    """The options that every benchmark takes. Spark SQL is slow to start, so it must be named."""
    usual = [name for name in engines if name != "Spark SQL"]
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=list(jobs), choices=jobs, metavar="JOB")
    parser.add_argument("--engines", nargs="+", default=usual, choices=engines)
    parser.add_argument("--spark", action="store_true", help="run Spark SQL too")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    return parser


def spark_session():
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(2 * os.cpu_count()),
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session


def makers(ours, sql, files, format="parquet"):
    """What starts each of `ENGINES`. `ours(lambdas)` starts the workbench; the others run `sql`."""

    def duckdb():
        import duckdb

        connection = duckdb.connect()
        for name, file in files.items():
            getattr(connection, f"read_{format}")(file).create_view(name)
        return lambda job: connection.sql(sql[job]).to_arrow_table()

    def polars():
        import polars as pl

        def run(job):
            scans = {name: getattr(pl, f"scan_{format}")(file) for name, file in files.items()}
            try:
                return pl.SQLContext(scans).execute(sql[job]).collect().to_arrow()
            except pl.exceptions.PolarsError as error:
                raise Unsupported(str(error).splitlines()[0]) from error

        return run

    def spark():
        session = spark_session()
        for name, file in files.items():
            table = session.read.load(file, format, header=True, inferSchema=True)
            table.createOrReplaceTempView(name)
        return lambda job: session.sql(sql[job]).toArrow()

    starts = (lambda: ours(False), lambda: ours(True), duckdb, polars, spark)
    return dict(zip(ENGINES, starts, strict=True))


def cpu_seconds():
    """Of this process and all that it has started."""
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def flat(record):
    if isinstance(record, dict | tuple | list):
        parts = record.values() if isinstance(record, dict) else record
        return tuple(value for part in parts for value in flat(part))
    return (record,)


def rows(answer, ordered):
    if hasattr(answer, "to_pylist"):
        answer = answer.to_pylist()
    found = list(map(flat, answer))
    return found if ordered else sorted(found, key=lambda row: [(v is None, v) for v in row])


def is_same(ours, theirs):
    """Decimals and integers must be equal. A quotient, which engines round, must be close."""
    if ours == theirs:
        return True
    numbers = isinstance(ours, int | float | Decimal) and isinstance(theirs, int | float | Decimal)
    rounded = isinstance(ours, float) or isinstance(theirs, float)
    return numbers and rounded and math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-15)


def are_equal_tables(found, expected):
    """A quick proof for large answers in any order."""
    if not all(isinstance(one, pa.Table) for one in (found, expected)):
        return False
    keys = [(name, "ascending") for name in expected.column_names]
    with suppress(pa.ArrowException):
        found = found.rename_columns(expected.column_names).cast(expected.schema)
        return found.sort_by(keys).equals(expected.sort_by(keys))
    return False


def difference(found, expected, ordered):
    """The first way in which two answers differ, in words."""
    found, expected = (
        one.to_arrow() if hasattr(one, "to_arrow") else one for one in (found, expected)
    )
    if not ordered and are_equal_tables(found, expected):
        return None
    found, expected = rows(found, ordered), rows(expected, ordered)
    if len(found) != len(expected):
        return f"{len(found):,} records against {len(expected):,}"
    for ours, theirs in zip(found, expected, strict=True):
        if ours != theirs and (len(ours) != len(theirs) or not all(map(is_same, ours, theirs))):
            return f"{ours} against {theirs}"
    return None


def measure(job, engines, standard, ordered, options):
    """Each engine's median time, and notes. A first round warms up and checks the answers."""
    clock = cpu_seconds if options.cpu else time.perf_counter
    expected, times, notes = standard(job), {}, []
    for name, engine in engines.items():
        try:
            differs = difference(engine(job), expected, ordered)
        except Unsupported as error:
            notes.append(f"{name} cannot run {job}: {error}")
            continue
        if differs and name in ("Expressions", "Lambdas"):
            raise SystemExit(f"{name} disagree with DuckDB on {job}: {differs}")
        if differs:
            notes.append(f"{name} differs from DuckDB on {job}: {differs}")
        times[name] = []
    del expected
    for _ in range(options.repeats):
        for name, seconds in times.items():
            gc.collect()
            start = clock()
            answer = engines[name](job)
            seconds.append(clock() - start)
            del answer
    return {name: median(seconds) for name, seconds in times.items()}, notes


def report(options, makers, ordered=False):
    """Run what `options` ask for. `makers` has a function that starts each engine, by name."""
    names = dict.fromkeys([*options.engines, *["Spark SQL"] * options.spark])
    engines = {name: makers[name]() for name in names}
    standard = engines.get("DuckDB") or makers["DuckDB"]()
    ratios = {f"{a} / {b}": (a, b) for a, b in RATIOS if a in engines and b in engines}
    columns = {name: [] for name in [*engines, *ratios]}
    print("| Job |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    notes = []
    for job in options.only:
        figures, more = measure(job, engines, standard, ordered, options)
        notes += more
        for name, (a, b) in ratios.items():
            if a in figures and b in figures:
                figures[name] = figures[a] / figures[b]
        for name, figure in figures.items():
            columns[name].append(figure)
        cells = (f"{figures[name]:.3g}" if name in figures else "" for name in columns)
        print(f"| {job} |", " | ".join(cells), "|", flush=True)
    means = (
        f"**{geometric_mean(column):.3g}**" if len(column) == len(options.only) else ""
        for column in columns.values()
    )
    print("| Geometric mean |", " | ".join(means), "|")
    print("", *notes, sep="\n")

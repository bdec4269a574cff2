"""The 22 TPC-H queries in the workbench and its peers, on the same Parquet files.

tpchgen-cli parquet -s 1 --output-dir=tpch1
python benchmarks/tpch.py tpch1 [--only q1 q6] [--engines Expressions DuckDB] [--spark]

The queries follow the specification's logic and its validation parameters, at every scale. These
are not audited TPC-H results.
"""

import re
from functools import partial
from pathlib import Path

import harness
from tpch_chains import TABLES, Chains

import workbench as wb

_PARTS = re.split(r"^-- (q\d+)\n", Path(__file__).with_suffix(".sql").read_text(), flags=re.M)
SQL = dict(zip(_PARTS[1::2], (text.strip(";\n") for text in _PARTS[2::2]), strict=True))


def workbench(files, lambdas):
    return lambda query: getattr(Chains(files, lambdas), query)().collect()


def duckdb(files):
    import duckdb

    connection = duckdb.connect()
    for name, file in files.items():
        connection.read_parquet(file).create_view(name)
    return lambda query: connection.execute(SQL[query]).fetchall()


def polars(files):
    import polars as pl

    def run(query):
        tables = {name: pl.scan_parquet(file) for name, file in files.items()}
        try:
            return pl.SQLContext(tables).execute(SQL[query]).collect().rows()
        except pl.exceptions.PolarsError as error:
            raise harness.Unsupported(str(error).splitlines()[0]) from error

    return run


def spark(files):
    session = harness.spark_session()
    for name, file in files.items():
        session.read.parquet(file).createOrReplaceTempView(name)
    return lambda query: session.sql(SQL[query]).collect()


ENGINES = {
    "Expressions": partial(workbench, lambdas=False),
    "Lambdas": partial(workbench, lambdas=True),
    "DuckDB": duckdb,
    "Polars": polars,
    "Spark SQL": spark,
}

if __name__ == "__main__":
    parser = harness.parser(__doc__, list(SQL), list(ENGINES))
    parser.add_argument("folder", type=Path, help="where tpchgen-cli wrote the tables")
    parser.add_argument("--memory-limit", help="the workbench's, such as 2GB")
    options = parser.parse_args()
    if options.memory_limit:
        wb.configure(memory_limit=options.memory_limit)
    files = {name: str(options.folder / f"{name}.parquet") for name in TABLES}
    makers = {name: partial(start, files) for name, start in ENGINES.items()}
    harness.report(options, makers, ordered=True)

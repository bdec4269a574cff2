"""Windows, pivots and as-of joins in the workbench and DuckDB, on the same Parquet files.

python benchmarks/windows.py [--rows N] [--only rank pivot] [--cpu]

The records are seeded trades. Each window and join ends in a sum of its new field by `id % 1000`,
so that every value is checked and neither engine's time is that of handing over records.
"""

import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import workbench as wb
from workbench import agg

_BY_USER = "partition by user order by time"
_YEAR = 365 * 86_400 * 10**6


def write_tables(folder, rows):
    """Trades, and a fifth as many prices. No two times are equal, so that no order has ties."""
    draw = np.random.default_rng(0)
    symbols = np.array([f"S{number:03}" for number in range(500)])
    for name, count in (("trades", rows), ("prices", rows // 5)):
        times = draw.permutation(count) * (_YEAR // count)
        columns = {
            "id": np.arange(count),
            "time": times.astype("datetime64[us]"),
            "user": draw.integers(0, max(1, rows // 100), count),
            "symbol": symbols[draw.integers(0, len(symbols), count)],
            "shares": draw.integers(1, 50, count),
            "price": draw.uniform(1, 100, count).round(2),
        }
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", row_group_size=122_880)


def summed(pipe):
    return pipe.group_by(slot="id % 1000").aggregate(total=agg.sum("w"))


def summed_sql(value, tables="trades"):
    inner = f"select trades.id, {value} as w from {tables}"
    return f"select id % 1000, coalesce(sum(w), 0) from ({inner}) group by all"


def by_user(window):
    return lambda trades, _: summed(trades.group_by("user").sorted_by("time").assign(w=window))


JOBS = {
    "row_number": (by_user(agg.row_number()), summed_sql(f"row_number() over ({_BY_USER})")),
    "rank": (
        lambda trades, _: summed(trades.group_by("symbol").sorted_by("price").assign(w=agg.rank())),
        summed_sql("rank() over (partition by symbol order by price)"),
    ),
    "lag": (by_user(agg.lag("price")), summed_sql(f"lag(price) over ({_BY_USER})")),
    "running_total": (
        lambda trades, _: summed(trades.sort_by("time").assign(w=agg.cumulative(agg.sum("price")))),
        summed_sql("sum(price) over (order by time rows unbounded preceding)"),
    ),
    "moving_max": (
        by_user(agg.rolling(agg.max("price"), size=20)),
        summed_sql(f"max(price) over ({_BY_USER} rows 19 preceding)"),
    ),
    "moving_mean_7d": (
        by_user(agg.rolling(agg.mean("price"), size="7d")),
        summed_sql(
            f"avg(price) over ({_BY_USER} "
            "range (interval 7 day - interval 1 microsecond) preceding)"
        ),
    ),
    "pivot": (
        lambda trades, _: trades.group_by("symbol").pivot("time.isoweekday()", agg.sum("shares")),
        "pivot (select symbol, isodow(time) as day, shares from trades) on day using sum(shares)",
    ),
    "join_asof": (
        lambda trades, prices: summed(
            trades.join_asof(prices.select("symbol", "time", w="price"), "time", by="symbol")
        ),
        summed_sql("prices.price", "trades asof left join prices using (symbol, time)"),
    ),
}


def workbench(files):
    return lambda job: JOBS[job][0](*map(wb.read_parquet, files.values())).collect()


def duckdb(files):
    import duckdb

    connection = duckdb.connect()
    for name, file in files.items():
        connection.read_parquet(file).create_view(name)
    return lambda job: connection.execute(JOBS[job][1]).fetchall()


ENGINES = {"Expressions": workbench, "DuckDB": duckdb}

if __name__ == "__main__":
    parser = harness.parser(__doc__, list(JOBS), list(ENGINES))
    parser.add_argument("--rows", type=int, default=2_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), options.rows)
        files = {name: f"{folder}/{name}.parquet" for name in ("trades", "prices")}
        harness.report(options, {name: partial(start, files) for name, start in ENGINES.items()})

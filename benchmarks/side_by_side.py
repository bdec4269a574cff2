"""Times every job in the workbench and its peers, checks that they agree, and prints the ratios.

python benchmarks/side_by_side.py [--events N] [--seed N] [--repeats N] [--only TEXT ...]
"""

import argparse
import gc
import importlib.util
import math
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import inputs
import ours
import peers

JOBS = {
    "Word count, counting idiom": ("word_count",),
    "Word count, pairs and reduce": ("word_pairs",),
    "JSON filter, count and sum, 50 keys": ("json_totals", "country"),
    "JSON filter, count and sum, many keys": ("json_totals", "user"),
    "JSON filter, count and sum, distinct keys": ("json_totals", "id"),
    "CSV count and sum, 50 keys": ("csv_totals", "country"),
    "CSV count and sum, many keys": ("csv_totals", "user"),
    "Median, 50 keys": ("median", "country"),
    "Median, many keys": ("median", "user"),
    "Join with a tenth as many rows, count": ("join_count", "users.jsonl", "user", "segment"),
    "Skewed join with as many rows, count": ("join_count", "items.jsonl", "item", "shelf"),
    "Distinct pairs": ("distinct_pairs",),
    "Sort": ("sort",),
    "PageRank, 10 rounds": ("pagerank",),
    "Flights: mean delay by carrier": ("flights_delay",),
    "Flights: join planes, count by maker": ("flights_makers",),
    "Three records": ("three_records",),
}
ENGINES = {
    "Expressions": ours.Expressions,
    "Functions": ours.Functions,
    "dask.bag": peers.DaskBag,
    "PySpark": peers.PySpark,
    "Python": peers.PlainPython,
    "DuckDB": peers.DuckDB,
}


def flat(record):
    if isinstance(record, dict | tuple | list):
        parts = record.values() if isinstance(record, dict) else record
        return tuple(value for part in parts for value in flat(part))
    return (record,)


def check(job, name, records, expected):
    rows = list(map(flat, records))
    rows = rows if job == "Sort" else sorted(rows)
    agree = expected is None or rows == expected
    if not agree and len(rows) == len(expected):
        pairs = (
            pair for a, b in zip(rows, expected, strict=True) for pair in zip(a, b, strict=True)
        )
        agree = all(a == b or (isinstance(a, float) and math.isclose(a, b)) for a, b in pairs)
    if not agree:
        raise SystemExit(f"{name} disagrees on {job}: {rows[:3]} against {expected[:3]}")
    return rows


def measure(job, call, engines, repeats):
    """Each engine's median time. The first round warms the workers and checks the answers."""
    method, *arguments = call
    times, expected = {name: [] for name in engines}, None
    for name, engine in engines.items():
        expected = check(job, name, engine.finish(getattr(engine, method)(*arguments)), expected)
    del expected
    for _ in range(repeats):
        for name, engine in engines.items():
            for file in engine.inputs.folder.iterdir():
                file.touch()  # so that nothing learnt about a file is used again
            gc.collect()
            start = time.perf_counter()
            records = engine.finish(getattr(engine, method)(*arguments))
            times[name].append(time.perf_counter() - start)
            del records
    return {name: median(seconds) for name, seconds in times.items()}


def ratios(seconds):
    best = min(
        (seconds[peer] for peer in ("dask.bag", "PySpark") if peer in seconds), default=math.nan
    )
    found = {
        "Best peer / expressions": best / seconds["Expressions"],
        "Best peer / functions": best / seconds["Functions"],
    }
    if "DuckDB" in seconds:
        found["Expressions / DuckDB"] = seconds["Expressions"] / seconds["DuckDB"]
    return found


def main(jobs, makers, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="jobs whose names contain these")
    parser.add_argument("--without", nargs="+", default=[], choices=list(makers)[2:])
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "mapreduce-bench"
    )
    options = parser.parse_args()
    if not importlib.util.find_spec("pyspark"):
        print("PySpark is left out: it needs Java and the `bench` extra.\n")
        options.without.append("PySpark")
    files = inputs.generate(options.folder, options.events, options.seed)
    engines = {name: make(files) for name, make in makers.items() if name not in options.without}
    names = [*engines, *ratios(dict.fromkeys(engines, 1))]
    print("| Job |", " | ".join(names), "|\n|---|" + "---:|" * len(names))
    table = []
    for job, call in jobs.items():
        if any(text.lower() in job.lower() for text in options.only):
            seconds = measure(job, call, engines, options.repeats)
            cells = [f"{s:.3f}" if s < 0.1 else f"{s:.2f}" for s in seconds.values()]
            cells += [f"{ratio:.1f}" for ratio in ratios(seconds).values()]
            print(f"| {job} |", " | ".join(cells), "|", flush=True)
            if job != "Three records":  # it measures latency, and has a target of its own
                table.append(ratios(seconds).values())
    means = (f"**{geometric_mean(column):.1f}**" for column in zip(*table, strict=True))
    title = "Geometric mean" + ", without three records" * ("Three records" in jobs)
    print(f"| {title} |" + " |" * len(engines), " | ".join(means), "|")


if __name__ == "__main__":
    main(JOBS, ENGINES, __doc__)

"""Times each aggregator, reader, writer and insight at two sizes, and what measuring costs.

python benchmarks/features.py [--events N] [--only TEXT ...]
"""

import argparse
import gc
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import inputs
import ours
from side_by_side import JOBS

import workbench as wb
from workbench import agg

GROWTH = 4
ON_AMOUNT = [
    "sum",
    "mean",
    "var",
    "std",
    "min",
    "max",
    "first",
    "last",
    "any",
    "all",
    "median",
    "to_list",
]
ON_ITEM = [
    "frequencies",
    "to_set",
    "count_distinct",
    "concat",
    "approx_distinct",
    "heavy_hitters",
    "count_min",
    "bloom",
]
AGGREGATORS = {
    "count": agg.count(),
    **{name: getattr(agg, name)("amount") for name in ON_AMOUNT},
    **{name: getattr(agg, name)("item") for name in ON_ITEM},
    **{name: getattr(agg, name)("id", by="amount") for name in ("min_by", "max_by", "top_k")},
    **{name: getattr(agg, name)("amount", q=0.9) for name in ("quantile", "approx_quantile")},
    "histogram": agg.histogram("amount", bins=range(0, 500, 50)),
    "correlation": agg.correlation("id", "amount"),
    "monoid": agg.monoid(float, lambda a, b: max(a, b), of="amount"),
    "Aggregator": agg.Aggregator("amount", zero=int, add="a + (b > 60)", merge="a + b"),
}
ENDINGS = {"text": "txt", "csv": "csv", "json": "jsonl", "parquet": "parquet", "excel": "xlsx"}
SLOW_FORMATS = {"excel": 10}  # with a tenth of the rows


def seconds(action, repeats):
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return median(times)


def features(files, count, scratch):
    events = wb.read(files["events.csv"])
    for name, aggregator in AGGREGATORS.items():
        yield f"agg.{name}", events.group_by("country").aggregate(aggregator).collect
    for kind, ending in ENDINGS.items():
        path = scratch / f"{count}.{ending}"
        records = events.limit(count // SLOW_FORMATS[kind]) if kind in SLOW_FORMATS else events
        records = records.map("(user, amount)") if kind == "text" else records
        yield f"write_{kind}", partial(getattr(records, f"write_{kind}"), path, overwrite=True)
        # A function of the whole record makes the reader produce every field.
        yield f"read_{kind}", lambda path=path: wb.read(path).filter(len).count()
    yield "collect", events.collect
    yield "to_pandas", events.to_pandas
    yield "compare", events.group_by("user").aggregate(agg.sum("amount")).compare
    skewed = events.group_by("item", value="amount", partitions=16, combine=False).reduce("a + b")
    yield "run and advise", lambda: list(skewed.run().advise())


def growth(small, large, events, wanted):
    print(f"| Feature | {events // GROWTH:,} events | {events:,} events | Growth |")
    print("|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        both = (
            features(small, events // GROWTH, Path(scratch)),
            features(large, events, Path(scratch)),
        )
        for (name, on_small), (_, on_large) in zip(*both, strict=True):
            if wanted(name):
                on_small()
                short, long = seconds(on_small, 1), seconds(on_large, 1)
                print(f"| `{name}` | {short:.2f} | {long:.2f} | {long / short:.1f} |", flush=True)


def cost_of_measuring(files, repeats):
    print("\n| Job | collect() | run().collect() | Cost |\n|---|---:|---:|---:|")
    totals = [0, 0]
    for job, (method, *arguments) in JOBS.items():
        pipe = getattr(ours.Expressions(files), method)(*arguments)
        actions = pipe.collect, lambda pipe=pipe: pipe.run().collect()
        rounds = [[seconds(action, 1) for action in actions] for _ in range(repeats)]
        plain, measured = map(median, zip(*rounds, strict=True))
        totals = [totals[0] + plain, totals[1] + measured]
        print(f"| {job} | {plain:.3f} | {measured:.3f} | {measured / plain - 1:.0%} |", flush=True)
    print(f"| All | {totals[0]:.2f} | {totals[1]:.2f} | {totals[1] / totals[0] - 1:.0%} |")


def first_records(files, scratch):
    print("\n| take(5) from 1 GB, with building the source | Milliseconds |\n|---|---:|")
    for name in ("events.jsonl", "events.csv", "words.txt"):
        data, path = Path(files[name]).read_bytes(), scratch / name
        header, _, rest = data.partition(b"\n")
        with path.open("wb") as file:
            file.writelines([header + b"\n", *[rest] * -(-(10**9) // len(rest))])
        taken = seconds(lambda path=path: (path.touch(), wb.read(path).take(5)), 5)
        print(f"| {name} | {1000 * taken:.0f} |", flush=True)
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", default=[""], help="features, 'take' or 'measuring'")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "mapreduce-bench"
    )
    options = parser.parse_args()
    small, large = (inputs.generate(options.folder, options.events // n, 0) for n in (GROWTH, 1))

    def wanted(name):
        return any(text in name for text in options.only)

    growth(small, large, options.events, wanted)
    if wanted("take"):
        with tempfile.TemporaryDirectory() as scratch:
            first_records(large, Path(scratch))
    if wanted("measuring"):
        cost_of_measuring(large, 5)


if __name__ == "__main__":
    main()

"""Times the builder on the flights and on a large file: an edit to its preview, and each tab.

    python benchmarks/builder.py [--gigabytes 1] [--repeats 7]

A time runs from the widget's change to the moment that the kernel has sent the last of the new
content, pictures included. The browser's own drawing is not in it.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import workbench as wb
from workbench import agg

EDIT_TARGET = 150
TAB_TARGET = 400


def write_events(path: Path, size: float) -> None:
    """About `size` bytes of JSON Lines: one block of robot events, over and over."""
    block = wb.datasets.fleet(100_000).write_json(path.with_name("block.jsonl")).read_bytes()
    with path.open("wb") as file:
        for _ in range(max(1, round(size / len(block)))):
            file.write(block)


def walk(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from walk(child)


def milliseconds(builder, act) -> float:
    start = time.perf_counter()
    act()
    builder.session.wait()
    taken = 1000 * (time.perf_counter() - start)
    assert builder.session.problem is None and builder.session.message is None
    return taken


def measure(source, number: str, key: str, repeats: int) -> dict[str, tuple[list[float], int]]:
    pipe = (
        source.drop_missing(number)
        .filter(f"{number} > 0")
        .group_by(key)
        .aggregate(records=agg.count(), mean=agg.mean(number))
        .sort_by("mean", descending=True)
    )
    builder = wb.Workbench(pipe)
    session = builder.session
    session.wait()
    times: dict[str, tuple[list[float], int]] = {}

    def record(name: str, target: int, act) -> None:
        times.setdefault(name, ([], target))[0].append(milliseconds(builder, act))

    def type_in(label: str, text: str) -> None:
        box = next(w for w in walk(builder) if getattr(w, "description", None) == label)
        box.value = text

    for repeat in range(repeats):
        record("select a step", EDIT_TARGET, partial(session.action(session.show_step), 2))
        edit = partial(type_in, "Condition", f"{number} > {repeat + 1}")
        record("edit the filter; 4 steps recomputed", EDIT_TARGET, edit)
        session.action(session.show_step)(5)
        edit = partial(type_in, "Key", ("records", "mean")[repeat % 2])
        record("edit the last step", EDIT_TARGET, edit)
        edit = partial(type_in, "Partitions", str(32 + repeat))
        record("edit the source; every step recomputed", EDIT_TARGET, edit)
        type_in("Partitions", "")
        milliseconds(builder, session.action(session.run))  # so that no tab has been drawn before
        for tab in ("Shuffle", "Skew", "Trace", "Code", "Result"):
            record(f"{tab} tab", TAB_TARGET, partial(session.action(setattr), session, "tab", tab))
        views = next(w for w in walk(builder) if "Histogram" in getattr(w, "html", ""))
        record("Result as a bar chart", TAB_TARGET, partial(views.press, "view", "Bar"))
        views.press("view", "Table")
    builder.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events.jsonl")
        write_events(events, arguments.gigabytes * 1e9)
        flights = measure(wb.datasets.flights(), "dep_delay", "carrier", arguments.repeats)
        large = measure(wb.read_json(events), "battery", "robot", arguments.repeats)
    print(f"| Median (slowest), ms | Flights | {arguments.gigabytes:g} GB of JSON | Target |")
    print("|---|---|---|---|")
    for name, (_, target) in flights.items():
        cells = (
            f"{statistics.median(t[name][0]):.0f} ({max(t[name][0]):.0f})" for t in (flights, large)
        )
        print(f"| {name} | {' | '.join(cells)} | {target} |")


if __name__ == "__main__":
    main()

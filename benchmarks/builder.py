"""Times the builder on the flights and on a large file: an edit to its preview, and each tab.

    python benchmarks/builder.py [--gigabytes 1] [--repeats 7] [--browser]

A time runs from the widget's change to the moment that the kernel has sent the last of the new
content, pictures included. The browser's own drawing is not in it.

With --browser it drives JupyterLab in chromium. A time then runs from the page's input or click
event to the end of the first frame that shows the new content.
"""

import argparse
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import workbench as wb
from workbench import agg

EDIT_TARGET = 150
TAB_TARGET = 400

CHAIN = (
    "{source}.drop_missing('{number}').filter('{number} > 0').group_by('{key}')"
    ".aggregate(records=agg.count(), mean=agg.mean('{number}')).sort_by('mean', descending=True)"
)

# Resolves once an element that `selector` names is on show with content that none had before.
STOPWATCH = """(root, selector) => {
    const shown = () => [...root.querySelectorAll(selector)]
        .filter(el => el.checkVisibility() && (el.complete ?? true));
    const before = new Set(shown().map(el => el.outerHTML));
    window.stopwatch = new Promise((resolve, reject) => {
        setTimeout(() => reject(new Error(`${selector} did not change`)), 20000);
        const once = new AbortController();
        const start = ({ timeStamp }) => {
            once.abort();
            const look = () => {
                const done = shown().some(el => !before.has(el.outerHTML))
                    && !root.querySelector(".wb-waiting, .wb-late");
                if (done) setTimeout(() => resolve(performance.now() - timeStamp));
                else requestAnimationFrame(look);
            };
            requestAnimationFrame(look);
        };
        for (const kind of ["input", "click"])
            document.addEventListener(kind, start, { capture: true, signal: once.signal });
    });
}"""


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


def measure(repeats: int, number: str, **chain: str) -> dict[str, tuple[list[float], int]]:
    builder = wb.Workbench(eval(CHAIN.format(number=number, **chain), {"wb": wb, "agg": agg}))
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


def measure_in_browser(repeats: int, number: str, **chain: str):
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "builder" / "browser"))
    import lab_driver

    times: dict[str, tuple[list[float], int]] = {}
    with tempfile.TemporaryDirectory() as home, lab_driver.lab(Path(home)) as lab:
        lab.start_again("timed")
        builder = lab.builder(CHAIN.format(number=number, **chain))

        def settle() -> None:
            lab.cell("builder.session.wait()")
            lab.page.wait_for_timeout(200)

        def record(name: str, target: int, selector: str, act) -> None:
            settle()
            builder.root.evaluate(STOPWATCH, selector)
            act()
            times.setdefault(name, ([], target))[0].append(lab.page.evaluate("stopwatch"))

        def edit(name: str, label: str, text: str) -> None:
            record(name, EDIT_TARGET, ".wb-pair", partial(builder.box(label).fill, text))

        tabs = {
            "Shuffle": "img",
            "Skew": ".wb-loads",
            "Trace": ".wb-phase",
            "Code": ".wb-listing",
            "Result": "[aria-label=Result]",
        }
        for repeat in range(repeats):
            record("select a step", EDIT_TARGET, ".wb-pair", builder.steps.nth(2).click)
            edit("edit the filter", "Condition", f"{number} > {(50, 30)[repeat % 2]}")
            builder.select("Sort")
            edit("edit the last step", "Key", ("records", "mean")[repeat % 2])
            builder.run()
            for tab, shows in tabs.items():
                turn = builder.root.get_by_role("tab", name=tab).click
                record(f"{tab} tab", TAB_TARGET, f".wb-page {shows}", turn)
            record("Result as a bar chart", TAB_TARGET, ".wb-page img", builder.button("Bar").click)
            builder.press("Table")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--browser", action="store_true", help="time it in JupyterLab")
    arguments = parser.parse_args()
    timed = partial(measure_in_browser if arguments.browser else measure, arguments.repeats)
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events.jsonl")
        write_events(events, arguments.gigabytes * 1e9)
        flights = timed("dep_delay", source="wb.datasets.flights()", key="carrier")
        large = timed("battery", source=f"wb.read_json({str(events)!r})", key="robot")
    print(f"| Median (slowest), ms | Flights | {arguments.gigabytes:g} GB of JSON | Target |")
    print("|---|---|---|---|")
    for name, (_, target) in flights.items():
        cells = (
            f"{statistics.median(t[name][0]):.0f} ({max(t[name][0]):.0f})" for t in (flights, large)
        )
        print(f"| {name} | {' | '.join(cells)} | {target} |")


if __name__ == "__main__":
    main()

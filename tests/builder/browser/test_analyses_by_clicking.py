"""Two whole analyses, by clicks and typing alone, checked against Counter and pandas."""

import re
from collections import Counter

import pandas as pd
import pytest
from playwright.sync_api import expect

import workbench as wb
from workbench.core.bundled import bundled


def reducer_loads(builder, reducers):
    bars = builder.root.get_by_role("button", name=re.compile(r"^Reducer \d+:"))
    expect(bars).to_have_count(reducers)
    labels = [bar.get_attribute("aria-label") for bar in bars.all()]
    return bars, [int(label.split()[2].replace(",", "")) for label in labels]


def expect_picture(builder):
    picture = builder.page.locator("img:visible").first
    expect(picture).to_be_visible()
    assert picture.evaluate("async image => (await image.decode(), image.naturalWidth)") > 300


def test_word_count_of_moby_dick(lab):
    counts = Counter(wb.words((bundled("data") / "moby_dick.txt").read_text(encoding="utf-8")))
    builder = lab.builder()
    builder.tile("Moby Dick")
    builder.add("Flat map")
    builder.box("Expression").press_sequentially("words(_)")
    expect(builder.table("After")).to_contain_text("ishmael")
    builder.add("Group by")
    builder.press("More options")
    builder.box("Combine").uncheck()
    builder.add("Sort")
    builder.root.get_by_role("group", name="Fields").get_by_role("button", name="count").click()
    expect(builder.box("Key")).to_have_value("count")
    builder.box("Descending").check()
    builder.box("Partitions").fill("6")
    builder.box("Reducers").fill("5")
    expect(builder.root.get_by_text("Shuffle to 5 reducers")).to_have_count(2)
    builder.run()

    expect(builder.page).to_contain_text(f"{len(counts):,} records")
    assert builder.rows("Result")[:10] == [[w, str(n)] for w, n in counts.most_common(10)]

    builder.tab("Shuffle")
    sent = f"6 mappers sent {counts.total():,} records with {len(counts):,} keys to 5 reducers"
    expect(builder.page).to_contain_text(sent)
    expect_picture(builder)

    builder.tab("Skew")
    bars, loads = reducer_loads(builder, 5)
    expected = Counter()
    for word, reducer in zip(counts, wb.partitioners.Hash().route(list(counts), 5), strict=True):
        expected[reducer] += counts[word]
    assert loads == [expected[reducer] for reducer in range(5)]
    bars.nth(wb.partitioners.Hash()("the", 5)).click()
    largest = builder.page.locator(".wb-keys tr").nth(1).locator("td")
    expect(largest).to_contain_text(["the", f"{counts['the']:,}"])

    builder.tab("Compare")
    expect(builder.page.locator(".wb-badge:visible")).to_have_text("identical")
    expect(builder.page).to_contain_text(f"agree on {len(counts):,} records")


def test_mean_departure_delay_by_carrier(lab):
    flights = pd.read_csv(bundled("data") / "flights.csv.gz", usecols=["carrier", "dep_delay"])
    builder = lab.builder()
    builder.tile("Flights")
    builder.add("Group by")
    builder.press("carrier")
    expect(builder.box("Key")).to_have_value("carrier")
    builder.press("Aggregate")
    builder.box("Aggregator").select_option("mean")
    builder.box("Of").press_sequentially("dep_delay")
    builder.box("Aggregator 2").select_option("count")
    expect(builder.table("After").locator("th .wb-name")).to_have_text(
        ["carrier", "mean_dep_delay", "count"]
    )
    builder.run()

    expect(builder.counts.first).to_have_text("336,776")
    rows = builder.rows("Result")
    means = flights.groupby("carrier").dep_delay.mean().to_dict()
    assert {carrier: float(mean) for carrier, mean, _ in rows} == pytest.approx(means, rel=1e-5)
    assert {carrier: int(n) for carrier, _, n in rows} == flights.carrier.value_counts().to_dict()

    builder.tab("Skew")
    _, loads = reducer_loads(builder, 4)
    assert 16 <= sum(loads) <= 16 * 4
    expect(builder.page).to_contain_text("'UA'")
    builder.press("Keys by rank")
    expect_picture(builder)

    builder.tab("Compare")
    expect(builder.page.locator(".wb-badge:visible")).to_have_text(re.compile("identical|rounding"))
    expect_picture(builder)

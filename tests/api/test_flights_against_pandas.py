"""Group-bys, quantiles and joins over the flights tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import agg

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(scope="module")
def flights():
    return pd.read_csv(DATA / "flights.csv.gz")


def assert_same(pipe, expected, by):
    def tidy(frame):
        return frame.sort_values(by).reset_index(drop=True)

    got = pd.DataFrame(pipe.collect())
    pd.testing.assert_frame_equal(tidy(got), tidy(expected), check_dtype=False, rtol=1e-9)


@pytest.mark.parametrize("keys", [["carrier"], ["tailnum"], ["origin", "month"]], ids="-".join)
def test_aggregates(flights, keys):
    names = ["count", "sum", "mean", "var", "std", "min", "max", "first", "last"]
    ours = {f"{name}_delay": getattr(agg, name)("arr_delay") for name in names}
    theirs = {f"{name}_delay": ("arr_delay", name) for name in names}
    pipe = (
        wb.datasets.flights()
        .group_by(*keys)
        .aggregate(**ours, n=agg.count(), dests=agg.count_distinct("dest"))
    )
    groups = flights.groupby(keys, dropna=False, as_index=False)
    assert_same(pipe, groups.agg(**theirs, n=("dest", "size"), dests=("dest", "nunique")), keys)


def test_quantiles(flights):
    pipe = (
        wb.datasets.flights()
        .group_by("dest")
        .aggregate(median=agg.median("arr_delay"), p90=agg.quantile("arr_delay", q=0.9))
    )
    delays = flights.groupby("dest").arr_delay
    expected = pd.DataFrame({"median": delays.median(), "p90": delays.quantile(0.9)})
    assert_same(pipe, expected.reset_index(), "dest")


def test_whole_table(flights):
    edges = [0, 500, 1000, 2000, 5000]
    summary = wb.datasets.flights().aggregate(
        r=agg.correlation("dep_delay", "arr_delay"),
        distances=agg.histogram("distance", bins=edges),
        worst=agg.max_by("dest", by="dep_delay"),
        origins=agg.frequencies("origin"),
        planes=agg.approx_distinct("tailnum"),
    )
    assert summary.item() == {
        "r": pytest.approx(flights.dep_delay.corr(flights.arr_delay), rel=1e-9),
        "distances": np.histogram(flights.distance, edges)[0].tolist(),
        "worst": flights.dest[flights.dep_delay.idxmax()],
        "origins": flights.origin.value_counts().to_dict(),
        "planes": pytest.approx(flights.tailnum.nunique(), rel=0.02),
    }


def test_top_three_destinations_per_carrier(flights):
    counts = wb.datasets.flights().group_by("carrier", "dest").aggregate(flights=agg.count())
    top = dict(counts.group_by("carrier").aggregate(agg.top_k("dest", k=3, by="flights")).collect())
    assert len(top) == 16
    for carrier, dests in flights.groupby("carrier").dest:
        sizes = dests.value_counts()
        assert sizes[top[carrier]].tolist() == sizes.head(3).tolist()


def test_share_of_total(flights):
    shares = (
        wb.datasets.flights()
        .group_by("carrier")
        .aggregate(flights=agg.count())
        .assign(total=agg.sum("flights"))
        .map("carrier, flights / total")
    )
    assert dict(shares.collect()) == flights.carrier.value_counts(normalize=True).to_dict()


@pytest.mark.parametrize("how", ["inner", "left", "right", "outer"])
def test_join_with_airports(flights, how):
    joined = wb.datasets.flights().join(wb.datasets.airports(), "dest", right_on="faa", how=how)
    pipe = joined.group_by("dest", "name").aggregate(n=agg.count(), miles=agg.sum("distance"))
    airports = pd.read_csv(DATA / "airports.csv")
    merged = flights[["dest", "distance"]].merge(airports, how, left_on="dest", right_on="faa")
    groups = merged.groupby(["dest", "name"], dropna=False, as_index=False)
    expected = groups.agg(n=("distance", "size"), miles=("distance", "sum"))
    assert_same(pipe, expected, ["dest", "name"])


@pytest.mark.parametrize("strategy", ["shuffle", "broadcast", "skew"])
def test_join_with_planes(flights, strategy):
    joined = wb.datasets.flights().join(wb.datasets.planes(), "tailnum", strategy=strategy)
    pipe = joined.group_by("carrier").aggregate(n=agg.count(), built=agg.mean("year_right"))
    planes = pd.read_csv(DATA / "planes.csv")
    groups = flights[["carrier", "tailnum"]].merge(planes).groupby("carrier", as_index=False)
    assert_same(pipe, groups.agg(n=("year", "size"), built=("year", "mean")), "carrier")

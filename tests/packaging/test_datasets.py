from collections import Counter

import pandas as pd
import pytest

import workbench as wb
from workbench.core.bundled import bundled


@pytest.mark.parametrize("name", ["flights", "airlines", "airports", "planes", "routes"])
def test_a_table_is_what_pandas_reads(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file,) = bundled("data").glob(f"{name}.csv*")
    expected = pd.read_csv(file, parse_dates=["time_hour"] if name == "flights" else None)
    frame = getattr(wb.datasets, name)(partitions=3).to_pandas()
    pd.testing.assert_frame_equal(frame.astype(expected.dtypes), expected)


def test_moby_dick():
    chunks = wb.datasets.moby_dick(partitions=5).chunks()
    assert (len(chunks), sum(map(len, chunks))) == (5, 21_424)


@pytest.mark.parametrize("partitions", [1, 7])
def test_the_fleet_is_the_same_however_it_is_cut(partitions):
    events = wb.datasets.fleet(6000, partitions=partitions).collect()
    assert events == wb.single_machine(wb.datasets.fleet(9000))[:6000]
    assert events != wb.datasets.fleet(6000, seed=1).collect()


@pytest.mark.parametrize(("skew", "share"), [(0, 1 / 4), (1, 12 / 25), (2, 144 / 205)])
def test_the_fleet_follows_zipfs_law(skew, share):
    robots = Counter(wb.datasets.fleet(40_000, skew, robots=4).map("robot").collect())
    assert robots["r0"] / 40_000 == pytest.approx(share, abs=0.01)


def test_an_empty_fleet():
    assert wb.datasets.fleet(0).collect() == []


@pytest.mark.parametrize("bad", [{"n": -1}, {"skew": -1}, {"skew": "1"}, {"seed": 0.5}])
def test_bad_fleet_arguments(bad):
    with pytest.raises(wb.WorkbenchError, match=f"{next(iter(bad))} must be"):
        wb.datasets.fleet(**bad)

"""A chain against the analyst's own result."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import agg

WORDS = list("abracadabra-alakazam")
FRAME = pd.DataFrame(
    {
        "k": ["x", "y", "x", "z", "y", "x"],
        "j": [1, 1, 2, 2, 1, 1],
        "v": [0.1, 0.2, 0.7, None, 4.0, 1.5],
        "day": pd.to_datetime(["2020-01-01"] * 3 + ["2020-01-02"] * 3),
    }
)


def counts():
    return wb.from_records(WORDS).group_by().count()


def table():
    return wb.from_records(FRAME)


def means():
    return table().group_by("k").aggregate(v=agg.mean("v"))


def top(count):
    return counts().sort_by("value", descending=True).limit(count)


AGREE = {
    "a counter": (counts, Counter(WORDS)),
    "pairs as lists": (counts, [[word, n] for word, n in Counter(WORDS).items()]),
    "a set": (counts, set(Counter(WORDS).items())),
    "value_counts": (counts, pd.Series(WORDS).value_counts()),
    "a frame of pairs": (counts, pd.Series(WORDS).value_counts().reset_index()),
    "a grouped frame": (means, FRAME.groupby("k")[["v"]].mean()),
    "a flat frame": (means, FRAME.groupby("k", as_index=False)["v"].mean()),
    "a grouped series": (means, FRAME.groupby("k")["v"].mean()),
    "two keys": (lambda: table().group_by("k", "j").count(), FRAME.groupby(["k", "j"]).size()),
    "two keys as fields": (
        lambda: table().group_by("k", "j").aggregate(n=agg.count()),
        FRAME.groupby(["k", "j"]).size(),
    ),
    "dates": (lambda: table().group_by("day.date()").count(), FRAME.groupby("day").size()),
    "filtered rows": (lambda: table().filter("j == 2"), FRAME[FRAME.j == 2]),
    "a column": (lambda: table().map("v"), FRAME.v),
    "an array": (lambda: table().map("j"), FRAME.j.to_numpy(float)),
    "a number": (lambda: table().aggregate(agg.sum("v")), FRAME.v.sum()),
    "None": (lambda: wb.from_records([]).aggregate(agg.mean()), None),
    "one dict": (lambda: table().aggregate(n=agg.count()), {"n": np.int64(6)}),
    "one list": (lambda: table().aggregate(agg.to_list("j")), [1, 1, 2, 2, 1, 1]),
    "one text": (lambda: wb.from_records(WORDS).reduce("a + b"), "".join(WORDS)),
    "one date": (lambda: table().aggregate(agg.min("day")), datetime.date(2020, 1, 1)),
    "nothing": (lambda: table().filter("False"), FRAME[:0]),
    "most_common": (lambda: top(5), Counter(WORDS).most_common(5)),
    "other ties": (lambda: top(5), Counter(WORDS[::-1]).most_common(5)),
    "other ties, as keys": (lambda: top(5).map("key"), ["a", "r", "b", "m", "z"]),
    "a sorted chain and a dict": (lambda: counts().sort_by("key"), Counter(WORDS)),
}

DIFFER = {
    "one count": (counts, Counter([*WORDS, "a"])),
    "one more key": (counts, Counter([*WORDS, "q"])),
    "a large count, off by one": (lambda: wb.from_records([10**12]), [10**12 + 1]),
    "another aggregate": (means, FRAME.groupby("k")["v"].sum()),
    "another column name": (means, FRAME.groupby("k").agg(w=("v", "mean")).reset_index()),
    "text for a number": (lambda: wb.from_records([1]), ["1"]),
    "a repeat": (lambda: wb.from_records([1, 2, 2]), [1, 1, 2]),
    "the wrong order": (lambda: top(2), Counter(WORDS).most_common(2)[::-1]),
    "not among the ties": (lambda: top(2).map("key"), ["a", "z"]),
    "None": (counts, None),
}


@pytest.mark.parametrize("name", AGREE)
def test_an_equal_result_agrees(name):
    build, expected = AGREE[name]
    found = build().compare(expected=expected)
    assert found.ok, found


@pytest.mark.parametrize("name", DIFFER)
def test_another_result_differs(name):
    build, expected = DIFFER[name]
    found = build().compare(expected=expected)
    assert (found.verdict, found.cause) == ("different", "not the expected result")
    assert found.distributed or found.reference


def test_only_the_differing_records_are_shown():
    found = counts().compare(expected=iter(Counter([*WORDS, "z"]).items()))
    assert (found.distributed, found.reference) == ([("z", 1)], [("z", 2)])


def test_a_fault_in_the_chain_is_explained():
    found = wb.from_chunks([[8], [5, 2]]).reduce("a - b").compare(expected=1)
    assert (found.verdict, found.cause) == ("different", "not associative")


def test_a_sketch_is_held_to_its_bound():
    pipe = wb.from_records(range(50_000)).aggregate(agg.approx_distinct())
    assert pipe.compare(expected=50_000).verdict == "approximate"
    assert pipe.compare(expected=40_000).verdict == "different"


def test_assert_same_fails_with_the_explanation():
    assert wb.testing.assert_same(counts()) is None
    with pytest.raises(AssertionError, match=r"f\(f\(8, 5\), 2\) = 1"):
        wb.testing.assert_same(wb.from_chunks([[8], [5, 2]]).reduce("a - b"))
    with pytest.raises(AssertionError, match="expected result differ"):
        wb.testing.assert_same(counts(), expected={})

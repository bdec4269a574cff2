"""The jobs of docs/recipes.md on larger inputs, against plain Python, pandas and networkx."""

import math
import random
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import networkx
import pandas as pd
import pytest

import workbench as wb
from workbench import agg

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    """A folder of five stretches of Moby Dick, and each one's text by name."""
    folder = tmp_path_factory.mktemp("books")
    lines = (DATA / "moby_dick.txt").read_text(encoding="utf-8").splitlines()
    texts = {f"part{n}": "\n".join(lines[n * 200 : (n + 1) * 200]) for n in range(5)}
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")
    return folder, texts


def words_by_book(folder):
    return (
        wb.read_text(folder, origin=True, partitions=7)
        .select(book=lambda line: Path(line["file"]).stem, word="words(text)")
        .explode("word")
        .drop_missing("word")
    )


def test_error_rate_by_hour(tmp_path):
    rng = random.Random(0)
    hits = [(rng.randrange(24), rng.choice([200, 200, 404, 500, 503])) for _ in range(3000)]
    line = '10.0.0.1 - - [01/Mar/2024:{:02}:15:02 +0000] "GET /a HTTP/1.1" {} 512\n'
    (tmp_path / "access.log").write_text("".join(line.format(*hit) for hit in hits))
    rates = (
        wb.read_text(tmp_path / "access.log")
        .parse(r'\[(?P<day>[^:]+):(?P<hour>\d\d).*?" (?P<status>\d{3}) ')
        .group_by("day", "hour")
        .aggregate(rate=agg.mean("status >= 500"))
        .sort_by("day", "hour")
    )
    total, failed = Counter(h for h, _ in hits), Counter(h for h, status in hits if status >= 500)
    assert rates.map("rate").collect() == [failed[hour] / total[hour] for hour in range(24)]


def test_inverted_index(books):
    folder, texts = books
    expected = defaultdict(set)
    for name, text in texts.items():
        for word in wb.words(text):
            expected[word].add(name)
    index = words_by_book(folder).group_by("word").aggregate(agg.to_set("book"))
    assert dict(index.collect()) == expected


def test_tf_idf(books):
    folder, texts = books
    scores = (
        words_by_book(folder)
        .group_by("book", "word")
        .aggregate(n=agg.count())
        .group_by("book")
        .assign(length=agg.sum("n"))
        .group_by("word")
        .assign(books_with_word=agg.count())
        .assign(books=agg.count_distinct("book"))
        .map("(book, word), n / length * math.log(books / books_with_word)")
    )
    counts = {name: Counter(wb.words(text)) for name, text in texts.items()}
    spread = Counter(word for own in counts.values() for word in own)
    assert dict(scores.collect()) == {
        (name, word): n / length * math.log(len(texts) / spread[word])
        for name, own in counts.items()
        for length in [own.total()]
        for word, n in own.items()
    }


@pytest.mark.parametrize(("unit", "between"), [("file", "\0"), ("paragraph", "\n\n")])
def test_bigrams_across_line_ends(books, unit, between):
    folder, texts = books
    pairs = wb.read_text(folder, unit=unit, partitions=7).flat_map("itertools.pairwise(words(_))")
    units = [part for text in texts.values() for part in text.split(between)]
    expected = Counter(pair for text in units for pair in pairwise(wb.words(text)))
    assert dict(pairs.group_by().count().collect()) == expected


def test_sessions_per_user():
    rng = random.Random(0)
    clicks = [{"user": rng.randrange(40), "minute": rng.randrange(2000)} for _ in range(2000)]
    sessions = (
        wb.from_records(clicks)
        .map("user, minute")
        .group_by_key()
        .sorted_by("_")
        .map_groups("1 + sum(b - a > 30 for a, b in itertools.pairwise(_))")
    )
    by_user = pd.DataFrame(clicks).sort_values("minute").groupby("user").minute
    assert dict(sessions.collect()) == by_user.agg(lambda t: 1 + (t.diff() > 30).sum()).to_dict()


def test_pagerank_agrees_with_networkx():
    links = wb.datasets.routes().group_by("origin").assign(exits=agg.count()).cache()
    codes = links.flat_map("origin, destination").distinct()
    airports = codes.select(airport="_", rank="0.0").cache()

    def spread(ranks):
        return (
            links.join(ranks, "origin", right_on="airport")
            .select(airport="destination", rank="0.85 * rank / exits")
            .union(airports)
            .group_by("airport")
            .aggregate(rank=agg.sum("rank"))
            .assign(carried=agg.sum("rank"), n=agg.count())
            .select("airport", rank="rank + (1 - carried) / n")
        )

    ranks = dict(wb.iterate(airports, spread, times=30).map("airport, rank").collect())
    routes = pd.read_csv(DATA / "routes.csv")
    graph = networkx.from_pandas_edgelist(routes, "origin", "destination", None, networkx.DiGraph)
    assert ranks == pytest.approx(networkx.pagerank(graph, tol=1e-12, max_iter=500), abs=1e-6)

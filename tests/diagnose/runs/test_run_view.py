import io
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass

import pytest
from PIL import Image

import workbench as wb
from workbench.display import html

ODD_KEYS = [
    "$5 and $\\frac{",
    "<script>alert(1)</script>",
    "東京都" * 40,
    "مرحبا",
    "_x",
    "a\nb",
    "🦖",
]


def test_a_shuffle_adds_up():
    chunks = [list("aaab"), list("abc"), []]
    run = wb.from_chunks(chunks).group_by(partitions=2).count().run()
    (shuffle,) = run.shuffles
    assert dict(run.collect()) == Counter("aaababc")
    assert (shuffle.records_in, shuffle.records_sent) == (7, 5)
    assert shuffle.matrix.shape == (3, 2)
    assert shuffle.matrix.sum(axis=1).tolist() == [2, 3, 0]
    assert list(shuffle.partitions) == ["records", "keys", "bytes", "seconds"]
    assert shuffle.partitions["records"].tolist() == shuffle.matrix.sum().tolist()
    assert shuffle.partitions["keys"].sum() == 3
    assert shuffle.hot_keys == [("a", 4), ("b", 2), ("c", 1)]
    assert sorted(key for r in (0, 1) for key in shuffle.keys_of(r)["key"]) == ["a", "b", "c"]
    with pytest.raises(wb.WorkbenchError, match="0 to 1"):
        shuffle.keys_of(2)


def test_hot_keys_of_moby_dick():
    words = wb.datasets.moby_dick().flat_map(wb.words)
    (shuffle,) = words.group_by().count().run().shuffles
    assert shuffle.hot_keys == Counter(words.collect()).most_common(10)


@pytest.mark.parametrize("strategy", ["shuffle", "broadcast", "skew"])
def test_a_join_reports_its_unmatched_records(strategy):
    left = wb.from_records([{"k": k} for k in (1, 2, 2, 3, None)])
    run = left.join(wb.from_records([{"k": 2}, {"k": 9}]), "k", strategy=strategy).run()
    (join,) = run.joins
    assert (join.left_unmatched, join.right_unmatched, join.records_out) == (3, 1, 2)
    assert len(run.shuffles) == (strategy != "broadcast")
    assert "3 of 5 left records have no match (left out)" in repr(run)


def test_trapped_records_are_shown_without_their_folder(tmp_path):
    (tmp_path / "n.txt").write_text("1\nx\n3\n")
    run = wb.read_text(tmp_path / "n.txt").map(int, on_error="trap").run()
    assert [(t.record, t.line) for t in run.trapped] == [("x", 2)]
    for shown in (repr(run), run._repr_html_()):
        assert "n.txt, line 2" in shown
        assert str(tmp_path) not in shown


def test_pictures_are_outputs_of_their_own(data, outputs):
    first, second = (outputs(data.chains["hot key"]().run()) for _ in range(2))
    assert ["image/png" in bundle for bundle in first] == [False, True, True]
    assert "base64" not in first[0]["text/html"]
    for bundle in (*first, *second):
        bundle.pop("image/png", None)
    assert first == second


def test_tables_hold_no_addresses_or_set_order():
    shown = html.table([{"thing": object(), "set": set("cab"), "sum": 0.1 + 0.2}])
    assert "0x" not in shown
    assert html.escape("{'a', 'b', 'c'}") in shown
    assert ">0.3<" in shown


def test_tables_take_any_record():
    @dataclass
    class Point:
        x: int

    assert html.tabulate([Point(1), {"y": 2}]) == (["x", "y"], [[1, None], [None, 2]])
    assert html.tabulate([(1, 2), 3]) == (["record"], [[(1, 2)], [3]])
    assert "first 10 of 1,000 records" in html.table(range(1000))
    html.table(["\ud800", 10**5000]).encode()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("partitions", [1, 500])
def test_odd_keys_stay_text_at_any_size(data, partitions):
    records = wb.from_records(data.mixed(dict.fromkeys(ODD_KEYS, 300)), partitions=4)
    run = records.group_by(partitions=partitions, combine=False).count().run()
    (shuffle,) = run.shuffles
    assert "<script" not in run._repr_html_()
    assert "&lt;script&gt;" in run._repr_html_()
    legend = [text.get_text() for text in shuffle.plot_load().axes[0].get_legend().get_texts()]
    assert len(legend) == 8
    assert max(map(len, legend)) <= 24
    for figure in (shuffle.plot(), run.plot_timeline(), run.scale().plot()):
        picture = Image.open(io.BytesIO(html.png(figure)))
        width, height = picture.size
        left, top, right, bottom = picture.getchannel("A").getbbox()
        assert 0 < left < right < width
        assert 0 < top < bottom < height


def test_the_load_picture_has_the_measured_heights(data):
    (shuffle,) = data.chains["hot key"]().run().shuffles
    bars = shuffle.plot_load().axes[0].collections[0]
    tops = Counter()
    for path in bars.get_paths():
        reducer = round(path.vertices[:4, 0].mean())
        tops[reducer] = max(tops[reducer], path.vertices[:, 1].max())
    assert [tops[reducer] for reducer in range(4)] == shuffle.partitions["records"].tolist()


@pytest.mark.parametrize(
    "chain",
    [
        lambda pipe: pipe,
        lambda pipe: pipe.group_by().count().sort_by("value").limit(2),
        lambda pipe: pipe.repartition(3).distinct().reduce("a + b"),
    ],
)
@pytest.mark.parametrize("records", [[], [3, 1, 3]])
def test_every_view_of_a_small_run_draws(chain, records):
    run = chain(wb.from_records(records)).run()
    assert run.html().count("<img") == len(run.shuffles) + 1
    assert "nothing to remedy" in run.advise().html()
    assert "rojected" in run.scale().html()
    assert run.beside(run).html().count("<img") == len(run.shuffles)


def test_a_lost_worker_is_shown_and_changes_nothing(data):
    pipe = data.chains["hot key"]()
    run = pipe.run(lose_worker=True)
    assert run.collect() == pipe.collect()
    assert run.shuffles[0].records_in == 10_000
    assert re.search(r"chunk \d of stage 1 was redone", repr(run))
    assert "redone" not in repr(pipe.run())


def test_a_run_imports_nothing_that_draws():
    script = (
        "import sys, workbench as wb\n"
        "repr(wb.from_records('aab').group_by().count().run())\n"
        "print([name for name in ('matplotlib', 'pandas', 'ipywidgets') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_report_is_one_page(data, tmp_path):
    pipe = data.grouped({"<script>": 6000} | data.light(), combine=False).count()
    run, path = pipe.run(), tmp_path / "new" / "report.html"
    run.save_report(path)
    page = path.read_text(encoding="utf-8")
    assert html.escape(pipe.to_code()) in page
    assert "Turn the combiner on" in page
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    with pytest.raises(wb.WorkbenchError, match="overwrite=True"):
        run.save_report(path)
    with pytest.raises(wb.WorkbenchError, match=r"\.html"):
        run.save_report(tmp_path / "data.csv")
    wb.from_records([1]).run().save_report(path, overwrite=True)
    assert "combiner" not in path.read_text(encoding="utf-8")
    assert list(path.parent.iterdir()) == [path]


def test_a_limit_hides_no_keys_or_unmatched_records(data):
    (shuffle,) = data.chains["hot key"]().limit(1).run().shuffles
    assert (shuffle.skew.cause, shuffle.partitions["keys"].sum()) == ("hot key", 2001)
    left = wb.from_records([{"k": k} for k in range(100)], partitions=4)
    (join,) = left.join(wb.from_records([{"k": 0}]), "k").limit(1).run().joins
    assert join.left_unmatched == 99
    ordered = wb.from_records(range(4000), partitions=4).sort_by("_").filter("_ % 2").limit(1)
    assert ordered.run().shuffles[0].records_sent == 4000


def test_a_split_key_is_counted_once(data):
    events = data.rows(data.light(50) | {"k1": 3000}, "x")
    run = events.join(data.rows(data.light(50, 3), "y"), "k", strategy="skew").run()
    (shuffle,) = run.shuffles
    assert shuffle.hot_keys[0] == ("k1", 3003)
    assert (shuffle.skew.cause, run.joins[0].split_keys) == (None, ["k1"])
    assert "3,257 records with 50 keys" in shuffle.summary


def test_a_right_to_left_key_does_not_swallow_the_count_beside_it():
    page = wb.from_records(["مرحبا 2 بالعالم"]).group_by().count().trace().html()
    assert '<span dir="auto">مرحبا 2 بالعالم</span>&#x27;: 1' in page


def test_a_joins_picture_shows_the_records_that_each_reducer_made(data):
    shuffle = data.chains["join multiplies records"]().run().shuffles[0]
    (axes,) = (a for a in shuffle.plot().axes if a.get_title("left") == "Output of each reducer")
    assert axes.texts[0].get_text() == f"{max(r.records_out for r in shuffle.log.reducers):,}"


def test_a_remedy_keeps_the_lines_where_its_steps_were_written(data):
    pipe = data.chains["hot key"]().map("key")
    sites = [[call.site for call in p.call.chain()] for p in (pipe, pipe.run().advise()[0].pipe)]
    assert sites[0] == sites[1]

"""Every `Running` that a release stored gives what a fresh chain does, before and after an update.

If a change of yours fails here, it has changed something that users have on disk: the attributes
of a function, node, aggregator or state, or a key's hash. Keep the old shape readable, with a
default for a new attribute or a `__setstate__`. Never write a release's corpus again.
"""

import pickle
import pickletools
import struct
import sys
import zipfile
from pathlib import Path

import pytest
import stored_chains as stored
from stored_chains import NEW, OLD

import workbench as wb
from workbench import agg
from workbench.agg import released_sketches

CORPUS = zipfile.ZipFile(Path(__file__).parent / "corpus" / "0.1.zip")
SAME_PYTHON = CORPUS.read("python").decode() == "{}.{}".format(*sys.version_info)
CHAINS = list(stored.chains(""))


@pytest.fixture(autouse=True)
def _written_on_linux(monkeypatch):
    monkeypatch.setattr(released_sketches, "PLATFORM", "linux")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    stored.write_files(folder)
    return folder


def relocated(data, folder):
    """The pickle with its paths in `folder`, and without frames, whose lengths would be wrong."""
    codes = list(pickletools.genops(data))
    ends = [at for *_, at in codes[1:]] + [len(data)]
    parts = []
    for (code, value, start), end in zip(codes, ends, strict=True):
        if isinstance(value, str) and value.startswith(stored.FOLDER):
            path = value.replace(stored.FOLDER, str(folder)).encode()
            parts.append(pickle.BINUNICODE + struct.pack("<I", len(path)) + path)
        elif code.name != "FRAME":
            parts.append(data[start:end])
    return b"".join(parts)


@pytest.fixture
def load(tmp_path):
    def load(name, folder=tmp_path / "gone"):
        data = CORPUS.read(name)
        if b"_make_function" in data and not SAME_PYTHON:
            pytest.skip("It holds another Python's bytecode.")
        (tmp_path / "old.pickle").write_bytes(relocated(data, folder))
        return wb.Running.load(tmp_path / "old.pickle")

    return load


def plain(value):
    """Comparable with its types, whatever the order of a set and the last digits of a float."""
    match value:
        case dict():
            return [(key, plain(part)) for key, part in value.items()]
        case list() | tuple():
            return type(value), [plain(part) for part in value]
        case set():
            return sorted(value)
    return f"{value:.9e}" if isinstance(value, float) else repr(value)


def assert_gives(running, chain):
    ours, expected = (list(map(plain, pipe.collect())) for pipe in (running.pipe, chain))
    if not chain.node.ordered:
        ours, expected = sorted(ours, key=repr), sorted(expected, key=repr)
    assert ours == expected


def saved_again(running, tmp_path):
    running.save(tmp_path / "new.running")
    return wb.Running.load(tmp_path / "new.running")


@pytest.mark.parametrize("name", CHAINS)
def test_a_released_chain(name, load, folder, tmp_path):
    chain, running = stored.chains(folder)[name], load(name, folder)
    assert_gives(running, chain(old()))
    running = saved_again(running.update(wb.from_records(NEW[:5])), tmp_path)
    assert_gives(running.update(wb.from_records(NEW[5:])), chain(wb.from_records(OLD + NEW)))


def old():
    return wb.from_records(OLD)


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_saved_today(name, folder, tmp_path):
    chain = stored.chains(folder)[name]
    running = saved_again(wb.Running(chain(old())), tmp_path)
    assert_gives(running.update(wb.from_records(NEW)), chain(wb.from_records(OLD + NEW)))


@pytest.mark.parametrize("name", stored.first_sources(""))
def test_the_first_source_need_not_exist(name, load):
    running = load(f"from {name}")
    assert_gives(running, stored.totals(old()))
    facts = wb.from_records(NEW).map("json.dumps(_)" if name == "text" else "_")
    assert_gives(running.update(facts), stored.totals(wb.from_records(OLD + NEW)))


def test_a_fixed_table_is_needed_only_for_an_update(load):
    running = load("joined with csv")
    assert running.pipe.count() == len(OLD)
    with pytest.raises(wb.WorkbenchError, match=r"towns\.csv"):
        running.update(wb.from_records(NEW))


def test_a_running_inside_a_dict(load):
    several = load("several")
    assert (several["day"], several["totals"].pipe.item()) == (stored.DAY, sum(range(24)))


def test_an_error_names_the_released_step(load):
    with pytest.raises(wb.WorkbenchError, match=r"filter\(is_cheap\)"):
        load("own aggregators").update(wb.from_records([OLD[0] | {"price": "free"}]))


def test_sketch_states_give_the_released_answers(load):
    then, now = pickle.loads(CORPUS.read("answers of sketches")), load("sketches").pipe.item()
    for name in ("few", "common", "counts", "seen"):
        assert now[name] == then[name]
    assert now["quantiles"] == pytest.approx(then["quantiles"], rel=1e-12)
    # The registers are the same, but the estimator is not DataSketches'.
    assert now["many"] == pytest.approx(then["many"], rel=0.003)
    assert now["rough"] == pytest.approx(then["rough"], rel=0.02)
    assert [(now["counts"][n], -n in now["seen"]) for n in range(500)] == then["lookups"]


def test_sketch_states_merge_with_new_ones(load):
    """The new facts overlap the old, so a value that hashed differently would count twice."""
    new = stored.numbers(15_000, 25_000)
    merged = load("sketches").update(new).pipe.item()
    fresh = stored.sketches(stored.numbers(0, 20_000).union(new)).item()
    for name in ("few", "many", "rough", "counts", "seen"):
        assert merged[name] == fresh[name]
    assert merged["quantiles"] == pytest.approx([300**2, 15_000**2, 22_000**2], rel=0.02)
    ((value, count),) = merged["common"]
    assert value == 0
    assert abs(count - fresh["common"][0][1]) <= 0.01 * 30_000


def test_every_kind_of_key_is_still_found_in_a_sketch():
    then = pickle.loads(CORPUS.read("sketches of keys"))
    assert [key for key in stored.KEYS if key not in then["seen"]] == []
    assert [key for key in stored.KEYS if then["counts"][key] < 1] == []
    fresh = wb.from_records(stored.KEYS)
    assert fresh.aggregate(seen=agg.bloom(capacity=100), counts=agg.count_min()).item() == then


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_a_count_min_table_keeps_the_seeds_of_its_platform(platform, monkeypatch):
    from workbench.agg.summaries import CountMin

    seeds = released_sketches._OTHER_SEEDS[platform]
    with monkeypatch.context() as there:
        there.setattr(released_sketches, "LINUX_SEEDS", seeds)
        (cells,) = agg.count_min().present(agg.count_min().fold(["tea"] * 2)).tables.values()
    data = struct.pack("<8xIB3xd", *cells.shape[::-1], 2) + cells.astype("<f8").tobytes()
    table = CountMin.__new__(CountMin)
    monkeypatch.setattr(released_sketches, "PLATFORM", platform)
    table.__setstate__({"error": 0.001, "confidence": 0.99, "sketch": data})
    table._update({"tea": 1, "bun": 4})
    monkeypatch.setattr(released_sketches, "PLATFORM", "linux")
    moved = pickle.loads(pickle.dumps(table))
    assert (moved["tea"], moved["bun"], moved["coal"], moved.total) == (3, 4, 0, 7)

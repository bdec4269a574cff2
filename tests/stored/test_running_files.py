"""`Running.save` and `load`: whole or not at all, and a clear error for every other file."""

import os
import pickle
import subprocess
import sys
import threading

import pytest

import workbench as wb
from workbench import agg
from workbench.api.running import file


def total(*numbers):
    return wb.Running(wb.from_records(numbers).aggregate(agg.sum()))


@pytest.fixture
def path(tmp_path):
    total(1, 2).save(tmp_path / "total.running")
    return tmp_path / "total.running"


def test_another_process_in_another_folder_carries_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "towns.csv").write_text("shop,town\na,Ely\n")
    facts = wb.from_records([{"shop": "a", "card": "4111-secret"}])
    chain = facts.join(wb.read_csv("towns.csv"), "shop").group_by(lambda row: row["town"]).count()
    wb.Running(chain).save("kept/towns.running")
    assert b"4111-secret" not in (tmp_path / "kept" / "towns.running").read_bytes()
    (tmp_path / "towns.csv").write_text("shop,town\na,Ely\nb,Rye\n")
    script = """
import workbench as wb
new = wb.from_records([{"shop": "a"}, {"shop": "b"}])
print(sorted(wb.Running.load("towns.running").update(new).pipe.collect()))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd="kept", text=True)
    assert output == "[('Ely', 2), ('Rye', 1)]\n"


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_a_fixed_table_keeps_the_fields_of_its_folders(ending, tmp_path):
    part = tmp_path / "towns" / "town=Ely" / f"shops.{ending}"
    getattr(wb.from_records([{"shop": "a", "size": 1}]), f"write_{ending}")(part)
    facts = wb.from_records([{"shop": "a"}])
    chain = facts.join(wb.read(tmp_path / "towns", origin=True), "shop").group_by("town").count()
    wb.Running(chain).save(tmp_path / "saved")
    assert wb.Running.load(tmp_path / "saved").update(facts).pipe.item() == ("Ely", 2)


def test_a_damaged_file_is_refused(path):
    whole = path.read_bytes()
    cut = [whole[:length] for length in range(0, len(whole), 7)]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(50, 400, 7)]
    for data in [*cut, *changed, whole + b"\n", pickle.dumps(total(1))[:-9], b"shop,price\n"]:
        path.write_bytes(data)
        with pytest.raises(wb.WorkbenchError, match=r"total\.running .*damaged"):
            wb.Running.load(path)


def test_a_later_format_is_refused(path):
    path.write_bytes(b"mapreduce-workbench Running, format 2\nanything")
    with pytest.raises(wb.WorkbenchError, match=r"later version.*format 2"):
        wb.Running.load(path)


def test_what_is_no_running_is_refused(path):
    path.write_bytes(pickle.dumps({"a": 1}))
    for given, message in [(path, "holds a dict"), (path.parent / "no", "cannot be read")]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.Running.load(given)
    with pytest.raises(wb.WorkbenchError, match="path must name a file"):
        wb.Running.load(None)


def test_a_plain_pickle_loads_too(path):
    path.write_bytes(pickle.dumps(total(4)))
    assert wb.Running.load(path).pipe.item() == 4


def test_only_code_is_tied_to_a_python_version(path, tmp_path, monkeypatch):
    wb.Running(wb.from_records([1]).aggregate(agg.sum(lambda n: n))).save(tmp_path / "code")
    monkeypatch.setattr(file, "_PYTHON", "3.99")
    assert wb.Running.load(path).pipe.item() == 3
    with pytest.raises(wb.WorkbenchError, match=r"compiled by Python 3\.1\d, and this is 3\.99"):
        wb.Running.load(tmp_path / "code")


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    locked = total(5)
    locked._batches = threading.Lock()
    with pytest.raises(wb.WorkbenchError, match="cannot be pickled"):
        locked.save(path)
    with monkeypatch.context() as disk, pytest.raises(wb.WorkbenchError, match="No space"):
        disk.setattr(os, "fsync", full)
        total(5).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert wb.Running.load(path).pipe.item() == 3


def test_saving_replaces_a_running_but_no_other_file(path):
    path.chmod(0o600)
    mode = path.stat().st_mode
    total(5).save(path)
    assert (wb.Running.load(path).pipe.item(), path.stat().st_mode) == (5, mode)
    path.write_text("shop,price\n")
    with pytest.raises(wb.WorkbenchError, match="is not a saved Running"):
        total(5).save(path)
    assert path.read_text() == "shop,price\n"

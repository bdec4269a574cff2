"""The built wheel, installed and used away from the checkout."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from workbench.course.handout import copy_notebooks

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True)
    options = ["--no-deps", "--no-index", "--no-compile", "--target", folder / "site"]
    subprocess.run([*python, "pip", "install", *options, *folder.glob("*.whl")], check=True)
    return folder / "site"


def test_it_holds_the_package_and_nothing_else(site):
    tops = {path.name.split("-")[0] for path in site.iterdir()}
    assert tops == {"bin", "workbench", "mapreduce_workbench"}
    for name in ["py.typed", "data/README.md", "notebooks/00_start.ipynb"]:
        assert (site / "workbench" / name).is_file()
    for asset in [*ROOT.glob("workbench/**/*.js"), *ROOT.glob("workbench/**/*.css")]:
        assert (site / asset.relative_to(ROOT)).is_file()


def test_its_data_works_from_any_folder(site, tmp_path):
    script = """
import sys, workbench as wb
heavy = {"pandas", "matplotlib", "ipywidgets", "duckdb"} & set(sys.modules)
print(wb.datasets.bundled("data"), wb.datasets.routes().count(), list(heavy))
"""
    environment = {**os.environ, "PYTHONPATH": str(site)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.decode() == f"{site / 'workbench' / 'data'} 5366 []\n"


def test_lab_serves_the_notebooks_behind_a_token(site, tmp_path):
    folder, home = tmp_path / "my notebooks", tmp_path / "jupyter"
    settings = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    environment = {**os.environ, "PYTHONPATH": str(site), **dict.fromkeys(settings, str(home))}
    options = ["--no-browser", "--allow-root", "--ip", "127.0.0.1", "--port=0"]
    command = [site / "bin" / "workbench", "lab", folder.name, *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            while not list(home.glob("jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            info = json.loads((home / f"jpserver-{server.pid}.json").read_text())
            fetch = build_opener(ProxyHandler({})).open
            notebook = f"{info['url']}api/contents/00_start.ipynb"
            with pytest.raises(HTTPError, match="403"):
                fetch(notebook)
            assert json.load(fetch(f"{notebook}?token={info['token']}"))["type"] == "notebook"
            assert info["root_dir"] == str(folder)
        finally:
            server.terminate()


def test_copying_overwrites_nothing(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "folder"
    for name in ["a.ipynb", "b.ipynb", "data/c.csv", ".ipynb_checkpoints/a.ipynb"]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("ours")
    folder.mkdir()
    (folder / "a.ipynb").write_text("theirs")
    assert copy_notebooks(source, folder) == [folder / "b.ipynb", folder / "data/c.csv"]
    assert (folder / "a.ipynb").read_text() == "theirs"
    assert copy_notebooks(source, folder) == []

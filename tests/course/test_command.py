"""`workbench lab`, and what every command does with bad arguments."""

import json
import os
import socket
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest

from workbench.cli import main
from workbench.course import lab


@pytest.fixture
def served(monkeypatch, tmp_path):
    """What JupyterLab would have been started with."""
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "serve", lambda *given: calls.append(given))
    return calls


def held(folder):
    return [path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*.ipynb"))]


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    assert stopped.value.code
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "folder", "options"),
    [
        ([], "workbench-notebooks", []),
        (["--no-browser", "my class"], "my class", ["--no-browser"]),
        (["my class", "--no-browser"], "my class", ["--no-browser"]),
        (["--port", "8890"], "workbench-notebooks", ["--port", "8890"]),
        (["--port", "8890", "--allow-root", "d"], "d", ["--port", "8890", "--allow-root"]),
        (["--port=8890", "d", "-y"], "d", ["--port=8890", "-y"]),
        (["--solutions", "d", "--lessons", "1"], "d", []),
        (["--lessons", "1", "d"], "d", []),
    ],
)
def test_the_folder_may_stand_anywhere(served, tmp_path, arguments, folder, options):
    main(["lab", *arguments])
    assert served == [(tmp_path / folder, options)]
    assert (tmp_path / folder / lab.START).is_file()


def test_solutions_come_only_on_request(served, tmp_path):
    main(["lab", "d"])
    assert "12_similarity.ipynb" in held(tmp_path / "d")
    assert not (tmp_path / "d/solutions").exists()
    main(["lab", "d", "--solutions"])
    assert (tmp_path / "d/solutions/solutions.ipynb").is_file()


def test_a_folder_remembers_its_lessons(served, tmp_path):
    main(["lab", "d", "--lessons", "1,4-5", "--copy-only"])
    assert not served
    (tmp_path / "d/04_monoids.ipynb").unlink()
    (tmp_path / "d/05_skew.ipynb").write_text("mine")
    main(["lab", "d"])
    assert [name[:2] for name in held(tmp_path / "d")] == ["00", "01", "04", "05"]
    assert (tmp_path / "d/05_skew.ipynb").read_text() == "mine"
    main(["lab", "d", "--lessons=all"])
    assert "02_chunks_and_machines.ipynb" in held(tmp_path / "d")


def test_some_lessons_come_with_only_their_solutions(served, tmp_path):
    main(["lab", "d", "--lessons=1", "--solutions"])
    assert held(tmp_path / "d/solutions") == ["01_word_count.ipynb"]
    notebook = nbformat.read(tmp_path / "d/solutions/01_word_count.ipynb", 4)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert "import workbench" in text and '"1.3"' in text and text.count("course.check") == 3


@pytest.mark.parametrize("lessons", ["99", "0", "3-1", "one", "", "1,,2"])
def test_unknown_lessons_are_refused_before_anything_is_copied(served, tmp_path, capsys, lessons):
    assert "The lessons are 1, 2, 3" in refusal(capsys, "lab", "d", f"--lessons={lessons}")
    assert not (tmp_path / "d").exists()


def test_an_unquoted_path_with_a_space_is_refused(served, capsys):
    assert "in quotes" in refusal(capsys, "lab", "my", "class")


def test_an_address_of_the_users_own_is_not_given_twice(tmp_path):
    assert "--ServerApp.ip=127.0.0.1" not in lab.lab_arguments(tmp_path, ["--ip", "127.0.0.1"])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_lab_starts_beside_a_students_random_py(tmp_path):
    folder, home = tmp_path / "my class", tmp_path / "jupyter"
    folder.mkdir()
    (folder / "random.py").write_text("raise SystemExit('the wrong random')")
    settings = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    environment = {**os.environ, **dict.fromkeys(settings, str(home))}
    options = ["--allow-root", "--port=0", "--no-browser"]
    command = [sys.executable, "-m", "workbench", "lab", *options, str(folder)]
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            while not list(home.glob("jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            info = json.loads(next(home.glob("jpserver-*.json")).read_text())
            assert (info["hostname"], info["root_dir"]) == ("127.0.0.1", str(folder))
            while not is_listening(info["port"]):  # Jupyter writes its files first
                assert server.poll() is None
                time.sleep(0.1)
            address = f"{info['url']}api/contents/{lab.START}?token={info['token']}"
            assert json.load(build_opener(ProxyHandler({})).open(address))["type"] == "notebook"
        finally:
            server.terminate()


@pytest.mark.parametrize("command", ["lab", "grade", "refresh", "test"])
def test_every_command_has_its_own_help(capsys, command):
    with pytest.raises(SystemExit) as stopped:
        main([command, "--help"])
    assert stopped.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: workbench {command}")


def test_refresh_is_also_a_module():
    command = [sys.executable, "-m", "workbench.course.refresh", "--help"]
    assert "NOTEBOOK" in subprocess.check_output(command, text=True)


def test_refresh_names_each_file_that_it_cannot_read(tmp_path, capsys):
    (tmp_path / "bad.ipynb").write_text("[]")
    errors = refusal(capsys, "refresh", str(tmp_path / "none.ipynb"), str(tmp_path / "bad.ipynb"))
    assert "cannot read" in errors and "bad.ipynb is not a notebook" in errors


def test_grade_refuses_before_it_runs_anything(served, tmp_path, capsys):
    assert "not a folder" in refusal(capsys, "grade", "none")
    assert "no notebook" in refusal(capsys, "grade", ".")
    (tmp_path / "a.ipynb").write_text("{}")
    (tmp_path / "scores.xlsx").write_text("last week's")
    assert "--overwrite" in refusal(capsys, "grade", ".")
    assert ".xlsx or .csv" in refusal(capsys, "grade", ".", "-o", "scores.txt")
    assert "folder that exists" in refusal(capsys, "grade", ".", "-o", "none/scores.csv")
    assert "above 0" in refusal(capsys, "grade", ".", "--timeout=nan")
    assert (tmp_path / "scores.xlsx").read_text() == "last week's"

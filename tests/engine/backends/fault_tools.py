"""Ways to make a run go wrong, and to watch what follows."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import psutil


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def die_once(marker):
    """Kill this process, unless one has been killed for `marker` already."""
    try:
        os.mkdir(marker)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def dying_once(marker, when=lambda record: True):
    def unchanged(record):
        if when(record):
            die_once(marker)
        return record

    return unchanged


def hanging(folder):
    """A function that leaves its process's id in `folder`, and does not return."""

    def hang(record):
        (folder / str(os.getpid())).touch()
        while True:
            time.sleep(0.01)

    return hang


def pids_in(folder):
    return [int(path.name) for path in folder.iterdir()]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_script(folder, code, **options):
    (folder / "script.py").write_text(textwrap.dedent(code))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "script.py"], cwd=folder, **pipes, **options)


def run_script(folder, code, **options):
    """What the script printed. It must end well, and say nothing on stderr."""
    with start_script(folder, code, **options) as script:
        try:
            printed, errors = script.communicate(timeout=250)
        finally:
            script.kill()
    assert (script.returncode, errors) == (0, ""), errors
    return printed.splitlines()

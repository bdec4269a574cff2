"""What a local worker does besides tasks: follow the kernel's environment, and die with it."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.engine.shipping import is_local

_PR_SET_PDEATHSIG = 1
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
"""There is a worker for each core already."""


class Environment(NamedTuple):
    job: str
    directory: str
    path: list[str]
    variables: dict[str, str]


def start(kernel: int) -> int:
    # An interrupt reaches the whole process group; the kernel decides what it stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _die_with(kernel)
    sys.dont_write_bytecode = True  # a .pyc would hide an edit made within the same second
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)  # records rarely form cycles, and each pass is costly
    return os.getpid()


def _die_with(kernel: int) -> None:
    def watch() -> None:
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(kernel)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(1)

    if sys.platform == "linux":
        # Unlike a thread, this works while a task holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != kernel:
            os._exit(1)
    else:
        threading.Thread(target=watch, daemon=True).start()


class _Follower:
    """Brings this process in line with the kernel at the start of each job."""

    def __init__(self) -> None:
        self._job: str | None = None
        self._modules = set(sys.modules)

    def follow(self, environment: Environment) -> None:
        if environment.job == self._job:
            return
        os.chdir(environment.directory)
        sys.path[:] = environment.path
        if (variables := ONE_THREAD | environment.variables) != dict(os.environ):
            os.environ.clear()
            os.environ.update(variables)
            if sys.platform != "win32":
                time.tzset()
        importlib.invalidate_caches()
        self._forget_local_modules()
        self._job = environment.job

    def _forget_local_modules(self) -> None:
        """They are imported anew for each job, so that an edit or a change of folder is seen."""
        new = {name: sys.modules[name] for name in sys.modules.keys() - self._modules}
        files = {name: getattr(m, "__dict__", {}).get("__file__") for name, m in new.items()}
        # A package with compiled parts cannot be imported twice.
        compiled = {
            name.partition(".")[0]
            for name, file in files.items()
            if file and not str(file).endswith(".py")
        }
        for name, module in new.items():
            if name.partition(".")[0] in compiled or not is_local(module):
                self._modules.add(name)
            else:
                del sys.modules[name]


_follower = _Follower()


def call(environment: Environment, function: Callable[..., Any], *args: Any) -> Any:
    _follower.follow(environment)
    try:
        return function(*args)
    finally:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()  # what a function printed belongs to this run

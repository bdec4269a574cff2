"""What a local worker does besides tasks: follow the kernel's environment, and die with it."""

from __future__ import annotations

import gc
import importlib
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

_state: dict[str, Any] = {"job": None, "folder": None, "modules": 0}
_local_modules: set[str] = set()


class Environment(NamedTuple):
    job: str
    folder: str
    directory: str
    path: list[str]
    variables: dict[str, str]


def start(kernel: int) -> int:
    # An interrupt reaches the whole process group; the kernel decides what it stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with, args=[kernel], daemon=True).start()
    sys.dont_write_bytecode = True  # a .pyc would hide an edit made within the same second
    importlib.import_module("dask.multiprocessing")
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)  # records rarely form cycles, and each pass is costly
    return os.getpid()


def _die_with(kernel: int) -> None:
    while os.getppid() == kernel:
        time.sleep(0.25)
    if _state["folder"]:
        shutil.rmtree(_state["folder"], ignore_errors=True)
    os._exit(1)


def call(environment: Environment, function: Callable[..., Any], *args: Any) -> Any:
    if _state["job"] != environment.job:
        _follow(environment)
    try:
        return function(*args)
    finally:
        if _state["modules"] != len(sys.modules):
            _note_local_modules()


def _follow(environment: Environment) -> None:
    _state.update(job=environment.job, folder=environment.folder)
    os.chdir(environment.directory)
    sys.path[:] = environment.path
    if environment.variables != _state.get("variables"):
        _state["variables"] = environment.variables
        os.environ.clear()
        os.environ.update(environment.variables)
        getattr(time, "tzset", time.time)()
    importlib.invalidate_caches()
    # Local modules are imported anew for each job, so an edit or a change of folder is seen.
    for name in _local_modules:
        sys.modules.pop(name, None)
    _local_modules.clear()
    _state["modules"] = len(sys.modules)


def _note_local_modules() -> None:
    from workbench.engine.shipping import is_local

    modules = list(sys.modules.items())
    _state["modules"] = len(modules)
    compiled = {
        name.partition(".")[0]
        for name, module in modules
        if not str(getattr(module, "__dict__", {}).get("__file__") or ".py").endswith(".py")
    }
    for name, module in modules:
        if is_local(module) and name != "__main__" and name.partition(".")[0] not in compiled:
            _local_modules.add(name)

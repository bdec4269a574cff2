"""A local worker: it answers calls, follows the kernel's environment, and dies with it."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import io
import os
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing import connection
from typing import Any, NamedTuple

from workbench.core.user_code import is_local_module
from workbench.engine.backends.allocator import keep_freed_memory
from workbench.engine.backends.pickling import dumps

_PR_SET_PDEATHSIG = 1
_MOST_KEPT = 128 << 20
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
"""There is a worker for each core already."""


class Environment(NamedTuple):
    directory: str
    path: list[str]
    arguments: list[str]
    variables: dict[str, str]
    memory_limit: int


def serve(handle: int, kernel: int) -> None:
    """Answer the kernel's calls, each with a result or a pickled error, until it hangs up."""
    signal.signal(signal.SIGINT, lambda *_: None)  # the kernel decides what an interrupt stops
    if sys.platform == "win32":
        pipe = connection.PipeConnection(handle)
    else:
        pipe = connection.Connection(handle)
        # A process that a function starts must not answer in this one's place.
        os.set_inheritable(handle, False)
        os.register_at_fork(after_in_child=pipe.close)
    if sys.platform == "linux":  # this holds even if the janitor is killed too
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != kernel:
            return
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe has a code page's few letters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.dont_write_bytecode = True  # a .pyc would hide an edit made within the same second
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)  # records rarely form cycles, and each pass is costly
    follower = _Follower()
    with contextlib.suppress(EOFError, OSError):
        pipe.send(os.getpid())
        while True:
            pipe.send(_answer(follower, *pipe.recv()))


def _answer(
    follower: _Follower,
    environment: Environment | None,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> tuple[Any, bytes | None]:
    try:
        if environment:
            follower.follow(environment)
        return function(*arguments), None
    except BaseException as error:
        return None, dumps(error)
    finally:
        for stream in (sys.stdout, sys.stderr):  # what a function printed belongs to this run
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()


class _Follower:
    """Brings this process in line with the kernel at the start of each job."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)

    def follow(self, environment: Environment) -> None:
        os.chdir(environment.directory)
        sys.path[:], sys.argv[:] = environment.path, environment.arguments
        if (variables := ONE_THREAD | environment.variables) != dict(os.environ):
            os.environ.clear()
            os.environ.update(variables)
            if sys.platform != "win32":
                time.tzset()
        keep_freed_memory(min(environment.memory_limit // 16, _MOST_KEPT))
        importlib.invalidate_caches()
        self._forget_local_modules()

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
            if name.partition(".")[0] in compiled or not is_local_module(module):
                self._modules.add(name)
            else:
                del sys.modules[name]

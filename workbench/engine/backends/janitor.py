"""A small process that ends the workers and removes the folders that the kernel leaves.

It has a session of its own, since Jupyter kills a stuck kernel's whole process group. It runs
this file as a script, so the file imports nothing of the package.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any, TypeAlias

Leftover: TypeAlias = int | str
"""A worker's process id, or a folder's absolute path."""

APART: dict[str, Any] = {"start_new_session": True}
"""Options for a process that signals to the kernel's group do not reach."""
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


def clear(leftover: Leftover) -> None:
    """Remove a folder, or kill a worker along with the processes that its functions started."""
    if isinstance(leftover, str):
        shutil.rmtree(leftover, ignore_errors=True)
        return
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(leftover, signal.SIGTERM)
        else:
            os.killpg(leftover, signal.SIGKILL)


class Janitor:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.reset()

    def reset(self) -> None:
        """Watch nothing. A forked process must neither clear its parent's things nor delay that."""
        if self._process and self._process.stdin:
            self._process.stdin.close()
            self._process.poll()  # finds that it is no child, and so gives no warning
        self._process = None
        self._watched: set[Leftover] = set()
        self._lock = threading.RLock()

    def watch(self, leftover: Leftover) -> None:
        with self._lock:
            self._watched.add(leftover)
            news = [leftover]
            if not self._process or self._process.poll() is not None:
                self._start()
                news = list(self._watched)
            for one in news:
                self._tell(one, True)

    def clear(self, leftover: Leftover) -> None:
        """Clear it now, if this process watches it. What will not go is tried again at exit."""
        if leftover in self._watched:
            try:
                clear(leftover)
            except KeyboardInterrupt:
                clear(leftover)
                raise
            # Windows removes no file that is open, as in a dying worker or a virus scanner.
            if isinstance(leftover, str) and os.path.lexists(leftover):
                return
            with self._lock:
                self._watched.discard(leftover)
                self._tell(leftover, False)

    def dismiss(self) -> None:
        """Have the rest cleared, and wait for that."""
        if self._process:
            self._process.communicate(b"\n")

    def _start(self) -> None:
        if self._process:
            self._process.communicate()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=os.sep,
            **APART,
        )

    def _tell(self, leftover: Leftover, watched: bool) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError, ValueError):  # it has died, or been dismissed
                self._process.stdin.write(json.dumps([leftover, watched]).encode() + b"\n")


def _serve() -> None:
    watched: set[Leftover] = set()
    while line := sys.stdin.readline().strip():
        leftover, is_watched = json.loads(line)
        (watched.add if is_watched else watched.discard)(leftover)
    for leftover in sorted(watched, key=lambda one: isinstance(one, str)):  # writers first
        clear(leftover)


if __name__ == "__main__":
    _serve()
else:
    JANITOR = Janitor()
    atexit.register(JANITOR.dismiss)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=JANITOR.reset)

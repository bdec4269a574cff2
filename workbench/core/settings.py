"""`wb.configure`: how much of this machine runs may use."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import EllipsisType
from typing import Any

from workbench.core.arguments import whole_number
from workbench.core.errors import UsageError

_LEAST_MEMORY = 100_000_000
_MOST_WORKERS = 1024


@dataclass(frozen=True)
class Settings:
    workers: int
    memory_limit: int
    """Bytes for each process: a worker, or the results that the kernel collects."""
    temp_dir: str | None


_chosen: dict[str, Any] = {}


@cache
def _machine() -> tuple[int, int]:
    import psutil
    from dask.system import CPU_COUNT

    memory = psutil.virtual_memory().total
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        memory = min(memory, int(text))
    return CPU_COUNT, memory


def current() -> Settings:
    cores, memory = _machine()
    settings = replace(Settings(cores, 0, None), **_chosen)
    share = max(memory // (settings.workers + 1), min(memory // 2, 1 << 30))
    return replace(settings, memory_limit=settings.memory_limit or share)


def configure(
    *,
    workers: int | EllipsisType | None = ...,
    memory_limit: int | str | EllipsisType | None = ...,
    temp_dir: str | os.PathLike[str] | EllipsisType | None = ...,
) -> Settings:
    """Change the settings named, for later runs, and return them all. `None` is the default.

    By default there is a worker for each core, the workers and the kernel share the machine's
    memory equally, and shuffles spill to the system's temporary folder.

    >>> wb.configure(memory_limit="1GB").memory_limit
    1000000000
    >>> _ = wb.configure(memory_limit=None)
    """
    changes: dict[str, object] = {}
    if workers is not ...:
        changes["workers"] = None if workers is None else _worker_count(workers)
    if memory_limit is not ...:
        changes["memory_limit"] = None if memory_limit is None else _byte_count(memory_limit)
    if temp_dir is not ...:
        changes["temp_dir"] = None if temp_dir is None else _folder(temp_dir)
    for name, value in changes.items():
        if value is None:
            _chosen.pop(name, None)
        else:
            _chosen[name] = value
    return current()


def _worker_count(workers: int) -> int:
    if whole_number("workers", workers, 1) > _MOST_WORKERS:
        raise UsageError(f"workers can be at most {_MOST_WORKERS}.")
    return workers


def _folder(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike) or not os.path.isdir(os.path.expanduser(path)):
        raise UsageError(f"temp_dir must be a folder that exists, not {str(path)!r}.")
    return os.path.abspath(os.path.expanduser(path))


def _byte_count(limit: int | str) -> int:
    from dask.utils import parse_bytes

    try:
        count = parse_bytes(limit)
    except (ValueError, AttributeError, OverflowError):
        count = 0
    if count < _LEAST_MEMORY:
        raise UsageError(
            f"memory_limit must be a size of 100MB or more, like '1GB', not {limit!r}."
        )
    return count

"""How one job is run."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Progress(NamedTuple):
    stage: int
    label: str
    done: int
    total: int


@dataclass(frozen=True)
class Options:
    measure: bool = False
    """Gather the statistics of keys, and list trapped records without a warning."""
    record_traffic: bool = False
    """Keep every record that crosses a shuffle. For small inputs."""
    inline: bool = False
    """Run the tasks in this process, each on its own copy of the functions and records."""
    lose_worker: int | None = None
    """Kill the worker that first runs this partition of the first stage."""
    on_progress: Callable[[Progress], None] | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    """Set it, from any thread, to end the job with `Cancelled`."""
    optimise: bool = True
    """Rewrite the plan first, as by moving filters. Off, each step runs as it was written."""
    sampled: bool = False
    """The input is a sample or a shrunk copy, which proves nothing about its values' kinds."""

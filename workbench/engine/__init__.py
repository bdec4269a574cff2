"""The engine: cuts a plan into stages, and runs each as a Dask graph."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from workbench.engine.options import Options

__all__ = ["Options", "Result", "count", "evaluate", "execute", "partitions_of"]

# Loaded on first use: building a chain needs none of them, and a worker needs only its tasks.
_MODULES = {"partitions_of": "plan.stages", "Result": "engine.driver.result"}

if TYPE_CHECKING:
    from workbench.engine.driver.job import count, evaluate, execute
    from workbench.engine.driver.result import Result
    from workbench.plan.stages import partitions_of
else:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(
            importlib.import_module(f"workbench.{_MODULES.get(name, 'engine.driver.job')}"), name
        )

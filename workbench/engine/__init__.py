"""The engine: cuts a plan into stages, and runs each as a Dask graph."""

from workbench.engine.execution import count, evaluate, execute
from workbench.engine.options import Options
from workbench.engine.result import Result
from workbench.engine.stages import BROADCAST_LIMIT, partitions_of

__all__ = ["BROADCAST_LIMIT", "Options", "Result", "count", "evaluate", "execute", "partitions_of"]

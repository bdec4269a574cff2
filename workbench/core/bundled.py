"""The folders that ship with the product."""

from __future__ import annotations

from pathlib import Path
from typing import Literal


def bundled(name: Literal["data", "notebooks"]) -> Path:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name

"""Any error in the product's own words."""

from __future__ import annotations

import errno
import os

from workbench.core.errors import WorkbenchError


def worded(error: BaseException) -> str:
    """An error as a sentence. Those of the user's own code keep their type's name.

    >>> worded(FileNotFoundError(2, "No such file or directory", "out/a.csv"))
    'There is no folder named out.'
    """
    if isinstance(error, WorkbenchError):
        return str(error)
    if isinstance(error, RecursionError):
        return "Something is nested too deeply, or a function calls itself without end."
    if isinstance(error, MemoryError):
        return "There is not enough memory for that."
    if isinstance(error, UnicodeDecodeError):
        return "That file is not UTF-8 text."
    if isinstance(error, OSError) and error.strerror and isinstance(error.filename, str):
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            return f"{error.filename} cannot be used: {error.strerror.lower()}."
        if not os.path.isdir(folder := os.path.dirname(error.filename) or "."):
            return f"There is no folder named {folder}."
        return f"There is no file or folder named {error.filename}."
    return f"{type(error).__name__}: {error}"

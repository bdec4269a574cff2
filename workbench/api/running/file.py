"""The file that `Running.save` writes: two lines of text, then a pickle.

    mapreduce-workbench Running, format 1
    <Python version> <checksum of the pickle>

When a stored class changes its shape, raise `FORMAT` and migrate the older files on reading.
"""

from __future__ import annotations

import importlib
import io
import os
import pickle
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from workbench.api.running import released
from workbench.core.errors import ReadError, UsageError, WorkbenchError, WriteError, brief
from workbench.core.redaction import redacted
from workbench.engine.backends import pickling

FORMAT = 1

_TITLE = b"mapreduce-workbench Running, format "
_HEAD = re.compile(_TITLE + rb"(\d{1,9})\n(?:([\d.]+) (\w+)\n)?")
_PICKLE_STARTS = (b"\x80", b"ccopy_reg\n")
_PYTHON = "{}.{}".format(*sys.version_info)


def _path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or not given or "://" in str(given):
        raise UsageError(f"path must name a file on this machine, not {brief(redacted(given))}.")
    return Path(given).expanduser()


def write(running: object, path: object) -> None:
    target = Path(os.path.realpath(_path(path)))
    try:
        body = pickling.dumps(running)
    except (pickle.PicklingError, TypeError) as error:
        raise WriteError(f"{path} was not written: the chain cannot be pickled: {error}") from error
    head = _TITLE + f"{FORMAT}\n{_PYTHON} {xxh3_128_hexdigest(body)}\n".encode()
    draft = target.with_name(f".saving-{os.urandom(8).hex()}")
    try:
        if replaces := target.exists():
            with target.open("rb") as old:
                start = old.read(len(_TITLE))
            if start and not start.startswith((_TITLE, *_PICKLE_STARTS)):
                raise WriteError(f"{path} exists and is not a saved Running. Choose another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as stream:
            if replaces:
                shutil.copymode(target, draft)  # what was private stays private
            stream.writelines([head, body])
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise WriteError(f"{path} cannot be written: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def read(path: object, kind: type) -> Any:
    """The `kind` in a file. A pickle of version 0.1 may hold several, as in a dict."""
    try:
        data = _path(path).read_bytes()
    except OSError as error:
        raise ReadError(f"{path} cannot be read: {error.strerror or error}.") from error
    python = None
    if head := _HEAD.match(data):
        if int(head[1]) > FORMAT:
            raise ReadError(
                f"{path} was saved by a later version of the workbench, in format {int(head[1])}. "
                f"This one reads formats up to {FORMAT}: upgrade it."
            )
        data = data[head.end() :]
        if head[3] != xxh3_128_hexdigest(data).encode():
            raise ReadError(f"{path} is damaged: it was cut short or changed after it was saved.")
        python = head[2].decode()
    elif not data.startswith(_PICKLE_STARTS):
        raise ReadError(f"{path} is not a saved Running, or is damaged.")
    unpickler = _Unpickler(data, str(path), python)
    try:
        found = unpickler.load()
    except (WorkbenchError, MemoryError):
        raise
    except Exception as error:
        raise ReadError(f"{path} is damaged, or cannot be opened here: {error!r}") from error
    if not isinstance(found, kind) and not unpickler.is_released:
        raise ReadError(f"{path} holds a {type(found).__name__}, not a {kind.__name__}.")
    return found


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, path: str, python: str | None) -> None:
        super().__init__(io.BytesIO(data))
        self.path, self.python, self.is_released = path, python, False

    def find_class(self, module: str, name: str) -> Any:
        self.is_released |= module == "workbench.running"
        if self.is_released and module.startswith(released.BAGGED):
            return released.bag_class(name)
        if self.is_released and (module, name) == ("fastdigest", "TDigest"):
            return released.FastDigest
        if module.startswith("cloudpickle") and name == "subimport":
            return _module
        is_code = module.startswith("cloudpickle") and name == "_make_function"
        if is_code and self.python not in (None, _PYTHON):  # another version's bytecode can crash
            raise ReadError(
                f"{self.path} holds a lambda or a notebook's function, compiled by Python "
                f"{self.python}, and this is {_PYTHON}. Open it with Python {self.python}."
            )
        try:
            return super().find_class(_moved(module), name)
        except (ImportError, AttributeError) as error:
            if module.startswith("workbench.") and len(found := _defined_as(name)) == 1:
                return found[0]
            raise ReadError(
                f"{self.path} needs {name} from {module}, which is not there. "
                "Define or install it, then load again."
            ) from error


def _moved(module: str) -> str:
    package, _, rest = module.partition(".")
    is_moved = package == "workbench" and rest in released.MOVED
    return f"workbench.{released.MOVED[rest]}" if is_moved else module


def _module(name: str) -> Any:
    try:
        return importlib.import_module(_moved(name))
    except ModuleNotFoundError:
        if not name.startswith("workbench."):
            raise
        # cloudpickle lists every submodule that is named like an attribute in a function's code.
        return sys.modules["workbench"]


def _defined_as(name: str) -> list[Any]:
    """The package's classes and functions of that name, for one that has changed its file."""
    return [
        vars(module)[name]
        for place, module in list(sys.modules.items())
        if place.startswith("workbench.")
        and getattr(vars(module).get(name), "__module__", None) == place
    ]

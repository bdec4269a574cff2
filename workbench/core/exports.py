"""A package's public names, loaded on first use, so that a worker loads only what it runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """The package's `__getattr__`. `homes` has its modules' names; other names are submodules."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        module = sys.modules[package]
        if name not in module.__all__:
            from workbench.core import spellings

            spellings.refuse(package.rpartition(".")[2], module.__all__, name)
        if name not in home_of:
            return import_module(f"{package}.{name}")
        setattr(module, name, value := getattr(import_module(f"{package}.{home_of[name]}"), name))
        return value

    return find

"""The builder: a plain state object, and thin widgets that show it."""

from workbench.builder.window import Workbench

__all__ = ["Workbench"]

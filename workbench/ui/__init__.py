"""The builder: a plain state object, and thin widgets that show it."""

from workbench.ui.builder import Workbench

__all__ = ["Workbench"]

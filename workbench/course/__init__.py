"""What the lessons in `notebooks/` use: their files, their charts and their exercises' checks."""

from workbench.bundled import bundled
from workbench.course.pictures import bars, curves

__all__ = ["DATA", "bars", "curves"]

DATA = bundled("data")
"""The folder with `access.log`, `orders.csv` and the files behind `wb.datasets`."""

"""A JupyterLab workbench for MapReduce-style analysis."""

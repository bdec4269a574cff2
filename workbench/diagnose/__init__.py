"""Explanations of what a run measured: skew, remedies, differences and traces."""

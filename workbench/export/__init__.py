"""A plan written out as Python."""

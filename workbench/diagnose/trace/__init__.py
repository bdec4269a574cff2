"""The records of a small run in every phase."""

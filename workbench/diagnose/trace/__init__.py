"""The records of a small run in every phase.

`narrowing` cuts a large plan down to a sample, and `one_key` to one key. `phases` runs it once and
builds each phase from the engine's traffic. `lineage` links each record to those it came from.
"""

"""The parts of `plan.code`, which writes a chain out as Python."""

"""The part of a job that runs on workers."""

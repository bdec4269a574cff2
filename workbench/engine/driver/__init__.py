"""The part of a job that runs in the kernel."""

"""Whether the engine's answer is one machine's, and if not, where and why."""

"""Whether a shuffle is skewed, why, and what would help."""

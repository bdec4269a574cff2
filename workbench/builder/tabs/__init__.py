"""The tabs that show what a chain gives."""

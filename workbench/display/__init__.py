"""The objects that a notebook displays."""

"""The fluent API. A method builds nodes, and holds the docs."""

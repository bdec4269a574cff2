"""The steps of a `Pipe`, by family. Each method builds a node or two, and holds the docs."""

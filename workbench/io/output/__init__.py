"""Writing files: workers write drafts, which are assembled and then moved into place."""

"""matplotlib figures, as functions of plain measurements."""

"""The builder's state and previews. Nothing here knows a widget."""

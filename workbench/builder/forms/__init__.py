"""The forms that edit a step."""

"""What every layer uses: errors, keys, missing values and settings."""

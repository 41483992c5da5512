"""From the user's options and checked rows to fits."""

"""Distributions, the loss of each row, and the adapter for statsmodels' links."""

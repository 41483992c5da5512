"""Covariances, intervals, tests and criteria."""

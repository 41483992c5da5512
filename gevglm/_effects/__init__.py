"""Predictions and effects."""

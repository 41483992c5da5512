"""Fits to multiply imputed data."""

"""Matrices, penalties, identification and Newton's method."""

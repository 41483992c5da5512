"""Choosing the shape and the weights of penalties."""

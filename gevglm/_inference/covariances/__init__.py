"""The kinds of covariance, and the sandwich that they fill."""

"""The tables of fits, comparisons and resamplings."""

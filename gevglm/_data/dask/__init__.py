"""Frames whose partitions stay with Dask's workers."""

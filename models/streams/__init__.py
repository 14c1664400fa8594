"""Fitting to rows that come in parts: batches, merged fits and Dask partitions."""

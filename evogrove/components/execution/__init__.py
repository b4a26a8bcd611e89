"""Where tasks run: local worker processes or a Dask cluster."""

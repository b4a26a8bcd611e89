"""Where tasks run: in local worker processes, on a Dask cluster or in the calling thread."""

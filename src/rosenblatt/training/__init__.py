"""The training pipeline, over rows in memory, on disk or on a Dask cluster."""

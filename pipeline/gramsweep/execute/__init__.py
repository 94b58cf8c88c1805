"""Running a schedule: its Dask graphs, their tasks, and the driver that saves what comes back."""

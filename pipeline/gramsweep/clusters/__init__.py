"""Workers: local processes, a user's own cluster, or a batch queue's jobs."""

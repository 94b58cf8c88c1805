"""What work will cost, how it is grouped into tasks, and whether it fits."""

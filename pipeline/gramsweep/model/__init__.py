"""The network's kernels, at finite and infinite width."""

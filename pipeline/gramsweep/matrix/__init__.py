"""A kernel's matrix on some inputs, whole or in tiles, and the solvers that go with each."""

"""Answers about one set of inputs and weights, with no cluster and no store."""

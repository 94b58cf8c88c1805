"""Networks trained by SGD, as a law of weights."""

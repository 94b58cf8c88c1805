"""How inputs and weights are drawn."""

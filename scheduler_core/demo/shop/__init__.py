"""The demo: the generated cluster of an online shop with a machine-learning team."""

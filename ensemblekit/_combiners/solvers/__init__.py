"""The optimisation problems behind the learned combiners."""

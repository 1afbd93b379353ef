"""Experiments: one recipe, or a comparison of several systems."""

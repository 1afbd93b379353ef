"""Layers of hyperparameters, merged into one file for HyperPyYAML."""

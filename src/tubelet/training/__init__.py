"""Fitting models: users' own classes, and the weights that ship."""

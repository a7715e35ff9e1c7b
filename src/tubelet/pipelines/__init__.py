"""Composition of the stages into complete methods."""

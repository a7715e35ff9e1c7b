"""Accuracy metrics, as functions of arrays. They do no I/O."""

"""Smoothing, max-pooling and rescoring of tracks."""

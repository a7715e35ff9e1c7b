"""Synthetic videos, models and other inputs that the tests share."""

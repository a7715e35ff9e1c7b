"""Tracking of many videos, locally or on a Ray cluster."""

"""Counts, line crossings, zones and speeds computed from tracks."""

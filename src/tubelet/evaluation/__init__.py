"""Scoring of results against ground truth under each benchmark's rules."""

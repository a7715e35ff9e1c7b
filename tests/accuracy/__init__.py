"""The accuracy gate: scores on simulated and sample video, checked against `scores.json`."""

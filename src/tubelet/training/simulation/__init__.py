"""Simulated scenes and detections for training the bundled networks."""

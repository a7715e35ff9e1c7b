"""Detectors exported to ONNX."""

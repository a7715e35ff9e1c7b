"""Object detectors behind the `Detector` protocol."""

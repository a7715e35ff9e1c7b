"""Per-pixel class probability maps."""

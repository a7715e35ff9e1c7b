"""Single-object tracking from pixels."""

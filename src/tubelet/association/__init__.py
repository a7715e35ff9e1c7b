"""Data association: links detections into tracks."""

"""Selection and painting of the regions to redact."""

"""Neural network graphs, their inference runtimes and bundled weights."""

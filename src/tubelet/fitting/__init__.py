"""Models fitted per video or from few examples, without JAX."""

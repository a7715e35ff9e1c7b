"""The public functions: each validates its arguments, runs a pipeline and saves the result."""

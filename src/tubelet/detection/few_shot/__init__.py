"""The few-shot detector stored in a `.model` file."""

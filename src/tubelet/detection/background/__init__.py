"""Detection by background subtraction, for a fixed camera."""

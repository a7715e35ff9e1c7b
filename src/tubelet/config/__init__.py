"""Options as frozen dataclasses, shared by the API and the command line. Imports no NumPy."""

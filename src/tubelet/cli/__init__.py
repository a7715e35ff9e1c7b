"""The command line: one module for each command, each a thin layer on the API."""

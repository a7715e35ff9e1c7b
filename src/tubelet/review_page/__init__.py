"""The review page: likely errors, payload and HTML."""

"""Measures the manual's figures: `python -m benchmarks NAME ...`, from the project's root.

Each module here is one subcommand, with `add_arguments(parser)` and `run(args)`. One that prints
accuracy as `Score` cells sets `HAS_SCORES = True`, and `compare` then checks it against the manual.
"""

"""Measures seqpack beside its alternatives. Run `python -m benchmarks --help`."""

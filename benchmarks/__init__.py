"""Accuracy and speed measurements. Run from the repository root: `python -m benchmarks.NAME`."""

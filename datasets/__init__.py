"""Builders of the datasets that benchmarks/ measures on and tools/ trains on."""

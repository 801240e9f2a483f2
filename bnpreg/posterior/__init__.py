"""Summaries of a fitted model's posterior: bands, distances, partitions and diagnostics."""

from bnpreg.posterior._band import band

__all__ = ["band"]

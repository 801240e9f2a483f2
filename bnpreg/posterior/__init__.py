"""Summaries of a fitted model's posterior: bands, distances, partitions and diagnostics."""

from bnpreg.posterior._band import band
from bnpreg.posterior._clusters import describe_clusters, membership
from bnpreg.posterior._distance import distance
from bnpreg.posterior._loo import LeaveOneOut, loo
from bnpreg.posterior._partition import coclustering, partition

__all__ = [
    "LeaveOneOut",
    "band",
    "coclustering",
    "describe_clusters",
    "distance",
    "loo",
    "membership",
    "partition",
]

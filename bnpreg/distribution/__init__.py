"""Predictive distributions of many rows, evaluated tile by tile."""

from bnpreg.distribution._base import Distribution
from bnpreg.distribution._concatenated import concatenate
from bnpreg.distribution._mixture import Mixture
from bnpreg.distribution._normal import NormalMixture
from bnpreg.distribution._recorded import Clipped, Rounded
from bnpreg.distribution._samples import Samples
from bnpreg.distribution._transformed import Transformed
from bnpreg.distribution._vector import VectorNormalMixture

__all__ = [
    "Clipped",
    "Distribution",
    "Mixture",
    "NormalMixture",
    "Rounded",
    "Samples",
    "Transformed",
    "VectorNormalMixture",
    "concatenate",
]

"""Related groups, such as studies, schools or centres, that borrow strength from each other."""

from bnpreg.grouped.hierarchical_dp import HierarchicalDPRegressor
from bnpreg.grouped.hierarchical_mixture import HierarchicalMixtureRegressor
from bnpreg.grouped.nested_dp import NestedDPRegressor
from bnpreg.grouped.normalized_measure import NormalizedMeasureRegressor
from bnpreg.grouped.stochastic_order import StochasticOrderRegressor

__all__ = [
    "HierarchicalDPRegressor",
    "HierarchicalMixtureRegressor",
    "NestedDPRegressor",
    "NormalizedMeasureRegressor",
    "StochasticOrderRegressor",
]

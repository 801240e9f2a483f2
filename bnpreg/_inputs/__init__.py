"""Tables and responses as users have them, turned into float arrays."""

from bnpreg._inputs.intervals import censored, response_intervals
from bnpreg._inputs.table import ExtrapolationWarning, select_columns
from bnpreg._inputs.training import Training

__all__ = [
    "ExtrapolationWarning",
    "Training",
    "censored",
    "response_intervals",
    "select_columns",
]

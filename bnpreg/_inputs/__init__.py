"""Tables and responses as users have them, turned into float arrays."""

from bnpreg._inputs.training import Training

__all__ = ["Training"]

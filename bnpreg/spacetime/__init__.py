"""Distributions that move in time and space."""

from bnpreg.spacetime._backtest import Backtest, backtest
from bnpreg.spacetime.autoregressive import AutoregressiveDDP
from bnpreg.spacetime.dynamic import DynamicDDPRegressor
from bnpreg.spacetime.spatial import SpatialDDP

__all__ = ["AutoregressiveDDP", "Backtest", "DynamicDDPRegressor", "SpatialDDP", "backtest"]

"""Distributions that move in time and space."""

from bnpreg.spacetime._backtest import Backtest, backtest
from bnpreg.spacetime.autoregressive import AutoregressiveDDP
from bnpreg.spacetime.dynamic import DynamicDDPRegressor

__all__ = ["AutoregressiveDDP", "Backtest", "DynamicDDPRegressor", "backtest"]

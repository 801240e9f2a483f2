"""Distributions that move in time and space."""

from bnpreg.spacetime._backtest import Backtest, backtest
from bnpreg.spacetime.autoregressive import AutoregressiveDDP

__all__ = ["AutoregressiveDDP", "Backtest", "backtest"]

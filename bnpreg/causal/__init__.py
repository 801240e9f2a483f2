"""A control arm for a single-arm trial, built from historical patients."""

from bnpreg.causal._overlap import OverlapWarning
from bnpreg.causal.synthetic_control import SyntheticControl

__all__ = ["OverlapWarning", "SyntheticControl"]

"""The Markovian stick-breaking prior."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from bnpreg._typing import Floats
from bnpreg.histogram._arguments import as_rng, read_counts
from bnpreg.histogram._chain import Chain
from bnpreg.histogram._exact import ExactPosterior
from bnpreg.histogram._posterior import draw
from bnpreg.histogram.generators import as_generator


class Prior:
    """The random histogram ν = Σ P_j δ(T_j), with P ~ GEM(θ) and T a stationary Markov chain.

    The chain steps by I + G / θ. The law of ν depends on the generator G alone.

    Parameters
    ----------
    generator : Generator, array-like or sparse matrix
    """

    def __init__(self, generator: Any) -> None:
        self.generator = as_generator(generator)

    def stationary(self) -> Floats:
        """The stationary law of the chain, in the shape of the bins."""
        law = Chain(self.generator.rates).stationary
        return law.astype(np.float64).reshape(self.generator.bin_shape)

    def mean(self) -> Floats:
        """The mean of ν, which is the stationary law."""
        return self.stationary()

    def log_moment(self, powers: ArrayLike) -> float:
        """The exact log of E ∏ ν_x^powers[x]; the product of (power + 1) can be about a million."""
        powers = read_counts(powers, self.generator.bin_shape, "powers")
        return ExactPosterior(Chain(self.generator.rates), powers).log_evidence

    def moment(self, powers: ArrayLike) -> float:
        """The exact E ∏ ν_x^powers[x], given one whole power for each bin."""
        return float(np.exp(self.log_moment(powers)))

    def rvs(self, size: int = 1, random_state: Any = None) -> Floats:
        """Draw histograms, of shape ``(size, *bin_shape)``."""
        check_scalar(size, "size", Integral, min_val=1)
        chain = Chain(self.generator.rates)
        draws = draw(chain, np.zeros(chain.n_bins, np.intp), {}, size, as_rng(random_state))
        return draws.reshape(size, *self.generator.bin_shape)

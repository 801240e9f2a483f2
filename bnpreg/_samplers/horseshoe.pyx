"""Global–local shrinkage, which lets irrelevant columns cost almost nothing."""

import numpy as np

cimport cython
from libc.math cimport fmax, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport exponential, gamma, half_cauchy_variance, normal


@cython.final
cdef class Horseshoe:
    """Variances λ_j² of groups of centred normal coefficients.

    λ_j ~ half-Cauchy(g) and g ~ half-normal(prior_scale). The state is declared in `block` as
    `<name>_variances` and `<name>_scale`; every λ_j starts at `initial`.
    """

    def __init__(self, block, name, size, prior_scale, initial):
        self.variances = block.variable(f"{name}_variances", np.full(size, initial**2))
        self.scale = block.variable(f"{name}_scale", initial)
        self.prior_scale = prior_scale

    cdef void observe(self, Py_ssize_t j, double count, double squares,
                      bitgen_t* rng) noexcept nogil:
        """Update λ_j given its `count` coefficients' sum of squares."""
        self.variances[j] = half_cauchy_variance(
            rng, self.variances[j], self.scale[0], count, squares
        )

    cdef double stretch(self, Py_ssize_t j, double score, double information,
                        bitgen_t* rng) noexcept nogil:
        """Update λ_j given coefficients / λ_j; return the factor m for the coefficients.

        The log likelihood must be score · (m - 1) - information · (m - 1)² / 2. This move lets
        a scale leave zero at once, where `observe` would crawl.
        """
        cdef double precision = information + self.variances[j] / self.mixing_variance(j, rng)
        cdef double factor = (score + information) / precision + normal(rng) / sqrt(precision)
        self.variances[j] = fmax(self.variances[j] * factor * factor, 1e-30)
        return factor

    cdef void pool(self, bitgen_t* rng) noexcept nogil:
        """Update g."""
        cdef double rate = 0.5 / (self.prior_scale * self.prior_scale)
        cdef Py_ssize_t j
        for j in range(self.variances.shape[0]):
            rate += 0.5 / self.mixing_variance(j, rng)
        self.scale[0] = fmax(sqrt(gamma(rng, (self.variances.shape[0] + 1) / 2.0) / rate), 1e-7)

    cdef double mixing_variance(self, Py_ssize_t j, bitgen_t* rng) noexcept nogil:
        """Draw ψ given λ_j, where ±λ_j ~ N(0, ψ) and ψ ~ InvGamma(1/2, g² / 2)."""
        return (self.scale[0] * self.scale[0] + self.variances[j]) / (2 * exponential(rng))

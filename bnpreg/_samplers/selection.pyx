"""The prior on which covariates each component uses."""

import numpy as np

from libc.math cimport exp, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport log_beta, uniform


cdef class Selection:
    """Component k uses covariate j with probability κ_j (Chung and Dunson, 2009).

    κ_j is uniform with probability `prior` and otherwise 0, which drops the covariate from
    every component at once. The state variables belong to `owner`.
    """

    def __init__(self, owner, name, n_components, n_covariates, prior):
        self.included = owner.variable(
            f"{name}_included", np.ones((n_components, n_covariates)), dtype=np.uint8
        )
        self.rates = owner.variable(f"{name}_inclusion_rates", np.full(n_covariates, 0.5))
        self.prior = np.full(n_covariates, prior, float)

    cdef double log_odds(self, Py_ssize_t j) noexcept nogil:
        return log(self.rates[j] / (1 - self.rates[j]))

    cdef void update(self, const unsigned char* informed, bitgen_t* rng) noexcept nogil:
        """Draw κ given the components that data inform, then the other components given κ."""
        cdef Py_ssize_t j, k
        cdef double used, count, log_rate, log_rest, slab
        for j in range(self.rates.shape[0]):
            used = count = 0
            for k in range(self.included.shape[0]):
                count += informed[k]
                used += informed[k] and self.included[k, j]
            slab = self.prior[j] / (count + 1)
            self.rates[j] = 0
            if used or uniform(rng) * (slab + 1 - self.prior[j]) < slab:
                log_beta(rng, 1 + used, 1 + count - used, &log_rate, &log_rest)
                self.rates[j] = exp(log_rate)
            for k in range(self.included.shape[0]):
                if not informed[k]:
                    self.included[k, j] = uniform(rng) < self.rates[j]

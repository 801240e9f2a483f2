"""The weights of several independent Dirichlet processes with one mass."""

import numpy as np

from numpy.random cimport bitgen_t

from bnpreg._samplers.gates.mass cimport Mass
from bnpreg._samplers.variates cimport log_beta


cdef class NestedWeights:
    """Truncated Beta(1, M) sticks for each group; M is given, or else Gamma(*prior).

    The state variables belong to `owner`, with names that start with `prefix`.
    """

    def __init__(self, owner, prefix, n_groups, n_sticks, concentration, prior):
        even = np.full((n_groups, n_sticks), -np.log(n_sticks))
        self.log_weights = owner.variable(f"{prefix}log_weights", even, record=True)
        self.mass = Mass(owner, concentration, prior, f"{prefix}concentration")

    cdef double draw(self, const double* counts, bitgen_t* rng, double* n_reached) noexcept nogil:
        """Draw all sticks; count those that rows reach, and return their Σ log(1 - V)."""
        cdef Py_ssize_t group, h, n_sticks = self.log_weights.shape[1]
        cdef double later, left, log_v, log_rest, total = 0
        for group in range(self.log_weights.shape[0]):
            later = left = 0
            for h in range(n_sticks):
                later += counts[h]
            for h in range(n_sticks - 1):
                log_beta(rng, 1 + counts[h], self.mass.value[0] + (later - counts[h]),
                         &log_v, &log_rest)
                self.log_weights[group, h] = left + log_v
                left += log_rest
                if later > 0:
                    n_reached[0] += 1
                    total += log_rest
                later -= counts[h]
            self.log_weights[group, n_sticks - 1] = left
            counts += n_sticks
        return total

    cdef void update(self, const double* counts, bitgen_t* rng) noexcept nogil:
        """Update given the rows at each stick, group after group."""
        cdef double total, n_reached = 0
        if self.mass.learned:
            total = self.draw(counts, rng, &n_reached)
            self.mass.update(n_reached, total, rng)
        self.draw(counts, rng, &n_reached)

"""Dirichlet processes whose base measure is in part, or wholly, a Dirichlet process."""

import numpy as np

from libc.math cimport exp
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.discrete cimport normalize
from bnpreg._samplers.gates.grouped cimport (
    GroupGate,
    Positive,
    dirichlet_evidence,
    log_dirichlet,
    log_rising,
)
from bnpreg._samplers.variates cimport log_beta, log_gamma, uniform


cdef class FranchiseGate(GroupGate):
    """Each unit is DP(group_concentration, κ G_0 + (1 - κ) G), with G ~ DP(concentration, G_0).

    The names are keys of `prior`. G has weights β on the shared components. With no own
    components κ = 0, the hierarchical DP of Teh et al. (2006); with no shared ones κ = 1;
    otherwise κ is uniform, as in Beraha, Guglielmi and Quintana (2021). β and κ are conjugate
    given the numbers of tables in the Chinese restaurant franchise.
    """

    def __init__(self, groups, shares, n_shared, n_own, prior, n_units=None):
        super().__init__(groups, shares, n_units or len(shares), n_shared, n_own)
        self.unit_mass = self.declare("group_concentration", prior)
        if n_shared:
            self.shared_mass = self.declare("concentration", prior)
            self.log_common = self.variable(
                "log_common_weights", np.full(n_shared, -np.log(n_shared))
            )
        if n_shared and n_own:
            self.own_share = self.variable("own_share", 0.5, record=True)
        else:
            self.own_share = np.array([float(n_own > 0)])
        self.base, self.tables = np.zeros((2, self.n_local))

    def new_weights(self, rng):
        return np.exp(self.log_common)

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t unit, c
        self.set_base()
        self.resample(&self.unit_mass, rng)
        if self.n_shared:
            self.update_base(rng)
        for unit in range(self.n_units):
            for c in range(self.n_local):
                self.log_weights[unit, c] = log_gamma(
                    rng, self.unit_mass.value[0] * self.base[c] + self.counts[unit, c]
                )
            normalize(&self.log_weights[unit, 0], self.n_local)

    cdef void set_base(self) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.n_shared):
            self.base[c] = max((1 - self.own_share[0]) * exp(self.log_common[c]), 1e-200)
        for c in range(self.n_shared, self.n_local):
            self.base[c] = max(self.own_share[0] / self.n_own, 1e-200)

    cdef void update_base(self, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t unit, c, seated
        cdef double mass, log_own, log_rest, own = 0, shared = 0
        self.tables[:] = 0
        for unit in range(self.n_units):
            for c in range(self.n_local):
                mass = self.unit_mass.value[0] * self.base[c]
                for seated in range(<Py_ssize_t>self.counts[unit, c]):
                    self.tables[c] += uniform(rng) * (mass + seated) <= mass
        self.resample(&self.shared_mass, rng)
        log_dirichlet(
            rng, self.shared_mass.value[0], &self.tables[0], self.n_shared, &self.log_common[0]
        )
        if self.n_own:
            for c in range(self.n_shared):
                shared += self.tables[c]
            for c in range(self.n_shared, self.n_local):
                own += self.tables[c]
            log_beta(rng, 1 + own, 1 + shared, &log_own, &log_rest)
            self.own_share[0] = exp(log_own)
        self.set_base()

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        cdef Py_ssize_t unit, c
        cdef double mass = parameter.value[0], total = 0
        if parameter == &self.shared_mass:
            return dirichlet_evidence(mass, &self.tables[0], self.n_shared)
        for unit in range(self.n_units):
            for c in range(self.n_local):
                total += log_rising(mass * self.base[c], self.counts[unit, c])
            total -= log_rising(mass, self.sizes[unit])
        return total

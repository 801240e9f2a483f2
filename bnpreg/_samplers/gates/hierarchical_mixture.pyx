"""A common Dirichlet process mixed with one for each group."""

import numpy as np

from libc.math cimport exp
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.gates.grouped cimport (
    GroupGate,
    Positive,
    dirichlet_evidence,
    log_dirichlet,
    log_rising,
)
from bnpreg._samplers.variates cimport log_beta


cdef class HierarchicalMixtureGate(GroupGate):
    """G_j = ε H_0 + (1 - ε) H_j (Müller, Quintana and Rosner, 2004), with

        H_0 ~ DP(concentration),   H_j ~ DP(group_concentration),   ε ~ Beta(epsilon_prior)

    The names are keys of `prior`. With `epsilon_per_group` each group has its own ε. An
    `epsilon_prior` of None stands for the two concentrations, which makes G_j a DP
    (Kolossiatis, Griffin and Steel, 2013). One unit more than there are groups holds the
    atoms of a new group.
    """

    cdef Positive shared_mass, own_mass
    cdef bint per_group, keeps_marginals
    cdef double prior_shared, prior_own
    cdef double[::1] epsilon
    cdef double[::1] n_common, n_specific  # the rows behind each ε
    cdef double[::1] log_common

    def __init__(self, groups, shares, n_shared, n_own, prior):
        super().__init__(groups, shares, len(shares) + 1, n_shared, n_own)
        self.shared_mass = self.declare("concentration", prior)
        self.own_mass = self.declare("group_concentration", prior)
        self.per_group = prior["epsilon_per_group"]
        self.keeps_marginals = prior["epsilon_prior"] is None
        if not self.keeps_marginals:
            self.prior_shared, self.prior_own = prior["epsilon_prior"]
        initial = np.full(self.n_groups if self.per_group else (), 0.5)
        self.epsilon = self.variable("epsilon", initial, record=True)
        self.n_common, self.n_specific = np.zeros((2, initial.size))
        self.log_common = self.variable("log_common_weights", np.zeros(n_shared))

    def new_weights(self, rng):
        epsilon = self.epsilon[0]
        if self.per_group:
            epsilon = self.prior_shared / (self.prior_shared + self.prior_own)
        return np.r_[
            epsilon * np.exp(self.log_common), np.full(self.n_own, (1 - epsilon) / self.n_own)
        ]

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j, c, e, n_shared = self.n_shared
        cdef double log_epsilon = 0, log_rest = 0
        self.n_common[:] = 0
        self.n_specific[:] = 0
        for j in range(self.n_groups):
            e = j if self.per_group else 0
            for c in range(n_shared):
                self.n_common[e] += self.counts[j, c]
            for c in range(n_shared, self.n_local):
                self.n_specific[e] += self.counts[j, c]
        self.resample(&self.shared_mass, rng)
        self.resample(&self.own_mass, rng)
        if self.keeps_marginals:
            self.prior_shared, self.prior_own = self.shared_mass.value[0], self.own_mass.value[0]

        log_dirichlet(
            rng, self.shared_mass.value[0], &self.pooled[0], n_shared, &self.log_common[0]
        )
        for j in range(self.n_units):
            if j < self.epsilon.shape[0]:
                log_beta(rng, self.prior_shared + self.n_common[j],
                         self.prior_own + self.n_specific[j], &log_epsilon, &log_rest)
                self.epsilon[j] = exp(log_epsilon)
            log_dirichlet(rng, self.own_mass.value[0], &self.counts[j, n_shared], self.n_own,
                          &self.log_weights[j, n_shared])
            for c in range(n_shared):
                self.log_weights[j, c] = log_epsilon + self.log_common[c]
            for c in range(n_shared, self.n_local):
                self.log_weights[j, c] += log_rest

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        cdef Py_ssize_t j
        cdef double shared = self.shared_mass.value[0], own = self.own_mass.value[0], total = 0
        if parameter == &self.shared_mass:
            total = dirichlet_evidence(shared, &self.pooled[0], self.n_shared)
        else:
            for j in range(self.n_groups):
                total += dirichlet_evidence(own, &self.counts[j, self.n_shared], self.n_own)
        if self.keeps_marginals:
            for j in range(self.epsilon.shape[0]):
                total += (
                    log_rising(shared, self.n_common[j]) + log_rising(own, self.n_specific[j])
                    - log_rising(shared + own, self.n_common[j] + self.n_specific[j])
                )
        return total

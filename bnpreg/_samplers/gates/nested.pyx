"""Groups that cluster: those in one cluster have one distribution."""

import numpy as np

from libc.math cimport INFINITY, exp, log
from libc.string cimport memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.gates.franchise cimport FranchiseGate
from bnpreg._samplers.gates.grouped cimport (
    NEGLIGIBLE,
    Positive,
    dirichlet_evidence,
    draw_index,
    log_dirichlet,
    widen,
)
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport exponential

from bnpreg._samplers.sampler import aligned_zeros

include "../loops/elementary.pxi"


cdef class NestedGate(FranchiseGate):
    """Groups choose among the units of a `FranchiseGate`, by weights ω from a DP.

    That DP's mass is `prior["cluster_concentration"]`. With no shared components this is the
    nested DP of Rodríguez, Dunson and Gelfand (2008). A group chooses with its rows' labels
    summed out, so the labels must be drawn next. A slice variable below min(ω, cap) for each
    group spares most of the empty clusters from being evaluated.
    """

    cdef Expert expert
    cdef Positive cluster_mass
    cdef double log_cap
    cdef double[::1] log_omega, n_members, log_slice
    cdef double[:, ::1] scores  # (group, cluster)
    cdef double[:, ::1] likelihood  # (active component, row of a tile)

    def __init__(self, groups, shares, n_shared, n_own, prior, Expert expert):
        n_clusters = prior["n_clusters"]
        super().__init__(groups, shares, n_shared, n_own, prior, n_clusters)
        self.expert = expert
        self.cluster_mass = self.declare("cluster_concentration", prior)
        self.unit = self.variable("cluster", np.zeros(self.n_groups), record=True, dtype=np.intc)
        self.log_omega = self.variable("log_cluster_weights", np.zeros(n_clusters))
        self.log_cap = log(0.1 / self.n_groups)
        self.n_members = np.zeros(n_clusters)
        self.log_slice = np.zeros(self.n_groups)
        self.scores = np.zeros((self.n_groups, n_clusters))
        self.likelihood = aligned_zeros((n_shared + n_clusters * n_own, TILE))

    def new_weights(self, rng):
        weights = np.exp(self.variables["log_weights"] + np.asarray(self.log_omega)[:, None])
        return np.r_[weights[:, :self.n_shared].sum(axis=0), weights[:, self.n_shared:].ravel()]

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        if parameter == &self.cluster_mass:
            return dirichlet_evidence(parameter.value[0], &self.n_members[0], self.n_units)
        return FranchiseGate.log_marginal(self, parameter)

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j, unit, tile
        FranchiseGate.draw_weights(self, rows, rng)
        self.n_members[:] = 0
        for j in range(self.n_groups):
            self.n_members[self.unit[j]] += 1
        self.resample(&self.cluster_mass, rng)
        log_dirichlet(
            rng, self.cluster_mass.value[0], &self.n_members[0], self.n_units, &self.log_omega[0]
        )

        for j in range(self.n_groups):
            self.log_slice[j] = min(self.log_omega[self.unit[j]], self.log_cap) - exponential(rng)
            for unit in range(self.n_units):
                self.scores[j, unit] = -INFINITY
                if self.log_omega[unit] >= self.log_slice[j]:
                    self.scores[j, unit] = max(self.log_omega[unit], self.log_cap)
        for tile in range((rows.n_rows + TILE - 1) // TILE):
            self.add_scores(rows, tile * TILE)
        widen(rows)
        for j in range(self.n_groups):
            self.unit[j] = draw_index(rng, &self.scores[j, 0], self.n_units)

    cdef void add_scores(self, Rows rows, Py_ssize_t start) noexcept nogil:
        """Add the log density of a tile's rows under each cluster open to their groups."""
        cdef double density[TILE]
        cdef Py_ssize_t a, i, unit
        cdef Py_ssize_t filled = min(TILE, rows.n_rows - start)
        cdef double weight, lowest = 0
        cdef double* likelihood = &self.likelihood[0, 0]
        for i in range(filled):
            lowest = min(lowest, self.log_slice[self.group[start + i]])
        for unit in range(self.n_units):
            self.present[unit] = self.log_omega[unit] >= lowest
        self.activate(rows)
        memset(likelihood, 0, rows.n_active * TILE * sizeof(double))
        self.expert.add_log_weights(rows, start, min(TILE, rows.n_padded - start), likelihood)
        exponentiate(likelihood, rows.n_active, filled)

        for unit in range(self.n_units):
            if not self.present[unit]:
                continue
            for i in range(filled):
                density[i] = 1e-300
            for a in range(rows.n_active):
                weight = self.log_weight(unit, rows.active[a])
                if weight > NEGLIGIBLE:
                    weight = exp(weight)
                    for i in range(filled):
                        density[i] += weight * likelihood[a * TILE + i]
            for i in range(filled):
                density[i] = vector_log(density[i])
            for i in range(filled):
                self.scores[self.group[start + i], unit] += density[i]


cdef void exponentiate(double* values, Py_ssize_t n_components, Py_ssize_t width) noexcept nogil:
    """Turn a tile of log likelihoods into likelihoods, relative to each row's largest."""
    cdef double top[TILE]
    cdef Py_ssize_t a, i
    for i in range(width):
        top[i] = values[i]
    for a in range(1, n_components):
        for i in range(width):
            top[i] = max(top[i], values[a * TILE + i])
    for a in range(n_components):
        for i in range(width):
            values[a * TILE + i] = vector_exp(values[a * TILE + i] - top[i])

"""Groups that cluster: those in one cluster have one distribution."""

import numpy as np

from libc.math cimport INFINITY, exp, log
from libc.string cimport memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.discrete cimport draw_index
from bnpreg._samplers.gates.franchise cimport FranchiseGate
from bnpreg._samplers.gates.grouped cimport (
    Positive,
    dirichlet_evidence,
    log_dirichlet,
    widen,
)
from bnpreg._samplers.loops.sticks cimport StickLoops, stick_loops
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport exponential

from bnpreg._samplers.sampler import aligned_zeros


cdef class NestedGate(FranchiseGate):
    """Groups choose among the units of a `FranchiseGate`, by weights ω from a DP.

    That DP's mass is `prior["cluster_concentration"]`. With no shared components this is the
    nested DP of Rodríguez, Dunson and Gelfand (2008). A group chooses with its rows' labels
    summed out, so the labels must be drawn next. A slice variable below min(ω, cap) for each
    group spares most of the empty clusters from being evaluated.
    """

    cdef Expert expert
    cdef StickLoops* vectors
    cdef Positive cluster_mass
    cdef double log_cap
    cdef double[::1] log_omega, n_members, log_slice
    cdef double[::1] weights  # a unit's, on the active components
    cdef double[:, ::1] scores  # (group, cluster)
    cdef double[:, ::1] likelihood  # (active component, row of a tile)

    def __init__(self, groups, shares, n_shared, n_own, prior, Expert expert):
        n_clusters = prior["n_clusters"]
        super().__init__(groups, shares, n_shared, n_own, prior, n_clusters)
        self.expert, self.vectors = expert, stick_loops()
        self.cluster_mass = self.declare("cluster_concentration", prior)
        self.unit = self.variable("cluster", np.zeros(self.n_groups), record=True, dtype=np.intc)
        self.log_omega = self.variable("log_cluster_weights", np.zeros(n_clusters))
        self.log_cap = log(0.1 / self.n_groups)
        self.n_members = np.zeros(n_clusters)
        self.log_slice = np.zeros(self.n_groups)
        self.scores = np.zeros((self.n_groups, n_clusters))
        self.weights = np.zeros(n_shared + n_clusters * n_own)
        self.likelihood = aligned_zeros((len(self.weights), TILE))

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
        cdef double own[TILE]
        cdef double top[TILE]
        cdef Py_ssize_t i, unit, n_shared, first, last
        cdef Py_ssize_t filled = min(TILE, rows.n_rows - start)
        cdef Py_ssize_t width = min(TILE, rows.n_padded - start)
        cdef double lowest = 0
        cdef double* likelihood = &self.likelihood[0, 0]
        for i in range(filled):
            lowest = min(lowest, self.log_slice[self.group[start + i]])
        for unit in range(self.n_units):
            self.present[unit] = self.log_omega[unit] >= lowest
        self.activate(rows)
        memset(likelihood, 0, rows.n_active * TILE * sizeof(double))
        self.expert.add_log_weights(rows, start, width, likelihood)
        self.vectors.exponentiate(likelihood, rows.n_active, width, top, likelihood, TILE)

        last = n_shared = active_below(rows, 0, self.n_shared)
        for unit in range(self.n_units):
            if not self.present[unit]:
                continue
            first, last = last, active_below(rows, last, self.n_shared + (unit + 1) * self.n_own)
            self.mix(rows, unit, 0, n_shared, width, density)
            self.mix(rows, unit, first, last, width, own)
            for i in range(width):
                density[i] += own[i]
            self.vectors.logs(density, width, density)
            self.add_by_group(density, start, filled, unit)

    cdef void mix(self, Rows rows, Py_ssize_t unit, Py_ssize_t first, Py_ssize_t last,
                  Py_ssize_t width, double* out) noexcept nogil:
        """Sum a run of the active components' likelihoods under a unit's weights."""
        cdef Py_ssize_t a
        for a in range(first, last):
            self.weights[a - first] = exp(self.log_weight(unit, rows.active[a]))
        self.loops.linear(&self.weights[0], 1, &self.likelihood[0, 0] + first * TILE, TILE,
                          last - first, width, out)

    cdef void add_by_group(self, const double* values, Py_ssize_t start, Py_ssize_t filled,
                           Py_ssize_t unit) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(filled):
            total += values[i]
            if i == filled - 1 or self.group[start + i + 1] != self.group[start + i]:
                self.scores[self.group[start + i], unit] += total
                total = 0


cdef Py_ssize_t active_below(Rows rows, Py_ssize_t known, Py_ssize_t limit) noexcept nogil:
    """The number of active components below `limit`, which is at least `known`."""
    while known < rows.n_active and rows.active[known] < limit:
        known += 1
    return known

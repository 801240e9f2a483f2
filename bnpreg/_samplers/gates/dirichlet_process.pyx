"""Weights that do not depend on x."""

import numpy as np

from libc.math cimport exp, fmax, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport dp_concentration, gamma, log_beta

# Sticks are broken until fewer rows than this are expected on all later ones. One atom stands
# for those, which is wrong only if two rows choose it at once.
cdef double NEGLIGIBLE_ROWS = 0.03


cdef class DirichletProcessGate(Block):
    """The weights of DP(M, G0), drawn given the partition alone (Pitman, 1996):

        (w_1, ..., w_k, rest) ~ Dirichlet(n_1, ..., n_k, M),   rest split by Beta(1, M) sticks

    Components have no order, so no label-swapping move is needed, and only the occupied ones
    and the few sticks that matter are active. M is `concentration` or, if that is None,
    Gamma(shape, rate) as `prior` says.
    """

    def __init__(self, n_components, concentration, prior):
        self.learns_concentration = concentration is None
        if self.learns_concentration:
            self.prior_shape, self.prior_rate = prior
            concentration = self.prior_shape / self.prior_rate
        self.concentration = self.variable("concentration", concentration, record=True)
        self.weights = self.variable("weights", np.zeros(n_components), record=True)

    cdef double cluster_shape(self, double count) noexcept nogil:
        return count

    cdef double rest_shape(self, double n_clusters) noexcept nogil:
        return self.concentration[0]

    cdef double draw_concentration(self, bitgen_t* rng, Py_ssize_t n_clusters,
                                   Py_ssize_t n_rows) noexcept nogil:
        return dp_concentration(
            rng, self.concentration[0], self.prior_shape, self.prior_rate, n_clusters, n_rows
        )

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t k, n_atoms = 0
        cdef double rest, log_v, log_rest, total = 0
        for k in range(rows.n_components):
            self.weights[k] = 0
            if rows.counts[k]:
                self.weights[k] = fmax(gamma(rng, self.cluster_shape(rows.counts[k])), 1e-200)
                total += self.weights[k]
                n_atoms += 1
        if self.learns_concentration:
            self.concentration[0] = self.draw_concentration(rng, n_atoms, rows.n_rows)
        rest = gamma(rng, self.rest_shape(n_atoms)) if n_atoms < rows.n_components else 0
        total += rest

        rows.n_active = 0
        for k in range(rows.n_components):
            if rows.counts[k] == 0 and rest > 0:
                n_atoms += 1
                if n_atoms == rows.n_components or rest * rows.n_rows < NEGLIGIBLE_ROWS * total:
                    self.weights[k], rest = rest, 0
                else:
                    log_beta(
                        rng, self.cluster_shape(1), self.rest_shape(n_atoms), &log_v, &log_rest
                    )
                    self.weights[k] = rest * exp(log_v)
                    rest *= exp(log_rest)
            self.weights[k] /= total
            if self.weights[k] > 0:
                rows.active[rows.n_active] = k
                rows.n_active += 1
        return 0

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t a, i
        cdef double log_weight
        for a in range(rows.n_active):
            log_weight = log(self.weights[rows.active[a]])
            for i in range(width):
                log_w[a * TILE + i] += log_weight

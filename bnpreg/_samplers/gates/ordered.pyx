"""The order-based DDP: fixed sticks, broken in an order that depends on x."""

import numpy as np

from libc.math cimport INFINITY, exp, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.completions cimport FeatureGate
from bnpreg._samplers.gates.mass cimport Mass
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.metropolis cimport accept, normal_log_ratio, step_size
from bnpreg._samplers.variates cimport gamma, log_beta, normal, random_index

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:
    KNOT_MOVES = 4
    METRIC_MOVES = 3


cdef class OrderedGate(FeatureGate):
    """w_k(x) = V_k ∏ (1 - V_l), over the l whose knot is nearer to x (Griffin and Steel, 2006).

    V_k ~ Beta(1, M), and M is `concentration` or else Gamma(*concentration_prior). The last
    component is infinitely far away and takes what is left. Knots are N(0, s I), where
    s ~ InvGamma(*reach_prior) sets how densely they lie among the data. Squared distance is
    Σ_j ψ_j (x_j - z_j)², with log ψ_j ~ N(0, precision_sd²).
    """

    cdef Py_ssize_t last
    cdef double[:, ::1] knots, distances  # (component, coordinate) and (component, row)
    cdef double[::1] log_v, log_rest, log_precisions, precisions, knot_variance
    cdef double[::1] own, proposed  # each row's distance to its own knot, and to a proposed one
    cdef double precision_sd, reach_shape, reach_rate
    cdef Mass mass

    def __init__(self, Rows rows, features, reach_prior, precision_sd, concentration,
                 concentration_prior):
        d, self.last = len(features), rows.n_components - 1
        super().__init__(rows, features)
        self.reach_shape, self.reach_rate = reach_prior
        self.precision_sd = precision_sd
        self.mass = Mass(self, concentration, concentration_prior)
        self.knots = self.variable("knots", np.zeros((self.last, d)), record=True)
        self.knot_variance = self.variable("knot_variance", self.reach_rate / self.reach_shape)
        self.log_precisions = self.variable("log_precisions", np.zeros(d), record=True)
        self.log_rest = self.variable("stick_log_rests", np.full(self.last, -1.0), record=True)
        self.log_v, self.precisions = np.zeros(rows.n_components), np.ones(d)
        self.distances = aligned_zeros((rows.n_components, features.shape[1]))
        self.distances[self.last, :] = INFINITY
        self.own, self.proposed = aligned_zeros((2, features.shape[1]))

    def initialize(self, Rows rows, rng):
        labels, knots = np.asarray(rows.labels), self.variables["knots"]
        features = np.asarray(self.features)[:, :rows.n_rows]
        knots[:] = rng.normal(0, sqrt(self.knot_variance[0]), knots.shape)
        for k in np.unique(labels[labels < self.last]):
            knots[k] = features[:, labels == k].mean(axis=1) + 0.1 * knots[k]

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t k
        self.update_metric(rows, rng)
        self.list_members(rows)
        for k in range(self.last):
            self.update_knot(rows, k, rng)
        self.update_sticks(rows, rng)
        return 0

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t i, k
        for k in range(self.last + 1):
            for i in range(width):
                log_w[k * TILE + i] += self.log_v[k]
            self.stick_loops.add_nearer(
                &self.distances[0, start], self.distances.shape[1], &self.log_rest[0], self.last,
                &self.distances[k, start], width, log_w + k * TILE,
            )

    cdef void measure(self, Py_ssize_t k, Py_ssize_t width, double* out) noexcept nogil:
        self.stick_loops.distances(
            NULL, &self.features[0, 0], self.features.shape[1], &self.knots[k, 0],
            &self.precisions[0], self.knots.shape[1], width, out,
        )

    cdef double n_passing(self, Rows rows, const double* distances) noexcept nogil:
        """The number of rows that meet a knot before their own. Padding has `own` = 0."""
        return self.stick_loops.count_below(distances, &self.own[0], rows.n_padded)

    cdef void refresh(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(self.knots.shape[1]):
            self.precisions[i] = exp(self.log_precisions[i])
        for k in range(self.last):
            self.measure(k, width, &self.distances[k, 0])

    cdef double remeasure(self, Rows rows) noexcept nogil:
        """Recompute all distances; return the log probability of the passes that they imply."""
        cdef Py_ssize_t i, k
        cdef double total = 0
        self.refresh(rows.n_padded)
        for i in range(rows.n_rows):
            self.own[i] = self.distances[rows.labels[i], i]
        for k in range(self.last):
            total += self.log_rest[k] * self.n_passing(rows, &self.distances[k, 0])
        return total

    cdef void update_metric(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t _move, j, k
        cdef double old, proposed, log_ratio, squares = 0, current = self.remeasure(rows)
        for _move in range(METRIC_MOVES):
            j = random_index(rng, self.knots.shape[1])
            old = self.log_precisions[j]
            self.log_precisions[j] += step_size(rng) * normal(rng)
            log_ratio = normal_log_ratio(self.log_precisions[j], old, 0, self.precision_sd)
            proposed = self.remeasure(rows)
            if accept(rng, proposed - current + log_ratio):
                current = proposed
            else:
                self.log_precisions[j] = old
        self.remeasure(rows)
        for k in range(self.last):
            for j in range(self.knots.shape[1]):
                squares += self.knots[k, j] * self.knots[k, j]
        self.knot_variance[0] = (self.reach_rate + squares / 2) / gamma(
            rng, self.reach_shape + self.last * self.knots.shape[1] / 2.0
        )

    cdef double log_passes(self, Rows rows, Py_ssize_t k, const double* distances) noexcept nogil:
        """The terms that change with knot k: others' rows passing it, and its rows passing them."""
        cdef double total = self.log_rest[k] * self.n_passing(rows, distances)
        cdef Py_ssize_t other, member, i, count
        for other in range(self.last):
            if other == k:
                continue
            count = 0
            for member in range(self.first_member[k], self.first_member[k + 1]):
                i = self.members[member]
                count += self.distances[other, i] < distances[i]
            total += count * self.log_rest[other]
        return total

    cdef void update_knot(self, Rows rows, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t _move, member, j
        cdef double old, current, proposed, log_ratio, sd = sqrt(self.knot_variance[0])
        for member in range(self.first_member[k], self.first_member[k + 1]):
            self.own[self.members[member]] = 0
        current = self.log_passes(rows, k, &self.distances[k, 0])
        for _move in range(KNOT_MOVES):
            j = random_index(rng, self.knots.shape[1])
            old = self.knots[k, j]
            self.knots[k, j] += sd * step_size(rng) * normal(rng)
            log_ratio = normal_log_ratio(self.knots[k, j], old, 0, sd)
            self.measure(k, rows.n_padded, &self.proposed[0])
            proposed = self.log_passes(rows, k, &self.proposed[0])
            if accept(rng, proposed - current + log_ratio):
                current = proposed
                memcpy(&self.distances[k, 0], &self.proposed[0], rows.n_padded * sizeof(double))
            else:
                self.knots[k, j] = old
        for member in range(self.first_member[k], self.first_member[k + 1]):
            self.own[self.members[member]] = self.distances[k, self.members[member]]

    cdef void update_sticks(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k
        cdef double passes, total = 0
        for k in range(self.last):
            passes = self.n_passing(rows, &self.distances[k, 0])
            log_beta(rng, 1 + rows.counts[k], self.mass.value[0] + passes,
                     &self.log_v[k], &self.log_rest[k])
            total += self.log_rest[k]
        self.mass.update(self.last, total, rng)

"""Groups whose distributions are stochastically ordered."""

import numpy as np

from libc.math cimport INFINITY, exp, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.discrete cimport IMPOSSIBLE
from bnpreg._samplers.gates.grouped cimport GroupGate, Positive, log_rising
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport exponential, log_beta, normal


cdef class ShiftedExpert(Expert):
    """y | k = θ_k + the response of `common`, an expert with one component.

    The gate draws θ, since its weights depend on their order.
    """

    cdef Expert common
    cdef Rows shifted  # y - θ, all with label 0
    cdef double[::1] location
    cdef double[::1] mean, precision  # of each row under `common`

    def __init__(self, n_components, Expert common, n_rows):
        zeros = np.zeros(n_rows)
        self.common, self.shifted = common, Rows(1, zeros, zeros, zeros)
        self.shifted.count()
        self.variables.update(common.variables)
        self.recorded += common.recorded
        self.location = self.variable("location", np.zeros(n_components), record=True)
        self.mean, self.precision = np.zeros((2, self.shifted.n_padded))

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t i
        cdef double sd
        for i in range(rows.n_rows):
            self.shifted.y[i] = rows.y[i] - self.location[rows.labels[i]]
        self.common.update(self.shifted, rng)
        for i in range(rows.n_rows):
            self.common.moments(self.shifted, i, &self.mean[i], &sd)
            self.precision[i] = 1 / (sd * sd)
        return 0

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef double residual[TILE]
        cdef double curvature[TILE]
        cdef double location
        cdef Py_ssize_t a, i
        for i in range(width):
            residual[i] = rows.y[start + i] - self.mean[start + i]
            curvature[i] = 0.5 * self.precision[start + i]
        for a in range(rows.n_active):
            location = self.location[rows.active[a]]
            for i in range(width):
                log_w[a * TILE + i] -= curvature[i] * (residual[i] - location) ** 2

    cdef void moments(self, Rows rows, Py_ssize_t row, double* mean, double* sd) noexcept nogil:
        mean[0] = self.mean[row] + self.location[rows.labels[row]]
        sd[0] = 1 / sqrt(self.precision[row])


cdef class StochasticOrderGate(GroupGate):
    """G_j = H_0 ⋯ H_j as distribution functions (Gelfand and Kottas, 2001), with

        H_m ~ DP(concentration, N(location_prior)), which holds a mean and a variance

    The names are keys of `prior`. A row of group j takes the largest of one draw from each of
    H_0 to H_j. The smaller draws are only known to lie below it, so they are censored data:
    the share of H_m's mass up to an atom that sits on that atom is beta, before and after.
    Atoms are proposed from their normal conditional and accepted by the censored draws.
    """

    cdef ShiftedExpert expert
    cdef Py_ssize_t n_atoms  # of each H_m; component k belongs to m = k // n_atoms
    cdef Positive mass
    cdef double prior_mean, prior_variance
    cdef double[::1] location, jump
    cdef double[::1] n_chosen, precision, shift
    cdef double[:, ::1] n_below  # (k, m): draws from H_m that lost to atom k
    cdef double[::1] n_lower  # draws from its own H known to lie below each atom
    cdef Py_ssize_t[::1] order, rank  # atoms by location; each one's rank within its H
    cdef double[::1] running  # scratch, one for each H

    def __init__(self, groups, shares, n_atoms, prior, ShiftedExpert expert):
        size = len(shares) * n_atoms
        super().__init__(groups, shares, len(shares), size, 0)
        self.expert, self.location, self.n_atoms = expert, expert.location, n_atoms
        self.mass = self.declare("concentration", prior)
        self.prior_mean, self.prior_variance = prior["location_prior"]
        self.jump, self.n_chosen, self.precision, self.shift, self.n_lower = np.zeros((5, size))
        self.n_below = np.zeros((size, self.n_groups))
        self.order, self.rank = np.arange(size), np.arange(size)
        self.running = np.zeros(self.n_groups)

    def initialize(self, Rows rows, rng):
        """Put atoms at their rows' mean and the empty ones, one in each H at least, below."""
        labels, size = np.asarray(rows.labels), self.n_shared
        counts = np.bincount(labels, minlength=size)
        means = np.bincount(labels, rows.y[:rows.n_rows], size) / np.maximum(counts, 1)
        spread = sqrt(self.prior_variance) * rng.random(size)
        location = np.where(counts, means + 1e-6 * spread, means[labels].min() - spread)
        np.asarray(self.location)[:] = location
        later = np.arange(size) // self.n_atoms > np.arange(self.n_groups)[:, None]
        self.variables["log_weights"][later] = IMPOSSIBLE

    def new_weights(self, rng):
        return np.asarray(self.shares) @ np.exp(self.variables["log_weights"])

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        self.count_draws(rows)
        self.resample(&self.mass, rng)
        self.draw_jumps(rng)
        self.move_atoms(rows, rng)
        self.multiply()

    cdef void sort(self) noexcept nogil:
        """By insertion, since the order changes little."""
        cdef Py_ssize_t r, s, k
        for r in range(1, self.n_shared):
            k, s = self.order[r], r
            while s and self.location[self.order[s - 1]] > self.location[k]:
                self.order[s] = self.order[s - 1]
                s -= 1
            self.order[s] = k

    cdef void count_draws(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t k, m, r, owner
        cdef double total
        for k in range(self.n_shared):
            total = 0
            for m in range(self.n_groups - 1, -1, -1):
                total += self.counts[m, k]
                self.n_below[k, m] = total
            self.n_chosen[k] = total
            self.n_below[k, k // self.n_atoms] = 0
        self.sort()
        self.running[:] = 0
        for r in range(self.n_shared):
            k = self.order[r]
            self.rank[k] = <Py_ssize_t>self.running[k // self.n_atoms]
            self.running[k // self.n_atoms] += 1
        self.running[:] = 0
        for r in range(self.n_shared):
            k = self.order[r]
            owner = k // self.n_atoms
            self.n_lower[k] = self.running[owner]
            self.running[owner] += self.n_chosen[k]
            for m in range(self.n_groups):
                self.running[m] += self.n_below[k, m]

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        cdef Py_ssize_t k
        cdef double each = parameter.value[0] / self.n_atoms, total = 0
        for k in range(self.n_shared):
            if self.rank[k]:
                total += (
                    log_rising(each, self.n_chosen[k])
                    + log_rising(each * self.rank[k], self.n_lower[k])
                    - log_rising(each * (self.rank[k] + 1), self.n_chosen[k] + self.n_lower[k])
                )
        return total

    cdef void draw_jumps(self, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k, r, owner
        cdef double each = self.mass.value[0] / self.n_atoms, log_v, log_rest
        self.running[:] = 0
        for r in range(self.n_shared - 1, -1, -1):
            k = self.order[r]
            owner = k // self.n_atoms
            log_v = log_rest = 0
            if self.rank[k]:
                log_beta(rng, each + self.n_chosen[k], each * self.rank[k] + self.n_lower[k],
                         &log_v, &log_rest)
            self.jump[k] = exp(self.running[owner] + log_v)
            self.running[owner] += log_rest

    cdef void move_atoms(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double current, proposal, low, high, threshold
        self.precision[:] = 1 / self.prior_variance
        self.shift[:] = self.prior_mean / self.prior_variance
        for i in range(rows.n_rows):
            k = rows.labels[i]
            self.precision[k] += self.expert.precision[i]
            self.shift[k] += self.expert.precision[i] * (rows.y[i] - self.expert.mean[i])
        for k in range(self.n_shared):
            current = self.location[k]
            proposal = self.shift[k] / self.precision[k] + normal(rng) / sqrt(self.precision[k])
            low, high = min(current, proposal), max(current, proposal)
            threshold = self.log_censored(k, low, high) - exponential(rng)
            self.location[k] = proposal
            if not self.log_censored(k, low, high) > threshold:
                self.location[k] = current

    cdef double log_censored(self, Py_ssize_t k, double low, double high) noexcept nogil:
        """The terms of the censored draws that change as atom k moves from low to high."""
        cdef Py_ssize_t m, other, owner = k // self.n_atoms
        cdef double total = 0
        for m in range(self.n_groups):
            if self.n_below[k, m]:
                total += self.n_below[k, m] * self.log_cdf(m, self.location[k])
        for other in range(self.n_shared):
            if self.n_below[other, owner] and low < self.location[other] < high:
                total += self.n_below[other, owner] * self.log_cdf(owner, self.location[other])
        return total

    cdef double log_cdf(self, Py_ssize_t m, double point) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total = 0
        for k in range(m * self.n_atoms, (m + 1) * self.n_atoms):
            total += self.jump[k] if self.location[k] < point else 0
        return log(total) if total else -INFINITY

    cdef void multiply(self) noexcept nogil:
        """Set each group's weights from the H_m."""
        cdef Py_ssize_t j, k, r, owner
        cdef double weight
        self.sort()
        self.running[:] = 0
        for r in range(self.n_shared):
            k = self.order[r]
            owner, weight = k // self.n_atoms, self.jump[k]
            for j in range(self.n_groups):
                if j != owner:
                    weight *= self.running[j]
                self.log_weights[j, k] = log(weight) if weight and j >= owner else IMPOSSIBLE
            self.running[owner] += self.jump[k]
